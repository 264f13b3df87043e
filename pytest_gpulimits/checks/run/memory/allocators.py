"""Give one run its memory: for the arguments, and for what the op allocates."""

import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext

from .... import frameworks
from ....arrays.interception import Poisoning, intercepting
from ....arrays.poison import UNTYPED_POISON, poisoned
from ....exceptions import AllocationError
from ....frameworks.protocol import Array
from ....frameworks.toolkits import Toolkit
from ....hardware.memory.hollow_memory import HollowMemory, lay_out
from ....hardware.memory.intervals import merged
from ....hardware.memory.virtual_memory import VirtualMemory
from ....hardware.specs.sizes import format_size
from ....launch.device import Device, machine_of
from ....machine.usage import usage
from ...call.argument import Argument

MARGIN_BYTES = 2**35  # Left unmapped on each side of mapped memory: 2^32 elements of 8 bytes.
MOST_SLABS = 64  # Each time that a hollow array runs through its axis, it needs real pages.

# A hollow run's allocation up to this size is all real. It may be a workspace, which has no rows.
# The size is far from a power of 2, so that a workspace does not turn hollow just at a limit.
_REAL_BYTES = 53 * 2**20
# torch rounds an allocation up by as much as this, so a row may start that much earlier in it.
_ROUNDING = 2**21
# On a GPU each mapping costs time, and on the host each page that is touched does.
_GPU_FILLER_BYTES = 2**25


def scaled(windows: Sequence[range], rows: int, new_rows: int) -> list[range]:
    """Return the windows of an axis of `new_rows` that cover the same shares of it."""
    return merged(range(w.start * new_rows // rows, -(-w.stop * new_rows // rows)) for w in windows)


class RunAllocator:
    """The framework's own memory. The other kinds override what differs.

    Attributes:
        windows: The rows of a repeated axis that have real memory. None means all.
        poisons: Whether the gaps in an argument hold poison.
        _poison_bytes: How much the op is expected to allocate.
    """

    windows: Sequence[range] | None = None
    poisons = True

    def __init__(self, device: Device, poison_bytes: int = 0) -> None:
        self.device, self._poison_bytes = device, poison_bytes

    def virtual(self, toolkit: Toolkit) -> VirtualMemory:
        return machine_of(self.device).virtual_memory(toolkit.framework.ordinal())

    def scaled_windows(self, rows: int) -> list[range]:
        """Return `windows` for an axis of that many rows, such as a result's."""
        return [range(rows)]

    def flat(self, argument: Argument, size: int) -> Array:
        """Return `size` elements of the argument's dtype."""
        return argument.framework.empty(size, argument.values.dtype)

    def real_parts(self, flat: Array, argument: Argument) -> Iterable[Array]:
        """Return views that cover all the physical memory behind a result of `flat`."""
        return [flat]

    def allocating(self, toolkits: Sequence[Toolkit]) -> AbstractContextManager[object]:
        """Within the block, what the op allocates starts as poison.

        Here one large block is poisoned and freed. The pool then cuts the op's arrays from it.
        """
        on_host = [each.framework for each in toolkits if each.framework.name == "numpy"]
        pooled = [t for t in toolkits if t.framework.is_mutable and not t.framework.on_host]
        if pooled and self._poison_bytes:
            pooled[0].filled(self._poison_bytes, bytes([UNTYPED_POISON]))
        return intercepting(on_host, Poisoning(self.device)) if on_host else nullcontext()

    def breach(self) -> str | None:
        """Describe a write outside an array, if there was one."""
        return None


class PoisoningAllocator(RunAllocator):
    """All that the op allocates starts as poison, even inside a framework's own operators."""

    def allocating(self, toolkits: Sequence[Toolkit]) -> AbstractContextManager[object]:
        used = [each.framework for each in toolkits if each.framework.is_mutable]
        return intercepting(used, Poisoning(self.device))


class HollowRows(RunAllocator):
    """Hollow memory for arrays that have an axis of `rows` rows. Only `windows` of it are real.

    It is also the allocation policy for the op's own arrays, whose shapes it is not told.

    Attributes:
        _slabs: The numbers of times that an array may run through the axis: 1 if that axis is
            its outermost, and otherwise the product of the axes outside it.
        _budget: The most physical memory to take at once.
        _made: Weak references to all that was allocated.
    """

    least_bytes: float = 2**20  # Less is not worth a mapping of its own.
    windows: Sequence[range]

    def __init__(
        self,
        device: Device,
        rows: int,
        windows: Sequence[range],
        slabs: Iterable[int] = (1,),
        budget: float = math.inf,
    ) -> None:
        super().__init__(device)
        self._rows, self.windows, self._slabs, self._budget = rows, windows, set(slabs), budget
        self._made: list[weakref.ref[HollowMemory]] = []

    def scaled_windows(self, rows: int) -> list[range]:
        return scaled(self.windows, self._rows, rows)

    def allocator(self, ordinal: int) -> Callable[[int], HollowMemory]:
        virtual = machine_of(self.device).virtual_memory(ordinal)
        return lambda nbytes: self._allocate(virtual, nbytes)

    def _allocate(self, virtual: VirtualMemory, nbytes: int) -> HollowMemory:
        real = [range(nbytes)]
        is_workspace = any(nbytes in each.workspaces() for each in frameworks.loaded())
        if nbytes > _REAL_BYTES and not is_workspace:
            real = [
                range(
                    (nbytes - _ROUNDING) * (slab * self._rows + w.start) // (slabs * self._rows),
                    -(-nbytes * (slab * self._rows + w.stop) // (slabs * self._rows)),
                )
                for slabs in self._slabs
                for slab in range(slabs)
                for w in self.windows
            ]
        live = [piece for ref in self._made if (each := ref()) for piece in each.distinct]
        if sum(map(len, [*live, *lay_out(nbytes, real, virtual.granule)[0]])) > self._budget:
            raise AllocationError(f"even hollow memory takes over {format_size(int(self._budget))}")
        filler = 0 if self.device.emulated else _GPU_FILLER_BYTES
        memory = HollowMemory(virtual, nbytes, real, MARGIN_BYTES, filler, usage.add)
        self._made.append(weakref.ref(poisoned(memory)))
        return memory

    def flat(self, argument: Argument, size: int) -> Array:
        if size * argument.itemsize < self.least_bytes:
            return super().flat(argument, size)
        memory = self._allocate(self.virtual(argument.toolkit), size * argument.itemsize)
        return argument.framework.over(memory, argument.values.dtype)

    def real_parts(self, flat: Array, argument: Argument) -> Iterable[Array]:
        address, itemsize = argument.framework.address(flat), argument.itemsize
        for ref in self._made:
            if (memory := ref()) and memory.address == address:
                return [flat[p.start // itemsize : p.stop // itemsize] for p in memory.distinct]
        return [flat]

    def allocating(self, toolkits: Sequence[Toolkit]) -> AbstractContextManager[object]:
        # Replacing a framework's whole allocator is slow, so that is done only for those in use.
        used = [each.framework.name for each in toolkits]
        usable = frameworks.loaded_for(on_host=self.device.emulated)
        return intercepting([f for f in usable if f.keeps_own_allocator or f.name in used], self)
