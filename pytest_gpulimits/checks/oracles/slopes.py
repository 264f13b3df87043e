"""A gradient that must agree with central differences of the forward pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .closeness import Tolerance
from .difference import Difference, Match, Wrong
from .results import Result

_DOUBT_FACTOR = 5  # A gradient may be off by this many times what the differences are unsure of.
_UNSETTLED = 0.25  # Differences that are unsure of this share of their size show nothing.


@dataclass(frozen=True, eq=False)
class Slope:
    """How fast the weighted sum of the results changes, as an argument moves in one direction.

    Attributes:
        value: The central difference at the smaller `step`.
        doubt: How far that may be from the derivative, for curves, kinks and rounding.
    """

    direction: NDArray[Any]
    value: float
    doubt: float
    step: float


@dataclass(frozen=True, eq=False)
class Slopes:
    """The gradient's product with each direction must be that slope.

    Errors are taken together, as a root mean square, since any one may be small by chance.
    """

    slopes: Sequence[Slope]
    tolerance: Tolerance

    @property
    def least_allowed(self) -> float:
        """The error that is allowed whatever the gradient's size."""
        rounding = self.tolerance.atol * _rms([np.linalg.norm(e.direction) for e in self.slopes])
        return _DOUBT_FACTOR * _rms([each.doubt for each in self.slopes]) + rounding

    def match(self, result: Result) -> Match:
        if result.shape != self.slopes[0].direction.shape:
            return Match.of_shape(result, self.slopes[0].direction.shape)
        terms = [result.values * each.direction for each in self.slopes]
        got = np.array([each.sum() for each in terms])
        wanted = np.array([each.value for each in self.slopes])
        if not np.isfinite(got).all():
            return Match(0, is_telling=False)
        doubt = _rms([each.doubt for each in self.slopes])
        size = max(_rms([np.linalg.norm(each) for each in terms]), _rms(wanted))
        allowed = self.least_allowed + self.tolerance.rtol * size
        # A flat op may well pass its gradient straight through, as a quantiser does.
        if not wanted.any() or doubt > _UNSETTLED * _rms(wanted):
            return Match(0, is_telling=False)
        error = _rms(got - wanted) / allowed
        if error <= 1:
            return Match(error, is_telling=allowed < size)
        at = int(abs(got - wanted).argmax())
        text = (
            f"{result.name} is not the derivative of the results: in one direction it gives a "
            f"slope of {got[at]:.4g}, and central differences give {wanted[at]:.4g} ± "
            f"{self.slopes[at].doubt:.1g}"
        )
        return Match(error, True, (Difference(result.name, Wrong.VALUES, text, error),))


def _rms(values: Any) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
