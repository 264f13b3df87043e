"""The fence: an allocator whose every allocation starts as poison and ends at an unmapped page.

The allocator is C++ (allocator.h), because torch calls it where Python cannot safely run: while an
exception is being raised, on threads that hold torch's locks, and as the process exits.
frameworks/fencing/ switches each framework to it.
"""

import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_size_t
from dataclasses import dataclass
from functools import cache

from ... import frameworks
from ...exceptions import AllocationError, UnsupportedError
from ...frameworks import fencing
from ...frameworks.importing import on_import
from ...hardware.native.process import synchronize
from ...hardware.native.runtime import OUT_OF_MEMORY
from ...hardware.specs.sizes import format_size
from ...machine import recovery
from ...machine.machine import Machine
from ...machine.usage import usage
from ..poison import UNTYPED_POISON
from . import native
from .native import Counts, Damage

_FENCED, _FENCED_ON_THE_EMULATOR = ("torch", "cupy"), ("numpy",)
_HOST = -1  # The host's number among the library's devices.
# The spare pages that stay mapped from one test to the next, as mapping is slow.
_KEPT_BYTES = 2**27

# What kernels assume of an array, for their vector loads. More would leave more mapped bytes after
# its end, where a read does not fault.
TIGHT_ALIGNMENT = 16
# What cudaMalloc gives. cuTENSOR and cuBLASLt require it of a workspace, and cuSPARSE half of it.
MALLOC_ALIGNMENT = 256


@dataclass(eq=False)
class Allocation:
    """Fenced memory that no framework owns. It is freed with this object."""

    address: int
    nbytes: int


class Fence:
    """The process's fence, from `the_fence()`. It is also the `Source` of the switches.

    Attributes:
        _machine: The one that it was last used on.
        _gaps: The list that the innermost `up` block was given.
        _settings: The poison and the alignment of new allocations.
        _has_gpu: Whether the library has the driver's functions.
    """

    def __init__(self) -> None:
        self.library = native.load()
        self.count: Callable[[int], None] = usage.add
        self._machine: Machine | None = None
        self._gaps: list[str] = []
        self._has_gpu = False
        self._configure(UNTYPED_POISON, TIGHT_ALIGNMENT)
        recovery.unmappers.append(self.library.fence_abandon_gpus)

    def _configure(self, poison: int, alignment: int) -> None:
        self._settings = poison, alignment
        self.library.fence_configure(poison, c_size_t(alignment))

    @contextmanager
    def up(
        self,
        machine: Machine,
        gaps: list[str],
        *,
        poison: int = UNTYPED_POISON,
        alignment: int = TIGHT_ALIGNMENT,
    ) -> Iterator[None]:
        """Fence what the frameworks allocate on the machine's device, even if imported later.

        The reason for anything that is not fenced is added to `gaps`.
        """
        before, is_emulated = self.counts(), machine.device.emulated
        with ExitStack() as stack:
            stack.callback(setattr, self, "_gaps", self._gaps)
            self._machine, self._gaps = machine, gaps
            stack.callback(self._configure, *self._settings)
            self._configure(poison, alignment)

            def switch_on(name: str) -> None:
                stack.enter_context(fencing.switched_on(name, self))

            fenced = _FENCED_ON_THE_EMULATOR if is_emulated else _FENCED
            with on_import(fenced, switch_on):
                yield
            after = self.counts()
            if after.shared > before.shared:
                self.note_gap("it has so many small arrays that some got pads but no unmapped page")
            if after.too_large > before.too_large:
                self.note_gap("NumPy arrays of over 1 GiB are not fenced")
            for each in frameworks.loaded():
                if each.name not in (*fenced, "numpy"):  # NumPy's are never a GPU kernel's.
                    self.note_gap(f"{each.name} is loaded, and its arrays are not fenced")

    def allocate(self, machine: Machine, ordinal: int | None, nbytes: int) -> Allocation:
        """Return fenced memory on that GPU, or for None on the host. Any stream may use it."""
        self._machine, address = machine, c_size_t()
        if ordinal is not None:
            self.start_gpu()
        device = _HOST if ordinal is None else ordinal
        error = self.library.fence_allocate(byref(address), c_size_t(nbytes), device, None)
        if error == OUT_OF_MEMORY:
            raise AllocationError(f"the fence was refused {format_size(nbytes, round_up=True)}")
        if error:
            raise UnsupportedError(f"the driver gave the fence error {error}")
        synchronize()
        allocation = Allocation(address.value, nbytes)
        weakref.finalize(allocation, self.library.fence_free, address, device).atexit = False
        usage.track(allocation, nbytes)
        return allocation

    def start_gpu(self) -> None:
        if not self._has_gpu and self._machine:
            native.use_gpu(self.library, self._machine)
            self._has_gpu = True

    def note_gap(self, reason: str) -> None:
        if reason not in self._gaps:
            self._gaps.append(reason)

    def counts(self) -> Counts:
        """Return the totals since the process began."""
        self.library.fence_count(byref(counts := Counts()))
        return counts

    def damage(self) -> list[Damage]:
        """Wait for the device, and return the writes to pads since the last call."""
        self.library.fence_check()
        found = []
        while self.library.fence_take_damage(byref(each := Damage())):
            found.append(each)
        return found[::-1]

    def trim(self, keep: int = _KEPT_BYTES) -> None:
        """Give freed memory back to the device, but for `keep` bytes."""
        self.library.fence_trim(c_size_t(keep))


the_fence = cache(Fence)
