"""Work out what a result must be from that of a call with other slices of the same data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .closeness import Tolerance, is_telling
from .repeat import POWERS
from .results import Result
from .same import Same


def holding(result: Result, values: NDArray[Any]) -> Result:
    run = result.run if np.array_equal(values, result.values, equal_nan=True) else None
    return replace(result, shape=values.shape, values=np.asarray(values), unwritten=None, run=run)


def taken(result: Result, axis2rows: Mapping[int, NDArray[Any]]) -> Result | None:
    """Return those slices of a result. None if it does not have them."""
    values = result.values
    for axis, rows in axis2rows.items():
        if axis >= values.ndim or rows.max(initial=-1) >= values.shape[axis]:
            return None
        values = values.take(rows, axis)
    slices = *result.taken, *axis2rows.items()
    return replace(holding(result, values), run=result.run, taken=slices)


def repeated(result: Result, axes: tuple[int, ...], times: float, power: float) -> Result:
    """Return a result for `times` as many repeats: repeated along `axes`, and scaled by a power."""
    values, slices = result.values, list(result.taken)
    for axis in axes:
        size = values.shape[axis]
        slices.append((axis, np.arange(round(size * times)) % size))
        values = values.take(slices[-1][1], axis)
    new = holding(result, np.asarray(values * times**power) if power else values)
    return replace(new, run=result.run, taken=tuple(slices), scale=result.scale * times**power)


def doubling_law(
    once: Result, twice: Result, tolerance: Tolerance
) -> tuple[tuple[int, ...], float] | None:
    """Return the `axes` and `power` by which `repeated` gives a result for twice the arguments."""
    if len(once.shape) != len(twice.shape) or not is_telling(once.values, tolerance.atol):
        return None
    sizes = list(zip(once.shape, twice.shape, strict=True))
    if any(large not in (small, 2 * small) for small, large in sizes):
        return None
    axes = tuple(axis for axis, (small, large) in enumerate(sizes) if small != large)
    for power in POWERS:
        if not Same(repeated(once, axes, 2, power), tolerance).match(twice).differences:
            return axes, power
    return None
