"""Compare a result with the values that are expected of it, and describe where it differs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...frameworks.toolkits.numpy import Sizes
from .closeness import differs
from .results import Result

_GROSS = 4  # An error of this many times the tolerance is not put down to rounding.


class Tolerance(NamedTuple):
    rtol: float
    atol: float


@dataclass(frozen=True)
class Difference:
    """The wrong values of one result.

    Attributes:
        name: The result's name.
        text: A sentence on them, which gives one example.
        position: That example's index. None if it is the shape that differs.
        source: The index of its expected value in the reference, if there is one.
        gross: Whether the error is too large to be rounding.
        unwritten: Whether the example is poison.
        is_nan: Whether it is NaN, as poison is too.
        at_start: Whether the first slice along each repeated axis is wrong too.
    """

    name: str
    text: str
    position: Sizes | None = None
    source: Sizes | None = None
    gross: bool = True
    unwritten: bool = False
    is_nan: bool = False
    at_start: bool = True


def _describe(
    result: Result,
    wrong: NDArray[np.bool_],
    wanted: NDArray[Any] | None,
    source: Callable[[Sizes], Sizes] | None = None,
    *,
    gross: bool = True,
) -> Difference:
    """Return the difference that the mask `wrong` shows. It gives the first that is not at 0."""
    later = wrong.copy()
    start = tuple(0 if axis in result.indices else slice(None) for axis in range(wrong.ndim))
    if result.indices:
        later[start] = False
    at = np.unravel_index((later if later.any() else wrong).argmax(), wrong.shape)
    position = result.position([int(i) for i in at])
    unwritten = result.unwritten is not None and bool(result.unwritten[at])
    index = str(list(position)) if position else ""
    text = f"{result.name}{index} is {'poison' if unwritten else f'{result.values[at]:.6g}'}"
    if wanted is not None:
        text += f", expected {wanted[at]:.6g}"
    if unwritten:
        text += ": it was never written, or comes from outside an array"
    text += f" ({int(wrong.sum()):,} of {wrong.size:,} compared values are wrong)"
    at_start = bool(wrong[start].any())
    origin = source(position) if source else None
    is_nan = bool(result.values[at] != result.values[at])
    return Difference(result.name, text, position, origin, gross, unwritten, is_nan, at_start)


def against(
    result: Result,
    wanted: NDArray[Any],
    tolerance: Tolerance,
    source: Callable[[Sizes], Sizes] = lambda position: position,
) -> Difference | None:
    """Compare the values that were read with `wanted`. A NaN there allows any value.

    `source` maps an index in the result to that of its expected value in the reference.
    """
    got = result.values
    if got.shape != wanted.shape:
        return Difference(result.name, f"{result.name} has the unexpected shape {result.shape}")
    if np.array_equal(got, wanted):
        return None
    judged = wanted == wanted
    if not (wrong := np.asarray(differs(got, wanted, *tolerance) & judged)).any():
        return None
    gross = np.asarray(wrong & differs(got, wanted, *(_GROSS * each for each in tolerance)))
    is_gross = bool(gross.any())
    return _describe(result, gross if is_gross else wrong, wanted, source, gross=is_gross)


def poison_in(result: Result) -> Difference | None:
    """Find the values that were never written."""
    if result.unwritten is None or not result.unwritten.any():
        return None
    return _describe(result, np.asarray(result.unwritten), None)


def nan_in(result: Result) -> Difference | None:
    """Find any NaN, which is all that can be judged of a random result."""
    nan = np.asarray(result.values != result.values)
    return _describe(result, nan, None) if nan.any() else None
