"""How a result follows when an axis of the arguments is repeated."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...frameworks.toolkits.numpy import Sizes
from . import comparison
from .closeness import default_rtol, value_range
from .comparison import Difference, Tolerance
from .results import Result

# The powers of the number of repeats that a result may scale by: it stays, it is a sum, it is the
# gradient of a mean, or it involves a norm.
_POWERS = 0, 1, -1, 0.5, -0.5

# Rounding errors add up over billions of terms, so a result that is reduced over them gets this.
_REDUCED_RTOL = 0.1
_HEADROOM = 4  # A partial sum may be this many times the largest total.


@dataclass(frozen=True)
class Relation:
    """A result that repeats along some axes, or none, and scales by a power of the repeats.

    Attributes:
        reference: The whole result, for `repeats` repeats of the arguments' block.
        periods: For each axis that grows, how much it grows with each repeat.
        edge: How many periods at each end may differ from those in the middle, as they do after a
            padded convolution or a decaying recurrence.
    """

    reference: Result
    repeats: int
    tolerance: Tolerance
    periods: dict[int, int]
    power: float = 0
    edge: int = 0

    @property
    def is_local(self) -> bool:
        """Whether each part of the result seems to depend only on nearby parts of the arguments."""
        return bool(self.periods) and not self.power

    @property
    def is_precise(self) -> bool:
        """Whether the call has no dtype of less precision than float32."""
        return self.tolerance.rtol <= default_rtol(["float32"])

    def scale(self, repeats: float) -> float:
        return float((repeats / self.repeats) ** self.power)

    def fits_dtype(self, repeats: float) -> bool:
        """Whether the values stay within their dtype's range, as a long float16 sum does not."""
        if not self.power:
            return True
        least, largest = value_range(self.reference.dtype)
        values = self.reference.values
        peak = abs(values[np.isfinite(values)] * 1.0).max(initial=0) * self.scale(repeats)
        return bool(not peak or least <= peak < largest / _HEADROOM)

    def source(self, axis: int, indices: NDArray[np.int64], size: int) -> NDArray[np.int64]:
        """Map indices along an axis that has grown to `size` to those in the reference."""
        period, grown = self.periods[axis], size - self.reference.shape[axis]
        edge = self.edge * period
        middle = np.where(indices < size - edge, edge + indices % period, indices - grown)
        return np.where(indices < edge, indices, middle)

    def difference(
        self, result: Result, repeats: float, *, loose: bool = False
    ) -> Difference | None:
        """Return where a result breaks the relation. If `loose`, allow for a long reduction."""
        shape = tuple(
            round(size + self.periods.get(axis, 0) * (repeats - self.repeats))
            for axis, size in enumerate(self.reference.shape)
        )
        if result.shape != shape:
            return Difference(result.name, f"{result.name} has shape {result.shape}, not {shape}")
        if not result.values.size:  # Its other axes may still be too long to list.
            return None
        wanted = self.reference.values
        for axis in self.periods:
            indices = result.indices.get(axis, None)
            indices = np.arange(shape[axis]) if indices is None else indices
            wanted = wanted.take(self.source(axis, indices, shape[axis]), axis)
        rtol, atol = self.tolerance
        if loose and not self.is_local and 0 < rtol < _REDUCED_RTOL:
            rtol, atol = _REDUCED_RTOL, atol * min(_REDUCED_RTOL / rtol, 50)
        if self.power:
            least, largest = value_range(result.dtype)
            wanted = wanted * self.scale(repeats)
            wanted = np.where(abs(wanted) < largest / 2, wanted, np.nan)
            rtol, atol = max(rtol, 1e-9), atol * self.scale(repeats) + least

        def source(position: Sizes) -> Sizes:
            return tuple(
                int(self.source(axis, np.array(i), shape[axis])) if axis in self.periods else i
                for axis, i in enumerate(position)
            )

        return comparison.against(result, np.asarray(wanted), Tolerance(rtol, atol), source)


def learn(
    few: Result, more: Result, repeats: tuple[int, int], tolerance: Tolerance
) -> Relation | None:
    """Return the relation that holds between a result at two numbers of repeats, if one does."""
    if len(few.shape) != len(more.shape):
        return None
    periods = {}
    for axis, (small, large) in enumerate(zip(few.shape, more.shape, strict=True)):
        period, rest = divmod(large - small, repeats[1] - repeats[0])
        if rest or period < 0 or small < 4 * period:
            return None
        if period:
            periods[axis] = period
    candidates = (
        Relation(few, repeats[0], tolerance, periods, power, edge)
        for edge in (0, 2)
        for power in _POWERS
    )
    return next((each for each in candidates if not each.difference(more, repeats[1])), None)
