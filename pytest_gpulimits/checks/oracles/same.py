"""A result that must equal the one of another run, such as the example's."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .closeness import Tolerance, errors
from .difference import WORDING, Match, against
from .results import Result


@dataclass(frozen=True, eq=False)
class Same:
    """The values of `reference`, to within rounding.

    Attributes:
        margin: A value is wrong if its error is over this many times the tolerance.
        leeway: For each value, an error that is allowed whatever the tolerance, as rounding alone
            moves an ill-conditioned value that far.
        share: The share of the values that may be wrong.
        wording: How to give a value that differs, for two runs of which neither need be right.
    """

    reference: Result
    tolerance: Tolerance
    margin: float = 1
    leeway: NDArray[Any] | None = None
    share: float = 0
    wording: str = field(default=WORDING, kw_only=True)

    def match(self, result: Result) -> Match:
        wanted = self.reference.values
        found = against(result, wanted, self.tolerance, self.margin, wording=self.wording)
        if not found.differences or result.values.shape != wanted.shape:
            return found
        if self.leeway is not None:
            with np.errstate(all="ignore"):
                is_rounding = (abs(result.values * 1.0 - wanted) <= self.leeway) | np.isinf(
                    self.leeway
                )
                has_digits = bool((abs(wanted * 1.0) > 2 * self.leeway).any())
            wanted = np.where(is_rounding, result.values, wanted)
            found = against(result, wanted, self.tolerance, self.margin, wording=self.wording)
            found = found._replace(is_telling=found.is_telling and has_digits)
        if self.share and found.differences:
            is_wrong = (wanted == wanted) & (
                errors(result.values, wanted, self.tolerance) > self.margin
            )
            if is_wrong.mean() <= self.share:
                return found._replace(differences=())
        return found


@dataclass(frozen=True, eq=False)
class SameInSum(Same):
    """The gradient of an argument that has a stride of 0 along `axis`.

    Its slices are one piece of memory, so an op may share the gradient out among them as it likes.
    """

    axis: int = 0

    def match(self, result: Result) -> Match:
        found = super().match(result)
        if not found.differences or result.shape != self.reference.shape:
            return found
        rtol, atol = self.tolerance
        got, wanted = (each.values.sum(self.axis) for each in (result, self.reference))
        wider = Tolerance(rtol, atol * result.shape[self.axis] ** 0.5)
        is_right = (errors(got, wanted, wider)[wanted == wanted] <= self.margin).all()
        return found._replace(differences=()) if is_right else found
