"""A result that a NaN in the arguments must reach."""

import math

from .closeness import Tolerance
from .difference import Difference, Match, Wrong
from .results import Result


class Reached:
    tolerance = Tolerance(0, 0)

    def match(self, result: Result) -> Match:
        if result.nans.any():
            return Match(0, is_telling=True)
        text = (
            f"the op leaves out the last slice: a NaN there does not reach {result.name}, though "
            "one in the first does"
        )
        return Match(math.inf, True, (Difference(result.name, Wrong.VALUES, text),))
