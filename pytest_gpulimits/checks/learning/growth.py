"""A set of axes that the op lets grow, and how to lay out and read a run at any length."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...frameworks.toolkits.numpy import Sizes
from ...hardware.memory.intervals import merged
from ..call.argument import Argument
from ..call.axis_sets import AxisSet
from ..oracles.closeness import value_range
from ..oracles.repeat import Relation
from ..oracles.results import Result
from ..run.layouts import Continued, Dense, Tiled
from ..run.outcome import TritonKernels
from ..run.reading import Rows
from ..run.upstream import RepeatedUpstream
from ..run.variation import Mode

_WINDOW_ELEMENTS = 2**13  # About how far a window reaches to each side, if rows are short.


@dataclass(frozen=True, eq=False)
class Growth:
    """The example, repeated along some axes.

    Attributes:
        what: The axes, in words.
        base: The layouts of the arguments before they grow.
        blocks: What is repeated of each argument that has one of the axes, by its number.
        period: The length of that block along the axes.
        lengths: Two small lengths that are known to work. Each other is the first plus a multiple
            of `step`.
        name2resized: The axes of each array that were given another size before these grew.
        name2integer: The example's values of the integer arguments that follow the axes.
        reference: The results at the first of `lengths`.
        relations: How they follow the length, for those results that do so by a known law.
        name2grown: The axes of each result whose sizes change with the length.
        goes_far: Whether the op is known to read or write the far end of its arrays.
        is_row_wise: Whether each row of a result is known to depend on that row alone.
        triton: The op's Triton kernels at the second of `lengths`.
    """

    axes: AxisSet
    what: str
    base: tuple[Dense, ...]
    blocks: Mapping[int, Argument]
    period: int
    lengths: tuple[int, int]
    step: int
    name2resized: Mapping[str, frozenset[int]] = field(default_factory=dict)
    name2integer: Mapping[str, int] = field(default_factory=dict)
    reference: Mapping[str, Result] = field(default_factory=dict)
    relations: Mapping[str, Relation] = field(default_factory=dict)
    name2grown: Mapping[str, frozenset[int]] = field(default_factory=dict)
    goes_far: bool = True
    is_row_wise: bool = False
    triton: TritonKernels = field(default_factory=TritonKernels)

    @property
    def valid_because(self) -> str | None:
        """Why a larger call is valid. None if it may not be.

        It is not if the op reads past an array that we cannot grow, such as a weight in a closure.
        What it finds there may well be all zeros, so a result that stays the same proves nothing,
        and nor does one that repeats only after its first period.
        """
        if self.axes.named:
            return "the user has said that these axes can grow"
        found = self.relations.values()
        exact = len(found) == len(self.reference) and not any(each.edge for each in found)
        if exact and any(each.follows for each in found):
            return "at small lengths every result follows the axes exactly"
        return None

    @property
    def returns_more(self) -> bool:
        """Whether the shape of something that the op returns follows the axes."""
        return any(self.reference[name].origin == "returned" for name in self.name2grown)

    @property
    def has_independent_rows(self) -> bool:
        """Whether all that the op returns just repeats, as along a batch. Such an axis is cheap."""
        names = [name for name, each in self.reference.items() if each.origin != "gradient"]
        found = [self.relations.get(name) for name in names]
        return bool(found) and all(each and each.is_local and not each.edge for each in found)

    def round_up(self, length: float) -> int:
        """Return the least length to run at that is not less than `length`."""
        return self.lengths[0] + math.ceil((length - self.lengths[0]) / self.step) * self.step

    def round_down(self, length: float) -> int:
        return self.round_up(math.floor(length) - self.step + 1)

    @property
    def longest(self) -> float:
        """The greatest length that the user has promised, and that the offsets' dtype can hold."""
        promised = self.axes.promised
        arrays = [self.base[number].argument for number in self.axes.offsets]
        bounds = [value_range(each.dtype)[1] for each in arrays]
        return min([math.inf if promised is None else promised[-1], *bounds])

    def layouts(self, length: int) -> tuple[Dense, ...]:
        layouts = list(self.base)
        for number, block in self.blocks.items():
            shape = self.axes.scaled(number, block.shape, length, self.period)
            layouts[number] = Tiled(block, shape)
        for number in self.axes.offsets:
            layouts[number] = Continued(self.base[number].argument, length // self.axes.size)
        return tuple(layouts)

    def mode(self, base: Mode, length: int) -> Mode:
        """Return how to call the op at that length, given how the example is called."""
        upstream = RepeatedUpstream(self.period, length - self.axes.size, self.name2resized)
        integers = [(name, n * length // self.axes.size) for name, n in self.name2integer.items()]
        return replace(base, upstream=base.upstream and upstream, integers=tuple(integers))

    def argument_bytes(self, length: int) -> int:
        return sum(each.reach * each.argument.itemsize for each in self.layouts(length))

    def windows(self, length: int, marks: Sequence[int] = ()) -> list[range]:
        """Return the rows to compare: at both ends, and around each of the `marks`."""
        widest = max(block.size // self.period for block in self.blocks.values())
        for name, relation in self.relations.items():
            if relation.periods:
                widest = max(widest, self.reference[name].size // self.lengths[0])
        reach = max(1, min(_WINDOW_ELEMENTS // max(1, widest), 256))
        around = [0, *(mark for mark in marks if mark < length), length - 1]
        return merged(range(max(0, m - reach), min(length, m + reach + 1)) for m in around)

    def reading(self, length: int, rows: Sequence[range], whole_elements: int = 0) -> Rows:
        """Return the reading of the parts of each array that correspond to those rows."""
        name2small: dict[str, Sizes] = {
            each.argument.name: each.shape for each in self.layouts(self.lengths[0])
        }
        name2small.update((name, each.shape) for name, each in self.reference.items())
        return Rows(length, rows, name2small, self.name2resized, whole_elements)
