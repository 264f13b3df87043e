"""NumPy's toolkit. The other frameworks' toolkits inherit from it, and override what differs."""

import math
import random
import tracemalloc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..protocol import Array, Framework

Sizes = tuple[int, ...]  # A shape, or strides in elements.

# Takes a size in bytes, and the dtype if that is known. Gives an array of that many bytes, or None
# to leave it to the framework.
Allocate = Callable[[int, Any], Array | None]


@dataclass(frozen=True)
class Context:
    """What a forward pass runs under: autocast to that dtype, or if it is None, no_grad."""

    autocast: str | None = None


@dataclass
class Measurement:
    """What an op allocated in one call.

    Attributes:
        arrays: The shape and item size of each array. An item size of 0 means that only the bytes
            are known, and the shape then counts those.
        peak: The most bytes that were allocated at once.
        foreign: How many of those came from an allocator that cannot be swapped.
        drew: Whether the op was seen to draw random numbers, which it may have seeded itself.
    """

    arrays: set[tuple[Sizes, int]] = field(default_factory=set)
    peak: int = 0
    foreign: int = 0
    drew: bool = False


class ModuleContents(NamedTuple):
    """What one module holds: its parameters and buffers in `arrays`, and all else."""

    attributes: dict[str, object]
    arrays: dict[str, Array]


class ModuleState(Protocol):
    """The parameters and buffers of the modules in a call.

    Attributes:
        name2array: Each of them, by a name such as `self.weight`.
    """

    name2array: dict[str, Array]

    def call(self, name2array: Mapping[str, Array], function: Callable[[], Any]) -> Any:
        """Return `function()`, during which the modules hold these arrays in place of their own."""

    def source(self, name: str, variable: str, variable_of: Callable[[object], str]) -> list[str]:
        """Return lines that put `variable` in the place of an array. The last names a module."""

    def first_contents(self, module: object) -> ModuleContents | None:
        """Return what one of the modules held before any call. None for any other object."""


class Toolkit:
    """The operations that build an op's arguments, and watch its call.

    Attributes:
        framework: Makes the arrays.
        survives_fork: Whether the framework still works in a forked process.
        has_streams: Whether `side_stream` and `delay` work.
        has_contexts: Whether `running_under` works.
        has_negative_strides: Whether a view may run backwards.
        float_dtypes: The floats of 16 bits or more that its arrays may have.
        prefix: What source text calls the framework's array module.
        imports: The source text that imports it.
        wait_source: The source text that waits for the device.
        empty_sources: The owner and name of each function that gives an uninitialised array.
        zeros_sources: The same for those that give zeros.
    """

    survives_fork = True
    has_streams = False
    has_contexts = False
    has_negative_strides = True
    float_dtypes: tuple[str, ...] = "float32", "float16", "float64"
    prefix = "numpy"
    imports = "import numpy"
    wait_source = ""
    empty_sources: tuple[tuple[str, str], ...] = ("numpy", "empty"), ("numpy", "empty_like")
    zeros_sources: tuple[tuple[str, str], ...] = ()

    def __init__(self, framework: Framework) -> None:
        self.framework = framework
        self.module = framework.module

    # Arrays and their layouts.

    def is_ordinary(self, array: Array) -> bool:
        """Whether the array is plain numbers at strided addresses, so that it can be rebuilt."""
        return type(array) is self.module.ndarray and self.framework.kind(array.dtype) in "biufc"

    def snapshot(self, array: Array) -> Array:
        """Return a copy that shares nothing with the array, and takes no gradient."""
        return self.framework.copy(array)

    def strides(self, array: Array) -> Sizes:
        """Return the strides, in elements."""
        return tuple(stride // array.itemsize for stride in array.strides)

    def view(self, flat: Array, shape: Sizes, strides: Sizes) -> Array:
        """Return a view that starts at the first element of `flat`."""
        in_bytes = [stride * flat.itemsize for stride in strides]
        # NumPy cannot describe some of ml_dtypes' types to itself, so the view is made of bytes.
        raw = np.lib.stride_tricks.as_strided(flat.view(f"V{flat.itemsize}"), shape, in_bytes)
        return raw.view(flat.dtype)

    def filled(self, nbytes: int, pattern: bytes) -> Array:
        """Return that many bytes, which repeat a pattern of 1 or 8. Words are quicker to fill."""
        word = int.from_bytes(pattern * (8 // len(pattern)), "little", signed=True)
        return self._words(-(-nbytes // 8), word).view(self.framework.dtype("uint8"))[:nbytes]

    def _words(self, count: int, value: int) -> Array:
        return self.module.full(count, value, "int64")

    def take(self, array: Array, axis: int, indices: Any) -> Array:
        """Return a copy of the slices along `axis` that a NumPy array of indices names."""
        return array[(*[slice(None)] * axis, self.framework.adopt(indices))]

    def concatenate(self, arrays: Sequence[Array], axis: int) -> Array:
        return self.module.concatenate(list(arrays), axis)

    def pieces(self, array: Array, axis: int, windows: Sequence[range]) -> Array:
        """Return a copy of these ranges of `axis`, one after another."""
        before = (slice(None),) * axis
        return self.concatenate([array[(*before, slice(w.start, w.stop))] for w in windows], axis)

    def as_bytes(self, array: Array) -> Array:
        """Return a flat copy of the elements' bytes, in row-major order."""
        return self.framework.copy(array).reshape(-1).view("uint8")

    def holds_byte(self, array: Array, byte: int) -> Any:
        """Return a NumPy mask of the elements in which every byte is `byte`."""
        raw = self.framework.to_numpy(self.as_bytes(array))
        return (raw.reshape(*array.shape, -1) == byte).all(-1)

    def on_device_of(self, array: Array) -> AbstractContextManager[object]:
        """Within the block, the array's GPU is the current one."""
        return nullcontext()

    # Ops.

    def parameter_names(self, op: object) -> list[str] | None:
        """Return the parameters of one of the framework's own kinds of op. None for any other."""
        return None

    def module_state(self, name2value: Mapping[str, object]) -> ModuleState | None:
        """Return the state of the modules among these values. None if there is none."""
        return None

    # Only for a framework whose arrays cannot be written to.

    def tiled(self, block: Array, shape: Sizes) -> Array:
        """Return an array of `shape` that repeats `block` along each axis."""
        raise NotImplementedError

    def shifted(self, array: Array, axis: int, rows: int, value: float) -> Array:
        """Return the array after that many slices of `value` along `axis`."""
        raise NotImplementedError

    # Gradients.

    def needs_gradient(self, array: Array) -> bool:
        return False

    def is_leaf(self, array: Array) -> bool:
        """Whether an array that needs a gradient is no operation's result."""
        return True

    def track(self, array: Array, *, leaf: bool) -> tuple[Array, Array]:
        """Start recording for a gradient. Return the array for `backward`, and that for the op."""
        raise NotImplementedError

    def untracked(self, array: Array) -> Array:
        """Return a view that can be written to without recording that for a gradient."""
        return array

    def backward(
        self, results: Sequence[Array], inputs: Sequence[Array], weights: Sequence[Array]
    ) -> Sequence[Array | None]:
        """Return the gradient, for each input, of the results' sum weighted by `weights`."""
        raise NotImplementedError

    def lacks_backward(self, error: Exception) -> bool:
        """Whether an error of `backward` says that the op has no backward pass."""
        return isinstance(error, NotImplementedError)

    # Random numbers.

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Within the block, the global generators start from `seed`. Here, also Python's own."""
        pythons, numpys = random.getstate(), np.random.get_state()
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(pythons)
            np.random.set_state(numpys)

    def new_generator(self, value: object, seed: int) -> object | None:
        """If `value` is a random generator, return a new one of its kind with that seed."""
        if isinstance(value, np.random.Generator):
            return np.random.Generator(type(value.bit_generator)(seed))
        if isinstance(value, np.random.RandomState | random.Random):
            return type(value)(seed)
        return None

    # Watching a call.

    def varied_calls(self) -> AbstractContextManager[object]:
        """Within the block, an op may be called with many shapes and layouts."""
        return nullcontext()

    def on_cores(self, count: int) -> AbstractContextManager[object]:
        """Within the block, the framework's operators on the CPU use at most that many threads."""
        return nullcontext()

    def running_under(self, context: Context) -> AbstractContextManager[object]:
        raise NotImplementedError

    def noting_errors(self) -> AbstractContextManager[object]:
        """Within the block, errors are marked for `is_from_framework`."""
        return nullcontext()

    def avoiding_crashes(self) -> AbstractContextManager[object]:
        """Within the block, a call that is known to crash the framework raises an error instead."""
        return nullcontext()

    def is_from_framework(self, error: Exception) -> bool:
        """Whether one of the framework's own operators has raised the error, or its autograd."""
        return False

    def forbidding_waits(self) -> AbstractContextManager[object]:
        """Within the block, an operator that would wait for the GPU raises an error instead."""
        return nullcontext()

    def finish(self, results: Sequence[object]) -> None:
        """Return once all the work for these results has been given to the device."""

    @contextmanager
    def measuring(self, found: Measurement) -> Iterator[None]:
        """Add the block's allocations to `found`. Only `empty` and its like show their sizes."""
        sizes: list[int] = []
        was_tracing = tracemalloc.is_tracing()
        tracemalloc.start()
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]

        def count(nbytes: int, dtype: Any) -> Array:
            sizes.append(nbytes)
            return self.filled(nbytes, b"\xff")

        try:
            with self.replacing_empty(count):
                yield
        finally:
            found.peak = tracemalloc.get_traced_memory()[1] - before
            found.foreign = max(0, found.peak - sum(sizes))
            found.arrays.update(((size,), 0) for size in sizes)
            if not was_tracing:
                tracemalloc.stop()

    def replacing_empty(self, allocate: Allocate) -> AbstractContextManager[object]:
        """Within the block, take uninitialised arrays from `allocate`, at their exact sizes."""
        return self.framework.intercept(_FromBytes(self, allocate), 0xFF)

    # Streams.

    def side_stream(self) -> AbstractContextManager[object]:
        """Within the block, work goes to a stream that does not wait for the default stream."""
        raise NotImplementedError

    # Source text, for reproducers. Each argument that is a `str` is source text too.

    def write_source_for_gpu(self) -> None:
        """Make reproducers use a GPU. A dry run's do too, though its arrays are on the host."""

    def values_source(self, values: str, dtype: str) -> str:
        """An array with the values of a NumPy expression."""
        return f"{self.prefix}.array({values}, {dtype!r})"

    def tile_source(self, array: str, repeats: Sizes) -> str:
        return f"{self.prefix}.tile({array}, {repeats})"

    def full_source(self, like: str, shape: Sizes | int | str, value: str) -> str:
        return f"{self.prefix}.full({shape}, {value}, {like}.dtype)"

    def view_source(self, flat: str, shape: Sizes, strides: Sizes, itemsize: int) -> str:
        in_bytes = tuple(stride * itemsize for stride in strides)
        return f"{self.prefix}.lib.stride_tricks.as_strided({flat}, {shape}, {in_bytes})"

    def view_like_source(self, flat: str, like: str) -> str:
        return f"{self.prefix}.lib.stride_tricks.as_strided({flat}, {like}.shape, {like}.strides)"

    def copy_source(self, array: str) -> str:
        return f"{array}.copy()"

    def data_source(self, array: str) -> str:
        """The array, in a form that can be written to even if it needs a gradient."""
        return array

    def context_source(self, context: Context) -> str:
        raise NotImplementedError

    def context_decorators(self) -> list[str]:
        """Decorators that give a function the context that the check itself was called in."""
        return []

    def seed_source(self, seed: int) -> list[str]:
        """Lines that start the random generators as `seeded` does."""
        return []

    def graph_source(self, lines: Sequence[str]) -> tuple[list[str], str]:
        """Lines that capture `lines` into a graph, and a statement that replays it."""
        raise NotImplementedError

    def busy_stream_source(self) -> list[str]:
        """Lines that make a side stream current, and keep it busy."""
        raise NotImplementedError


class _FromBytes:
    """An allocation policy over an `Allocate` function."""

    least_bytes: float = 1

    def __init__(self, toolkit: Toolkit, allocate: Allocate) -> None:
        self._toolkit, self._allocate = toolkit, allocate

    def allocator(self, ordinal: int) -> Callable[[int], "Bytes"]:
        def allocate(nbytes: int) -> Bytes:
            raw = self._allocate(nbytes, None)
            raw = self._toolkit.filled(nbytes, b"\xff") if raw is None else raw
            return Bytes(self._toolkit.framework, raw)

        return allocate


class Bytes:
    """Presents an array of bytes as `Memory`, and keeps it alive."""

    def __init__(self, framework: Framework, raw: Array) -> None:
        self._framework, self._raw = framework, raw
        self.address, self.nbytes = framework.address(raw), math.prod(raw.shape)

    def fill(self, byte: int) -> None:
        self._framework.write(self._raw, ..., byte)
