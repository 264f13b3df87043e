"""The ways to lay an argument out in memory. Each builds the array, and writes source that does."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from ...arrays.poison import UNTYPED_POISON, fill
from ...exceptions import UnsupportedError
from ...frameworks import to_host
from ...frameworks.protocol import Array
from ...frameworks.toolkits import Toolkit
from ...frameworks.toolkits.numpy import Sizes
from ...hardware.memory.hollow_memory import HollowMemory
from ...machine.usage import usage
from ..call.argument import VECTOR_BYTES, Argument
from .memory.allocators import MARGIN_BYTES, HollowRows, RunAllocator

_COPY_ELEMENTS = 2**30  # The most that one launch copies, which keeps it under 2^32 threads.
_DOUBLING_ELEMENTS = 2**26  # A shorter piece is broadcast, as doubling takes many launches.

# The most times that a `Spread` maps its page. A mapping is slow on a GPU, and a large page is slow
# to fill on the host.
_GPU_MAPPINGS, _HOST_MAPPINGS = 384, 2000
_LARGEST_PAGE = 3 * 2**27


def span(shape: Sizes, strides: Sizes) -> int:
    """Return how many elements lie from an array's first to its last."""
    last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return last + 1 if math.prod(shape) else 0


def _gap_source(argument: Argument) -> str:
    return "numpy.nan" if argument.kind in "fc" else str(argument.gap_value(poisoned=True))


@dataclass(frozen=True, eq=False)
class Dense:
    """The argument as it is in the example, with no gaps. The other layouts override this one.

    A layout of the same values need only override `strides` and `offset`. A negative stride needs
    an offset that leaves room for it, and torch has no such strides.
    """

    argument: Argument

    @property
    def shape(self) -> Sizes:
        return self.argument.shape

    @property
    def strides(self) -> Sizes:
        return self.argument.dense_strides(self.shape)

    @property
    def offset(self) -> int:
        """How many elements into its buffer the array starts."""
        return 0

    @property
    def reach(self) -> int:
        """How many elements its buffer has."""
        return self.offset + span(self.shape, tuple(max(0, each) for each in self.strides))

    def build(self, memory: RunAllocator) -> Array:
        argument = self.argument
        if not argument.framework.is_mutable:
            return argument.toolkit.snapshot(argument.values)
        flat = memory.flat(argument, self.reach)
        if self.reach > argument.size:
            argument.framework.write(flat, ..., argument.gap_value(poisoned=memory.poisons))
        array = argument.toolkit.view(flat[self.offset :], self.shape, self.strides)
        argument.framework.write(array, ..., argument.values)
        return array

    def source(self, given: str, new: str) -> list[str]:
        """Return lines that build the variable `new` from `given`, which has the values."""
        toolkit = self.argument.toolkit
        if not toolkit.framework.is_mutable:
            return [f"{new} = {given}"]
        return self.source_in(self._buffer_source(given), given, new)

    def _buffer_source(self, like: str) -> str:
        gap = _gap_source(self.argument) if self.reach != math.prod(self.shape) else "0"
        return self.argument.toolkit.full_source(like, self.reach, gap)

    def source_in(self, flat: str, given: str, new: str) -> list[str]:
        """Return lines that lay out `new` in the flat buffer, and write `given` to it."""
        argument, start = self.argument, f"[{self.offset}:]" if self.offset else ""
        view = argument.toolkit.view_source(
            flat + start, self.shape, self.strides, argument.itemsize
        )
        if all(self.strides):
            return [f"{new} = {view}", f"{new}[...] = {given}"]
        once = ", ".join(":" if stride else ":1" for stride in self.strides)
        return [f"{new} = {view}", f"{new}[{once}] = {given}[{once}]"]

    @property
    def is_plain(self) -> bool:
        """Whether it is laid out in row-major order, with no gaps."""
        inner = (math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))
        axes = zip(self.shape, self.strides, inner, strict=True)
        is_row_major = all(size < 2 or stride == step for size, stride, step in axes)
        return not math.prod(self.shape) or (is_row_major and not self.offset)

    def __str__(self) -> str:
        text = f"{self.argument.name} {self.shape}"
        if not self.is_plain:
            text += f" with strides {self.strides}"
        if self.offset:
            text += f", from element {self.offset:,} of its buffer"
        return text


class AsGiven(Dense):
    """The argument has the strides and the alignment of the user's own array."""

    @property
    def strides(self) -> Sizes:
        return self.argument.given_strides

    @property
    def offset(self) -> int:
        """A reversed axis needs room before the first element."""
        axes = zip(self.shape, self.strides, strict=True)
        before = sum((1 - size) * stride for size, stride in axes if stride < 0)
        per_vector = max(1, VECTOR_BYTES // self.argument.itemsize)
        return -(-before // per_vector) * per_vector + self.argument.given_offset

    def build(self, memory: RunAllocator) -> Array:
        argument, flat = self.argument, memory.flat(self.argument, self.reach)
        argument.framework.write(flat, ..., argument.gap_value(poisoned=memory.poisons))
        array = argument.toolkit.view(flat[self.offset :], self.shape, self.strides)
        # torch refuses to write to a broadcast axis, so only its first slice is written.
        once = tuple(slice(None if stride else 1) for stride in self.strides)
        argument.framework.write(array, once, argument.values[once])
        return array


@dataclass(frozen=True, eq=False)
class Filled(Dense):
    """Every element holds `value`, or for integers every byte."""

    value: complex

    def build(self, memory: RunAllocator) -> Array:
        flat = memory.flat(self.argument, self.reach)
        fill(self.argument.framework, flat, self.value)
        return flat.reshape(self.shape)

    def __str__(self) -> str:
        return f"{super().__str__()} full of {self.value}"


class Misaligned(Dense):
    """The argument starts one element into its buffer."""

    @property
    def offset(self) -> int:
        return 1


@dataclass(frozen=True, eq=False)
class Stepped(Dense):
    """The argument is every second slice of a larger array, along `axis`."""

    axis: int

    @property
    def strides(self) -> Sizes:
        wider = list(self.shape)
        wider[self.axis] *= 2
        strides = list(self.argument.dense_strides(wider))
        strides[self.axis] *= 2
        return tuple(strides)


@dataclass(frozen=True, eq=False)
class Spread(Dense):
    """The stride of `axis` is so large that its last slice starts past `limit` elements.

    That is exact on little memory. One page holds copies of the dense argument, `_period` elements
    apart, and is mapped again and again. The stride is the dense one plus a multiple of the period,
    so each element falls on its own value. The period has a factor of 3, so an offset that has
    wrapped by a power of 2 does not. The gaps are mapped too, as an op may copy its whole buffer.
    """

    axis: int
    limit: int

    @property
    def _period(self) -> int:
        return 3 << max(8, (self.argument.size // 3).bit_length())

    @property
    def strides(self) -> Sizes:
        strides, gaps = list(super().strides), self.shape[self.axis] - 1
        strides[self.axis] += -(-self.limit // (gaps * self._period)) * self._period
        return tuple(strides)

    def build(self, memory: RunAllocator) -> Array:
        argument, framework = self.argument, self.argument.framework
        virtual, nbytes = memory.virtual(argument.toolkit), self.reach * argument.itemsize
        page = max(3 * virtual.granule, self._period * argument.itemsize)
        while nbytes > page * (_HOST_MAPPINGS if framework.on_host else _GPU_MAPPINGS):
            page *= 2
        if page > _LARGEST_PAGE:
            raise UnsupportedError(
                f"{argument.name} is too large to spread; give a smaller example"
            )
        whole_pages = -(-nbytes // page) * page
        mapped = HollowMemory(virtual, whole_pages, [], MARGIN_BYTES, page, usage.add)
        mapped.fill(UNTYPED_POISON)
        flat = framework.over(mapped, argument.values.dtype)
        shape = page // argument.itemsize // self._period, *self.shape
        copies = argument.toolkit.view(flat, shape, (self._period, *super().strides))
        framework.write(copies, ..., argument.values)
        return argument.toolkit.view(flat, self.shape, self.strides)


@dataclass(frozen=True, eq=False)
class Shifted(Dense):
    """The argument comes after `rows` more slices along `axis`, which the op must not read.

    Those are hollow unless `real`.
    """

    rows: int
    real: bool = True
    axis: int = 0

    @property
    def shape(self) -> Sizes:
        shape = list(self.argument.shape)
        shape[self.axis] += self.rows
        return tuple(shape)

    def build(self, memory: RunAllocator) -> Array:
        argument, framework = self.argument, self.argument.framework
        gap = argument.gap_value(poisoned=memory.poisons)
        if not framework.is_mutable:
            return argument.toolkit.shifted(argument.values, self.axis, self.rows, gap)
        if not self.real and not isinstance(memory, HollowRows):
            total, slabs = self.shape[self.axis], [argument.slabs(self.axis)]
            memory = HollowRows(memory.device, total, [range(self.rows, total)], slabs)
        flat = memory.flat(argument, self.reach)
        for part in memory.real_parts(flat, argument):
            for start in range(0, len(part), _COPY_ELEMENTS):
                framework.write(part, slice(start, start + _COPY_ELEMENTS), gap)
        array = argument.toolkit.view(flat, self.shape, self.strides)
        framework.write(
            array, (*[slice(None)] * self.axis, slice(self.rows, None)), argument.values
        )
        return array

    def source(self, given: str, new: str) -> list[str]:
        toolkit = self.argument.toolkit
        full = toolkit.full_source(given, self.shape, _gap_source(self.argument))
        where = ", ".join([*[":"] * self.axis, f"{self.rows}:"])
        if toolkit.framework.is_mutable:
            return [f"{new} = {full}", f"{new}[{where}] = {given}"]
        return [f"{new} = {full}.at[{where}].set({given})"]


@dataclass(frozen=True, eq=False)
class Raised(Dense):
    """The argument holds indices, and `rows` is added to each. Negative ones are padding."""

    rows: int

    def build(self, memory: RunAllocator) -> Array:
        values = to_host(self.argument.values).astype(np.int64)
        raised = np.where(values < 0, values, values + self.rows)
        return Dense(self.argument.holding(raised)).build(memory)

    def source(self, given: str, new: str) -> list[str]:
        where = f"{self.argument.toolkit.prefix}.where"
        return [f"{new} = {where}({given} < 0, {given}, {given} + {self.rows})"]

    def __str__(self) -> str:
        return f"{super().__str__()} plus {self.rows:,}"


@dataclass(frozen=True, eq=False)
class Continued(Dense):
    """The argument holds cumulative offsets, and goes on for `repeats` copies of their segments."""

    repeats: int

    @property
    def shape(self) -> Sizes:
        return ((self.argument.size - 1) * self.repeats + 1,)

    def build(self, memory: RunAllocator) -> Array:
        steps = np.tile(np.diff(to_host(self.argument.values)), self.repeats)
        offsets = self.argument.holding(np.concatenate([[0], steps.cumsum(dtype=np.int64)]))
        # A kernel follows every offset, so they are never hollow.
        return Dense(offsets).build(RunAllocator(memory.device) if memory.windows else memory)

    def source(self, given: str, new: str) -> list[str]:
        steps = f"numpy.tile(numpy.diff({given}.tolist()), {self.repeats})"
        values = f"numpy.append(0, {steps}.cumsum())"
        return [f"{new} = {self.argument.toolkit.values_source(values, self.argument.dtype)}"]


@dataclass(frozen=True, eq=False)
class Tiled(Dense):
    """The argument is repeated, or cut short, along each axis until it has the shape `sizes`."""

    sizes: Sizes

    @property
    def shape(self) -> Sizes:
        return self.sizes

    def build(self, memory: RunAllocator) -> Array:
        argument, toolkit = self.argument, self.argument.toolkit
        if not argument.framework.is_mutable:
            return toolkit.tiled(argument.values, self.shape)
        flat = memory.flat(argument, self.reach)
        array = toolkit.view(flat, self.shape, self.strides)
        grown = [axis for axis, size in enumerate(self.shape) if size != argument.shape[axis]]
        if not self.reach:
            return array
        if len(grown) != 1 or self.reach < 2**20:
            _repeat(toolkit, argument.values, flat, self.shape, self.strides)
            return array
        (axis,) = grown
        if memory.windows is None:
            self._fill_along(axis, flat)
            return array
        for part in memory.real_parts(flat, argument):  # The other rows need valid values too.
            _repeat(toolkit, argument.values.reshape(-1), part, (len(part),), (1,))
        for window in memory.scaled_windows(self.shape[axis]):
            rows = np.arange(window.start, window.stop) % argument.shape[axis]
            where = (*[slice(None)] * axis, slice(window.start, window.stop))
            argument.framework.write(array, where, toolkit.take(argument.values, axis, rows))
        return array

    def _fill_along(self, axis: int, flat: Array) -> None:
        """Fill real memory with the argument, repeated along one axis.

        Each index of the outer axes has one contiguous piece. A long piece is filled by copying
        its start, twice as much each time, which is far quicker than a broadcast.
        """
        argument, shape = self.argument, list(self.shape)
        piece, period = (self.strides[axis] * n for n in (shape[axis], argument.shape[axis]))
        if piece < max(_DOUBLING_ELEMENTS, period):
            _repeat(argument.toolkit, argument.values, flat, self.shape, self.strides)
            return
        shape[axis] = argument.shape[axis]
        _repeat(argument.toolkit, argument.values, flat, tuple(shape), self.strides)
        for start in range(0, self.reach, piece):
            part, done, run = flat[start : start + piece], period, period
            while done < piece:
                run = min(done if done <= _COPY_ELEMENTS else run, piece - done)
                argument.framework.write(part, slice(done, done + run), part[:run])
                done += run

    def source(self, given: str, new: str) -> list[str]:
        pairs = list(zip(self.shape, self.argument.shape, strict=True))
        repeats = tuple(-(-size // n) if n else 1 for size, n in pairs)
        tiled = self.argument.toolkit.tile_source(given, repeats)
        is_cut = [bool(n and size % n) for size, n in pairs]
        if any(is_cut):
            tiled += f"[{', '.join(f':{size}' for size in self.shape)}]"
        if (self.is_plain and not any(is_cut[1:])) or not self.argument.framework.is_mutable:
            return [f"{new} = {tiled}"]
        return self.source_in(self._buffer_source(given), tiled, new)


def _repeat(toolkit: Toolkit, block: Array, flat: Array, shape: Sizes, strides: Sizes) -> None:
    """Fill a view of `flat` with repeats of `block`, by broadcasts that need no second array."""
    most = max(1, _COPY_ELEMENTS // math.prod(block.shape))
    parts_by_axis = []  # The start, the number of repeats and their length, for each part.
    for size, period in zip(shape, block.shape, strict=True):
        whole, rest = divmod(size, period)
        parts = [(at * period, min(most, whole - at), period) for at in range(0, whole, most)]
        if rest:
            parts.append((whole * period, 1, rest))
        parts_by_axis.append(parts)
    for chosen in itertools.product(*parts_by_axis):
        index: list[slice | None] = []
        offset, sizes, steps = 0, [], []
        for (start, repeats, length), stride in zip(chosen, strides, strict=True):
            offset += start * stride
            if repeats > 1:
                index.append(None)
                sizes.append(repeats)
                steps.append(length * stride)
            index.append(slice(length))
            sizes.append(length)
            steps.append(stride)
        target = toolkit.view(flat[offset:], tuple(sizes), tuple(steps))
        toolkit.framework.write(target, ..., block[tuple(index)])
