"""How a result follows when an axis of the arguments is repeated."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...frameworks.toolkits.numpy import Sizes
from .closeness import Tolerance, epsilon, is_telling, value_range
from .difference import Match, against
from .results import Result

# The powers of the number of repeats that a result may scale by: it stays, it is a sum, it is the
# gradient of a mean, or it involves a norm.
POWERS = 0, 1, -1, 0.5, -0.5

_REDUCED_RTOL = 0.1  # The most that is allowed for the rounding errors of a long reduction.
_MOST_WIDENING = 50  # And the most times that this raises atol.
_HEADROOM = 4  # A partial sum may be this many times the largest total.


@dataclass(frozen=True, eq=False)
class Relation:
    """A result that repeats along some axes, or none, and scales by a power of the repeats.

    Attributes:
        reference: The result for `repeats` repeats of the arguments' block.
        periods: For each axis that grows, how much it grows with each repeat.
        edge: How many periods at each end may differ from those in the middle, as they do after a
            padded convolution or a decaying recurrence.
    """

    reference: Result
    repeats: int
    tolerance: Tolerance
    periods: Mapping[int, int]
    power: float = 0
    edge: int = 0

    @property
    def is_local(self) -> bool:
        """Whether each part of the result seems to depend only on nearby parts of the arguments."""
        return bool(self.periods) and not self.power

    @property
    def follows(self) -> bool:
        """Whether the result shows, all along the axis, that the op has taken its length."""
        changes = bool(self.periods or self.power) and bool(self.reference.size)
        return changes and is_telling(self._middle(), self.tolerance.atol)

    def _middle(self) -> NDArray[np.generic]:
        values = self.reference.values
        for axis, period in self.periods.items():
            values = values.take(self.edge * period + np.arange(period), axis)
        return values

    def scale(self, repeats: float) -> float:
        return float((repeats / self.repeats) ** self.power)

    def fits_dtype(self, repeats: float) -> bool:
        """Whether the values stay within their dtype's range, as a long float16 sum does not."""
        if not self.power:
            return True
        least, largest = value_range(self.reference.dtype)
        peak = self.reference.peak * self.scale(repeats)
        return bool(not peak or least <= peak < largest / _HEADROOM)

    def source(self, axis: int, indices: NDArray[np.int64], size: int) -> NDArray[np.int64]:
        """Map indices along an axis that has grown to `size` to those in the reference."""
        period, grown = self.periods[axis], size - self.reference.shape[axis]
        edge = self.edge * period
        middle = np.where(indices < size - edge, edge + indices % period, indices - grown)
        return np.where(indices < edge, indices, middle)

    def allowing_for(self, terms: int) -> "Relation":
        """Return this with the tolerance for a reduction over that many terms, if it is one."""
        rtol, atol = self.tolerance
        if self.is_local or not 0 < rtol < _REDUCED_RTOL:
            return self
        # A call's rtol follows its coarsest dtype, which may be coarser than this result's.
        last_bit = max(epsilon(self.reference.dtype) or 1, rtol / 2**14)
        wider = min(_REDUCED_RTOL, rtol + terms * last_bit)
        return replace(self, tolerance=Tolerance(wider, atol * min(wider / rtol, _MOST_WIDENING)))


@dataclass(frozen=True, eq=False)
class Repeated:
    """What a relation predicts for that many repeats.

    Attributes:
        margin: A value is wrong if its error is over this many times the tolerance.
    """

    relation: Relation
    repeats: float
    margin: float = 1

    @property
    def tolerance(self) -> Tolerance:
        return self.relation.tolerance

    @property
    def shape(self) -> Sizes:
        relation = self.relation
        return tuple(
            round(size + relation.periods.get(axis, 0) * (self.repeats - relation.repeats))
            for axis, size in enumerate(relation.reference.shape)
        )

    def match(self, result: Result) -> Match:
        relation, shape = self.relation, self.shape
        if result.shape != shape:
            return Match.of_shape(result, shape)
        if not result.values.size:  # Its other axes may still be too long to list.
            return Match(0, is_telling=False)
        wanted = relation.reference.values
        for axis in relation.periods:
            indices = result.indices[axis] if axis in result.indices else np.arange(shape[axis])
            wanted = wanted.take(relation.source(axis, indices, shape[axis]), axis)
        rtol, atol = relation.tolerance
        if relation.power:
            scale, (least, largest) = relation.scale(self.repeats), value_range(result.dtype)
            wanted = wanted * scale
            wanted = np.where(abs(wanted) < largest / 2, wanted, np.nan)
            rtol, atol = max(rtol, 1e-9), atol * scale + least
        return against(
            result, np.asarray(wanted), Tolerance(rtol, atol), self.margin, self.source_of
        )

    def source_of(self, position: Sizes) -> Sizes:
        """Return the place in the relation's reference that gives the value at `position`."""
        relation, shape = self.relation, self.shape
        return tuple(
            int(relation.source(axis, np.array(i), shape[axis])) if axis in relation.periods else i
            for axis, i in enumerate(position)
        )


def learn(
    few: Result, more: Result, repeats: tuple[int, int], tolerance: Tolerance
) -> Relation | None:
    """Return the relation that holds between a result at two numbers of repeats, if one does."""
    if len(few.shape) != len(more.shape):
        return None
    if tolerance.atol and not is_telling(few.values, tolerance.atol):
        return None  # It holds nothing but rounding errors, which follow no law.
    periods = {}
    for axis, (small, large) in enumerate(zip(few.shape, more.shape, strict=True)):
        period, rest = divmod(large - small, repeats[1] - repeats[0])
        if rest or period < 0 or small < 4 * period:
            return None
        if period and axis in few.indices:  # Not enough of it was read.
            return None
        if period:
            periods[axis] = period
    for edge in (0, 2):
        for power in POWERS:
            relation = Relation(few, repeats[0], tolerance, periods, power, edge)
            if not Repeated(relation, repeats[1]).match(more).differences:
                # Values at the ends alone, with zeros between, say nothing of the repeats.
                return relation if relation.follows or not edge else None
    return None
