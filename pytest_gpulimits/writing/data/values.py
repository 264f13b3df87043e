"""Keep an array's values in a few KiB, and give them back.

Integers may be offsets or indices, so they are kept exactly. So are floats that are few, or that
follow a pattern, as a triangular matrix does. Other floats are drawn again from their quantiles,
which keeps signs and ranges. Rows that were normalised are normalised again.
"""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

Shape = tuple[int, ...]

# How many elements of a larger array are looked at, and the most floats that are kept exactly.
SAMPLE_ELEMENTS = 2**16
_FEW_ELEMENTS = 512
_QUANTILES = 257
_FEW_DISTINCT = 16  # So few different values are flags or codes, and none is drawn between them.
_DEVIATIONS = 8  # By how many the variance of the means of an axis's slices must exceed chance.
_NORMALISED = 0.15  # How far a measure may vary between rows, as a share of what it does by chance.


class SavedValues(NamedTuple):
    """What is kept of an array.

    kind: "exact" if `numbers` are its values. Otherwise they are its quantiles, and values are
        drawn "between" or "among" them.
    rows: the name and the value of a measure that all its rows share, if there is one.
    """

    kind: Literal["exact", "between", "among"]
    numbers: Any
    rows: tuple[str, float] | None = None


def _norm(values: Any) -> Any:
    return np.linalg.norm(values, axis=-1, keepdims=True)


def _sum(values: Any) -> Any:
    return values.sum(axis=-1, keepdims=True)


def _log_sum_exp(values: Any) -> Any:
    top = values.max(axis=-1, keepdims=True)
    return top + np.log(_sum(np.exp(values - top)))


# These describe unit vectors, probabilities and log-probabilities.
_NAME2MEASURE: dict[str, Callable[[Any], Any]] = {
    "norm": _norm,
    "sum": _sum,
    "logsumexp": _log_sum_exp,
}


def sample_shape(shape: Shape) -> Shape:
    """Return the shape of the corner of an array that `summarise` needs. Its rows stay whole."""
    sizes = list(shape)
    while math.prod(sizes) > SAMPLE_ELEMENTS and math.prod(sizes[:-1]) > 8:
        longest = sizes.index(max(sizes[:-1]))
        sizes[longest] = (sizes[longest] + 1) // 2
    return tuple(sizes)


def summarise(sample: Any, shape: Shape, *, is_trained: bool = False) -> tuple[SavedValues, bool]:
    """Return what to keep of an array of data, and whether that keeps any pattern that it has.

    No op can rely on a pattern in an array that `is_trained`, as a step of training ends it.
    """
    if math.prod(shape) <= _FEW_ELEMENTS:
        return SavedValues("exact", sample), True
    values = sample.astype(np.float64)
    is_finite = bool(np.isfinite(values).all())
    with np.errstate(all="ignore"):
        is_noise = is_finite and (is_trained or not any(map(_has_pattern, [values, abs(values)])))
        if not is_noise and math.prod(shape) <= SAMPLE_ELEMENTS:
            return SavedValues("exact", sample), True
        rows = _shared_measure(values) if is_finite else None
    ordered = np.sort(sample, axis=None)
    quantiles = ordered[np.linspace(0, ordered.size - 1, _QUANTILES).round().astype(int)]
    is_smooth = is_finite and sample.dtype.kind == "f" and len(np.unique(ordered)) > _FEW_DISTINCT
    return SavedValues("between" if is_smooth else "among", quantiles, rows), is_noise


def unknown_values() -> SavedValues:
    """Return what stands for floats that were not computed: those of a normal distribution."""
    return summarise(np.random.default_rng(0).standard_normal(4096, np.float32), (2**20,))[0]


def _has_pattern(values: Any) -> bool:
    """Whether values depend on their position along an axis, or on their neighbours."""
    variance = values.var()
    for axis, length in enumerate(values.shape):
        slices = np.moveaxis(values, axis, 0).reshape(length, -1)
        by_chance = variance * (1 + _DEVIATIONS * math.sqrt(2 / length))
        if slices.mean(axis=1).var() * slices.shape[1] > by_chance > 0:
            return True
        # Between independent values, the mean square of the steps is twice the variance.
        if length > 1 and np.square(np.diff(slices, axis=0)).mean() < variance:
            return True
    return False


def _shared_measure(values: Any) -> tuple[str, float] | None:
    """Find a measure that varies between rows far less than it does once the values are mixed."""
    if math.prod(values.shape[:-1]) < 4:
        return None
    mixed = np.random.default_rng(0).permutation(values.reshape(-1)).reshape(values.shape)
    ratio2found = {}
    for name, measure in _NAME2MEASURE.items():
        measured, by_chance = measure(values), measure(mixed).std()
        mean = float(measured.mean())
        # Rows that sum to about 0 cannot be scaled to that.
        if by_chance > 0 and (name != "sum" or abs(mean) > by_chance):
            ratio2found[measured.std() / by_chance] = name, mean
    least = min(ratio2found, default=math.inf)
    return ratio2found[least] if least < _NORMALISED else None


def rebuild(saved: SavedValues, shape: Shape, seed: int) -> Any:
    """Return values in that shape, which for exact ones must be their own."""
    if saved.kind == "exact":
        return saved.numbers
    generator = np.random.default_rng(seed)
    if saved.kind == "among":
        values = generator.choice(saved.numbers, shape)
    else:
        places = np.linspace(0, 1, len(saved.numbers))
        values = np.interp(generator.random(shape), places, saved.numbers)
    if saved.rows and values.size:
        name, wanted = saved.rows
        measured = _NAME2MEASURE[name](values)
        if name == "logsumexp":
            values = values - measured + wanted
        else:
            values = values * wanted / np.where(measured == 0, 1, measured)
    return np.asarray(values, saved.numbers.dtype)
