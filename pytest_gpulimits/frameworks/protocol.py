"""What the plugin needs from a framework, and the small types that pass between the two."""

import math
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, NamedTuple, Protocol

from ..hardware.specs.records import Dim3
from ..hardware.specs.vendors import Vendor

Array = Any  # An array or tensor of any framework. They share no type.
Kernel = Callable[[Dim3, Dim3, tuple[Array, ...]], None]  # Takes the grid, block and arguments.
Where = tuple[int | slice, ...]  # An index into the leading axes of an array, with no steps.


def repeated_byte(byte: int, itemsize: int, *, signed: bool = True) -> int:
    """Return the integer of `itemsize` bytes that has `byte` in each."""
    return int.from_bytes(bytes([byte] * itemsize), "little", signed=signed)


class Memory(Protocol):
    """Memory that no framework owns. It stays valid while anything refers to this object."""

    address: int
    nbytes: int


class Policy(Protocol):
    """Where intercepted allocations get their memory. See arrays/interception.py.

    Attributes:
        least_bytes: A smaller allocation may come from the framework's own allocator. Infinity
            means that the policy only asks for poison, and any memory will do.
    """

    least_bytes: float

    def allocator(self, ordinal: int) -> Callable[[int], Memory]:
        """Return a function that gives that many bytes on that GPU, already poisoned."""


class Pool(NamedTuple):
    """The statistics of a framework's pool, in bytes. None means that one could not be read."""

    in_use: int | None = None  # Held by live arrays.
    total: int | None = None  # Taken from the device, whether in use or cached.
    peak: int | None = None  # The highest `in_use` since `reset_peak`.


class Framework(Protocol):
    """A framework, together with the device that it makes new arrays on.

    A method with only a docstring must be implemented, unless it returns None. Only `write` changes
    an existing array, so a framework with immutable arrays can do the rest with its own operations.

    Attributes:
        name: The framework's import name.
        on_host: Whether new arrays go to host memory rather than to a GPU.
        is_mutable: Whether arrays can be written to, share memory as views, and lie `over` ours.
        kernel_pays_above: The number of elements from which compiling a kernel saves time.
        keeps_own_allocator: Whether `intercept` can poison the framework's own allocations,
            rather than having to replace them all.
        counts_peak: Whether the pool keeps its own peak. If not, see `report_allocations`.
        pool_shrinks: Whether the pool can give its cached memory back to the device.
    """

    name: str
    on_host: bool = False
    is_mutable: bool = True
    kernel_pays_above: float = math.inf
    keeps_own_allocator: bool = False
    counts_peak: bool = False
    pool_shrinks: bool = True

    @property
    def module(self) -> Any:
        """The framework's top-level module."""
        return sys.modules[self.name]

    # Choosing a framework.

    def for_array(self, array: object) -> "Framework | None":
        """Return this framework, placed on the array's device. None if the array is not its own."""
        return None

    def placed(self, on_host: bool) -> "Framework | None":
        """Return this framework, placed on the host or on the GPU. None if it cannot go there."""
        return self if on_host == self.on_host else None

    def has_dtype(self, dtype: object) -> bool:
        """Whether this is a dtype object of the framework's own. NumPy's are nobody's own."""
        return False

    # Dtypes.

    def dtype(self, name: str) -> Any:
        """Return the dtype that NumPy calls `name`."""

    def label(self, dtype: Any) -> str:
        """Return NumPy's name for the dtype."""

    def kind(self, dtype: Any) -> str:
        """Return the dtype's kind as in `numpy.dtype.kind`. Every floating-point type is "f"."""

    def itemsize(self, dtype: Any) -> int:
        """Return the bytes that one element takes."""

    # Reading arrays.

    def plain(self, array: Array) -> Array:
        """Return the values as an ordinary array, or raise ArgumentTypeError if it has none."""
        return array

    def plain_settings(self) -> AbstractContextManager[None]:
        """Within the block, operators on arrays behave as NumPy's do, whatever the user has set."""
        return nullcontext()

    def for_comparing(self) -> "Framework":
        """Return the framework whose operations should compare this one's values."""
        return self

    def part(self, array: Array, where: Where) -> Array:
        """Return `array[where]`, flat."""
        return array[where].reshape(-1)

    def to_numpy(self, array: Array) -> Array:
        """Return the values as a NumPy array, which may share memory or have a wider dtype."""

    def address(self, array: Array) -> int:
        """Return the address of the first element."""

    def is_dense(self, array: Array) -> bool:
        """Whether a kernel on the current GPU finds the values at `address`, in flat order."""

    # Making and writing arrays.

    def empty(self, size: int, dtype: Any) -> Array:
        """Return a flat array that is not initialised."""

    def over(self, memory: Memory, dtype: Any) -> Array:
        """Return a flat array that uses `memory`, and keeps it alive."""

    def indices(self, start: int, stop: int) -> Array:
        """Return the integers from `start` up to `stop`, as int64."""

    def adopt(self, value: Any) -> Array:
        """Convert a scalar, or an array of any framework, to an array of this one."""

    def copy(self, array: Array) -> Array:
        """Return a copy with memory of its own."""

    def cast(self, array: Array, name: str) -> Array:
        """Convert to the dtype `name`, copying only if need be. Widening changes no value."""

    def write(self, array: Array, where: Any, values: Any) -> None:
        """Store `values` in the memory behind `array[where]`."""
        array[where] = values

    # Devices, streams and kernels.

    def ordinal(self) -> int:
        """Return the number of the GPU that new arrays go to, or 0 on the host."""
        return 0

    def stream(self) -> int:
        """Return the handle of the stream that new work goes to. The default stream is 0."""
        return 0

    def is_capturing(self) -> bool:
        """Whether that stream is being captured into a graph. This must not start the GPU."""
        return False

    def kernel(self, source: str, name: str) -> Kernel | None:
        """Compile a kernel that runs on the current GPU and stream. None if that is impossible."""
        return None

    def kernel_argument(self, array: Array) -> object:
        """Return what to pass for the array when CuPy launches a kernel."""
        return array

    def runtime_version(self, vendor: Vendor) -> str | None:
        """Return the vendor's toolkit version that the framework was built with, if it was."""
        return None

    # Memory.

    def pool(self) -> Pool:
        """Read the pool's statistics. This may raise, as it does after a fault.

        It must not start the GPU, which would break a later fork.
        """
        return Pool(0, 0, 0)

    def pool_limit(self) -> int | None:
        """Return the size that the pool may grow to, if it has a limit of its own."""
        return None

    def workspaces(self) -> tuple[int, ...]:
        """Return the sizes of the buffers that the framework may keep after their first use.

        They are not a test's leak, and must not be made hollow.
        """
        return ()

    def reset_peak(self) -> None:
        """Set the pool's peak to what is in use now."""

    def empty_pool(self) -> None:
        """Give the pool's cached memory back to the device."""

    def report_allocations(self, count: Callable[[int], None], until: ExitStack) -> None:
        """Call `count` with the size of each allocation, and minus that of each release."""

    def intercept(self, policy: Policy, poison: int) -> AbstractContextManager[None]:
        """Within the block, allocate by `policy`, and fill any other allocation with `poison`.

        That holds on every thread. Raise UnsupportedError if the policy's memory is needed and
        cannot be used.
        """
        return nullcontext()

    def fills_with_largest(self) -> bool:
        """Whether `intercept` gives integers their type's largest value, in place of `poison`."""
        return False

    def release_intercepted(self) -> None:
        """Free the memory that came from a policy and that no array uses any more."""

    # Reporting.

    def shorten_reprs(self, patch: Callable[[Any, str, Any], None]) -> None:
        """Make huge arrays cheap to print, using `patch` in the place of `setattr`."""

    def survives_reset(self) -> bool:
        """Whether the process stays sound once the framework's GPU context has been destroyed."""
        return True

    def repeats_fault(self, error: type[BaseException]) -> bool:
        """Whether the framework's destructors raise this type of error after a fault."""
        return False


class ArrayInterface:
    """Presents `memory` as bytes, through `__array_interface__` or `__cuda_array_interface__`."""

    def __init__(self, memory: Memory, interface: str) -> None:
        self._memory = memory
        shape, data = (memory.nbytes,), (memory.address, False)
        setattr(self, interface, {"shape": shape, "typestr": "|u1", "data": data, "version": 3})
