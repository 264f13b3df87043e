"""Predict an op's arrays and memory at any length of an axis, from measured runs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from ...run.outcome import Outcome
from ...run.variation import Variation

TEMPORARY = "a temporary"
DOUBT = 0.01  # How far off the predicted size of a temporary may be.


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

    @classmethod
    def of(cls, length: int, variation: Variation, outcome: Outcome) -> "Point":
        """Return what a run shows of the op's sizes."""
        layouts, found = variation.layouts, outcome.measurement
        given = {e.argument.name: Extent(math.prod(e.shape), e.argument.itemsize) for e in layouts}
        results = {name: Extent(each.size, each.itemsize) for name, each in outcome.results.items()}
        named = {**given, **results}
        # Where only an array's bytes are known, it is taken to have the widest dtype in the call.
        widest, known = max(e.itemsize for e in named.values()), {e.nbytes for e in named.values()}
        others = {
            Extent(math.prod(shape), itemsize) if itemsize else Extent(shape[0] // widest, widest)
            for shape, itemsize in found.arrays
            if itemsize or shape[0] not in known
        }
        arguments, peak = sum(each.nbytes for each in given.values()), found.peak
        if not (variation.mode.measured and layouts[0].argument.framework.is_mutable):
            peak = arguments + 2 * sum(each.nbytes for each in results.values())
        return cls(length, named, frozenset(others), arguments, peak, found.foreign)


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


@dataclass
class SizeModel:
    """The op's sizes as functions of an axis's length, fitted to the last measured runs."""

    points: list[Point] = field(default_factory=list)

    @property
    def is_fitted(self) -> bool:
        return len(self.points) > 1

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
            if before and after and size_of(after) > max(size_of(before), (1 + DOUBT) * largest):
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
