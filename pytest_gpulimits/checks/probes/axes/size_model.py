"""Predict an op's arrays and memory at any length of an axis, and choose the lengths to try."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...call.axis_sets import listed

# No array is made larger. A limit that only a larger one would reach is left out: a result with
# one value for each row of 1024 would need an argument of 2^42 to pass 2^32.
LARGEST_BYTES = 2**36

POWERS = 31, 32  # Where a signed and an unsigned 32-bit integer wrap.
GRID_LIMIT = 65_535  # The most blocks along y or z.
TEMPORARY = "a temporary"

_AT_GRID = ((f"{GRID_LIMIT:,}", ""),)
_PAST_ELEMENTS = 2**12  # A run goes at least this far past a limit, and by at least two rows.
_DOUBT = 0.01  # How far off the predicted size of a temporary may be.


class Extent(NamedTuple):
    """The size of one array."""

    elements: int
    itemsize: int

    @property
    def nbytes(self) -> int:
        return self.elements * self.itemsize


class Point(NamedTuple):
    """What was measured of a run at one length.

    Attributes:
        named: The arguments and the results, by name.
        others: The other arrays that the op allocated.
        arguments, peak: The bytes of the arguments, and the most that the op allocated at once.
        foreign: How much of `peak` could not be hollow.
    """

    length: int
    named: dict[str, Extent]
    others: frozenset[Extent]
    arguments: int
    peak: int
    foreign: int


@dataclass(frozen=True)
class Scaling:
    """How one array grows, as seen at two lengths. It is taken to follow a whole power of them."""

    name: str
    itemsize: int
    lengths: tuple[int, int]
    elements: tuple[int, int]

    @property
    def power(self) -> int:
        (l0, l1), (e0, e1) = self.lengths, self.elements
        return max(1, round(math.log(e1 / max(1, e0)) / math.log(l1 / l0)))

    @property
    def is_exact(self) -> bool:
        return self.power == 1 and self.name != TEMPORARY

    def at(self, length: int) -> int:
        """Return the number of elements at that length."""
        (l0, l1), (e0, e1) = self.lengths, self.elements
        if self.power == 1:
            return e1 + (e1 - e0) * (length - l1) // (l1 - l0)
        return int(e1 * (length / l1) ** self.power)

    def length_for(self, elements: float) -> int:
        """Return the greatest length at which the array has at most that many elements."""
        (l0, l1), (e0, e1) = self.lengths, self.elements
        if self.power == 1:
            return l1 + (int(elements) - e1) * (l1 - l0) // (e1 - e0)
        return int(l1 * (elements / e1) ** (1 / self.power))


@dataclass(frozen=True)
class Size:
    """A length to run at: just below some limits, just past them, or on the way to them.

    Attributes:
        limits: Those limits, as a power of 2 and a unit, such as "2^31 elements", and an array.
        row: The index along the axis at which they lie.
        twin: For a size just below, the length just past.
    """

    length: int
    limits: tuple[tuple[str, str], ...] = ()
    row: int = 0
    twin: int | None = None

    @property
    def is_past(self) -> bool:
        return bool(self.limits) and self.twin is None

    @property
    def has_twin_below(self) -> bool:
        return self.is_past and self.limits != _AT_GRID

    def __str__(self) -> str:
        """Say where it lies, as in "past 2^31 elements of x"."""
        limit2names: dict[str, list[str]] = {}
        for limit, name in sorted(self.limits, key=lambda e: ("bytes" in e[0], e[1] == TEMPORARY)):
            limit2names.setdefault(limit, []).append(name)
        if not limit2names:
            return f"at length {self.length:,}"
        limit, names = next(iter(limit2names.items()))
        arrays = f" of {listed(names[:3])}" if names[0] else ""
        return f"{'past' if self.is_past else 'just below'} {limit}{arrays}"


@dataclass
class Model:
    """The op's sizes as functions of an axis's length, fitted to the last measured runs."""

    points: list[Point] = field(default_factory=list)

    def _last_two(self) -> tuple[Point, Point]:
        last = self.points[-1]
        apart = [each for each in self.points if 1.5 * each.length <= last.length]
        return (apart or self.points[:1])[-1], last

    def arrays(self) -> list[Scaling]:
        """Return the arguments and results that grow, and any temporary that is larger."""
        small, large = self._last_two()
        pairs = [(name, small.named.get(name), each) for name, each in large.named.items()]
        pairs = [each for each in pairs if each[1] and each[1].elements < each[2].elements]
        measures: list[Callable[[Extent], int]] = [lambda e: e.elements, lambda e: e.nbytes]
        for size_of in measures:
            before = max(small.others - large.others, key=size_of, default=None)
            after = max(large.others - small.others, key=size_of, default=None)
            largest = max(size_of(each) for _, _, each in pairs)
            if before and after and size_of(after) > max(size_of(before), (1 + _DOUBT) * largest):
                before = Extent(before.nbytes // after.itemsize, after.itemsize)
                pairs.append((TEMPORARY, before, after))
        lengths = small.length, large.length
        return [
            Scaling(name, after.itemsize, lengths, (before.elements, after.elements))
            for name, before, after in pairs
            if before and before.elements < after.elements
        ]

    def power(self) -> int:
        return max(each.power for each in self.arrays())

    def elements(self, length: int) -> int:
        """Return the size of the largest array that grows."""
        return max(each.at(length) for each in self.arrays())

    def nbytes(self, length: int) -> int:
        """Return the bytes of the largest array that grows."""
        return max(each.at(length) * each.itemsize for each in self.arrays())

    def length_for(self, nbytes: int) -> int:
        """Return the greatest length at which no array that grows has more than `nbytes`."""
        return min(each.length_for(nbytes // each.itemsize) for each in self.arrays())

    def memory(self, length: int) -> tuple[int, int, int]:
        """Return a `Point`'s arguments, peak and foreign bytes at that length."""
        small, large = self._last_two()
        linear = (length - large.length) / (large.length - small.length)
        grown = self.nbytes(large.length) - self.nbytes(small.length)
        fastest = (self.nbytes(length) - self.nbytes(large.length)) / max(1, grown)

        def extended(before: int, after: int, steps: float) -> int:
            return max(0, int(after + max(0, after - before) * steps))

        return (
            extended(small.arguments, large.arguments, linear),
            extended(small.peak, large.peak, fastest),
            extended(small.foreign, large.foreign, fastest),
        )


def sizes_to_try(
    arrays: Sequence[Scaling], round_up: Callable[[float], int], step: int, *, each_array: bool
) -> list[Size]:
    """Return a size just below and one just past 2^31 and 2^32, in elements and in bytes.

    Those are limits of the array that reaches them first, or else of `each_array`. One more size
    lies past 65,535 along the axis itself, if that comes no later. They are sorted by length.
    """
    last = min(each.length_for(LARGEST_BYTES // each.itemsize) for each in arrays)
    found = []  # The lengths below and past, the row, and the limit.
    for power in POWERS:
        for unit in ("elements", "bytes"):
            counts = [2**power // (each.itemsize if unit == "bytes" else 1) for each in arrays]
            rows = [each.length_for(count) for each, count in zip(arrays, counts, strict=True)]
            for each, count, row in zip(arrays, counts, rows, strict=True):
                if row <= last and (each_array or row == min(rows)):
                    doubt = 0 if each.is_exact else _DOUBT * count
                    below = round_up(each.length_for(count - 1 - doubt) - step + 1)
                    # Whole rows must *start* past a limit, for row * width to overflow.
                    past = round_up(max(row + 3, each.length_for(count + _PAST_ELEMENTS + doubt)))
                    found.append((below, past, row, (f"2^{power} {unit}", each.name)))
    sizes: list[Size] = []
    for below, past, row, limit in sorted(found, key=lambda each: each[:3]):
        limits: tuple[tuple[str, str], ...] = (limit,)
        if sizes and below <= sizes[-1].length:  # Too near the last limit to be told from it.
            before, lower = sizes.pop(), sizes.pop()
            below, past, row = lower.length, max(past, before.length), before.row
            limits = (*before.limits, limit)
        sizes += [Size(below, limits, row, twin=past), Size(past, limits, row)]
    grid = Size(round_up(GRID_LIMIT + 2), _AT_GRID, GRID_LIMIT)
    apart = all(not each.twin or not each.length <= grid.length <= each.twin for each in sizes)
    if sizes and apart and grid.length < sizes[-1].length:
        sizes.append(grid)
    return sorted(sizes, key=lambda each: each.length)
