"""Where a result is not what it should be, in words and as data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...frameworks.toolkits.numpy import Sizes
from .closeness import Tolerance, errors, is_telling
from .results import Result

# An error of over this many times the tolerance is not put down to rounding.
GROSS = 4
# How a wrong value is given, after its name.
WORDING = "is {got}, expected {wanted}"


class Wrong(Enum):
    """The kinds of difference."""

    VALUES = "wrong values"
    POISON = "values that were never written, or that come from outside an array"
    MISSING = "a result that is not there"
    CHANGED = "an argument that has changed"


@dataclass(frozen=True)
class Difference:
    """What is wrong with one result.

    Attributes:
        name: The result's name.
        text: A sentence on it, which gives one wrong value as an example.
        error: The largest error, as a multiple of the tolerance.
        position: That example's index. None if it is not a value that differs.
        source: The index of its expected value in the reference, if there is one.
        only_signs: Whether all values would be right, but for their signs.
        only_order: Whether the values are exactly the expected ones, in other places.
    """

    name: str
    kind: Wrong
    text: str
    error: float = math.inf
    position: Sizes | None = None
    source: Sizes | None = None
    only_signs: bool = False
    only_order: bool = False

    @property
    def is_certain(self) -> bool:
        """Whether rounding or a tie could not explain it, as they could two numbers that differ."""
        return self.kind is not Wrong.VALUES and self.source is None


class Match(NamedTuple):
    """How well one result matches the values that are expected of it.

    Attributes:
        error: The largest error, as a multiple of the tolerance.
        is_telling: Whether a wrong result would have been told from the right one.
        differences: What is wrong, beyond the margin that was allowed.
    """

    error: float
    is_telling: bool
    differences: tuple[Difference, ...] = ()

    @classmethod
    def of_shape(cls, result: Result, wanted: Sizes) -> "Match":
        text = f"{result.name} has shape {result.shape}, not {wanted}"
        return cls(math.inf, True, (Difference(result.name, Wrong.VALUES, text),))


def _example(result: Result, wrong: NDArray[np.bool_]) -> tuple[Sizes, str, str]:
    """Choose a wrong value. Return its place in `values`, its expression, and the count in words.

    One past the first slice of a repeated axis is preferred, as it shows where the trouble starts.
    """
    later = wrong.copy()
    if result.indices:
        later[tuple(0 if axis in result.indices else slice(None) for axis in range(wrong.ndim))] = 0
    at = tuple(map(int, np.unravel_index((later if later.any() else wrong).argmax(), wrong.shape)))
    index = str(list(result.position(at))) if at else ""
    count = f"({int(wrong.sum()):,} of {wrong.size:,} compared values are wrong)"
    return at, result.name + index, count


def _shown(value: np.generic) -> str:
    return str(value) if value.dtype.kind in "biu" else f"{value:.6g}"


def against(
    result: Result,
    wanted: NDArray[Any],
    tolerance: Tolerance,
    margin: float = 1,
    source: Callable[[Sizes], Sizes] = lambda position: position,
    wording: str = WORDING,
) -> Match:
    """Compare the values that were read with `wanted`. A NaN there allows any value.

    A value is wrong if its error is over `margin` times the tolerance. `source` maps an index in
    the result to that of its expected value in the reference.
    """
    got = result.values
    if got.shape != wanted.shape:
        return Match.of_shape(result, wanted.shape)
    if np.array_equal(got, wanted):
        return Match(0, is_telling(wanted, tolerance.atol))
    each_error = np.where(wanted == wanted, errors(got, wanted, tolerance), 0)
    error, wrong = float(each_error.max()), np.asarray(each_error > margin)
    if not wrong.any():
        return Match(error, is_telling(wanted, tolerance.atol))
    at, value, count = _example(result, wrong)
    text = f"{value} {wording.format(got=_shown(got[at]), wanted=_shown(wanted[at]))} {count}"
    position = result.position(at)
    is_float = got.dtype.kind in "fc"
    only_signs = is_float and errors(abs(got[wrong]), abs(wanted[wrong]), tolerance).max() <= margin
    only_order = np.array_equal(np.sort(got, None), np.sort(wanted, None), equal_nan=is_float)
    found = Difference(
        result.name,
        Wrong.VALUES,
        text,
        error,
        position,
        source(position),
        only_signs=bool(only_signs),
        only_order=only_order,
    )
    return Match(error, True, (found,))


def poison_in(result: Result, mask: NDArray[np.bool_] | None) -> Difference | None:
    """Describe the values in `mask` as poison. None if it has none."""
    if mask is None or not mask.any():
        return None
    at, value, count = _example(result, np.asarray(mask))
    text = f"{value} is poison: it was never written, or comes from outside an array {count}"
    return Difference(result.name, Wrong.POISON, text, position=result.position(at))
