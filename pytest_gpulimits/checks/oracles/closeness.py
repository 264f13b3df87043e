"""Decide whether two runs of one op agree, though they may round differently."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# These can be loose, since a wrong index gives a very different value. float32's allows for TF32.
_DTYPE2RTOL = {
    **dict.fromkeys(["float16", "complex32"], 1e-2),
    "bfloat16": 4e-2,
    **dict.fromkeys(["float32", "complex64"], 2e-3),
    **dict.fromkeys(["float64", "complex128"], 1e-9),
}
_FLOAT8_RTOL = 0.13  # Just over one unit in the last place of e4m3.
_DTYPE2RANGE = {
    **dict.fromkeys(["float16", "complex32"], (2.0**-14, 65504.0)),
    **dict.fromkeys(["bfloat16", "float32", "complex64"], (2.0**-126, 2.0**127)),
    **dict.fromkeys(["float64", "complex128"], (2.0**-1022, 2.0**1023)),
}
_FLOAT8_RANGE = 2.0**-6, 240.0
_DTYPE2EPSILON = {
    "float16": 2.0**-10,
    "bfloat16": 2.0**-7,
    **dict.fromkeys(["float32", "complex64"], 2.0**-23),
    **dict.fromkeys(["float64", "complex128"], 2.0**-52),
}
_SAMPLE = 2**16  # About how many values `typical` looks at.


class Tolerance(NamedTuple):
    rtol: float
    atol: float


def epsilon(dtype: str) -> float | None:
    """Return the relative size of a dtype's last bit. None unless it is a float of 16 or more."""
    return _DTYPE2EPSILON.get(dtype)


def default_rtol(dtypes: Iterable[str]) -> float:
    """Return the tolerance of the least precise of these dtypes."""
    return max(_DTYPE2RTOL.get(name, _FLOAT8_RTOL if "float" in name else 0) for name in dtypes)


def value_range(dtype: str) -> tuple[float, float]:
    """Return the least magnitude that the dtype holds at full precision, and the largest."""
    if dtype in _DTYPE2RANGE or "float" in dtype:
        return _DTYPE2RANGE.get(dtype, _FLOAT8_RANGE)
    return 0, np.iinfo(dtype).max if dtype in np.sctypeDict and "int" in dtype else 1


def errors(got: NDArray[Any], wanted: NDArray[Any], tolerance: Tolerance) -> NDArray[Any]:
    """Return each value's error, as a multiple of the tolerance. A NaN's is infinite."""
    rtol, atol = tolerance
    if wanted.dtype.kind in "biu" and not (rtol or atol):
        return np.where(got == wanted, 0, np.inf)
    with np.errstate(all="ignore"):
        multiples = abs(got * 1.0 - wanted) / (atol + rtol * abs(wanted))
    return np.where(got == wanted, 0, np.where(np.isnan(multiples), np.inf, multiples))


def differs(got: NDArray[Any], wanted: NDArray[Any], tolerance: Tolerance) -> NDArray[np.bool_]:
    """Return a mask of the values that are not within the tolerance. A NaN always differs."""
    return np.asarray(errors(got, wanted, tolerance) > 1)


def is_telling(values: NDArray[Any], atol: float) -> bool:
    """Whether agreement with these values shows anything. NaN and 0 are what mistakes give too."""
    with np.errstate(all="ignore"):
        return bool((np.isfinite(values) & (abs(values * 1.0) > atol)).any())


def typical(values: NDArray[Any]) -> float:
    """Return a typical magnitude of the values: the lower quartile of those that are not 0.

    It scales the absolute tolerance, for results that have cancelled to nearly 0. A mean would not
    do: one masked value of -1e9 would make the tolerance so wide that everything passed.
    """
    values = values.reshape(-1)[:: values.size // _SAMPLE | 1]
    finite = abs(values[np.isfinite(values)] * 1.0)
    nonzero = finite[finite > 0]
    return float(np.quantile(nonzero, 0.25)) if nonzero.size else 0
