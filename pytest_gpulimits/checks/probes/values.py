"""Give each float argument extreme values. Only a reference can say what is right for them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...frameworks import to_host
from ..learning import reference
from ..learning.subject import Subject
from ..oracles.closeness import typical
from ..run.variation import Trait, Variation
from ..steps import Steps

_LARGE = 64  # exp overflows float32 from 89 on.
_TINY = 2.0**-10  # An epsilon of 1e-6 then matters beside a variance.
_SHIFT = 256


def probe(subject: Subject) -> Steps[None]:
    """An argument's first failure ends its trials."""
    for number, argument in enumerate(subject.example.passed if subject.reference else ()):
        values = to_host(argument.values)
        if argument.kind != "f" or argument.itemsize < 2 or not typical(values):
            continue
        # Only scores and logits get masked values. They are taken to have the first array's shape.
        can_be_masked = argument.shape == subject.example.arguments[0].shape
        for slug, words, other, scale in _extremes(values, can_be_masked):
            what = f"{argument.name} {words}"
            trait = Trait(f"{slug}-{argument.name}", what)
            call = subject.vary(what, trait=trait).holding("", {number: argument.holding(other)})
            if np.isinf(other).sum() > np.isinf(values).sum() and not (
                yield from _is_a_mask(subject, number, values)
            ):
                break
            judged = yield from reference.judged(subject, call, scale)
            seen = yield judged or Variation(what, obstacle="the reference raises an error for it")
            if seen.outcome.fatal:
                return
            if seen.has_failed:
                break


def _is_a_mask(subject: Subject, number: int, values: NDArray[Any]) -> Steps[bool]:
    """Whether -inf means "leave this out" there, so that one in each row makes no NaN."""
    masked = values.copy()
    masked.reshape(-1, values.shape[-1])[:, 0] = -np.inf
    argument = subject.example.arguments[number]
    call = subject.vary(f"{argument.name} with one -inf in each row")
    results = yield from reference.results(
        subject, call.holding("", {number: argument.holding(masked)})
    )
    return bool(results) and not any(each.nans.any() for each in results.values())


def _extremes(
    values: NDArray[Any], can_be_masked: bool
) -> Iterator[tuple[str, str, NDArray[Any], float]]:
    """Yield a name for ids, a phrase, the new values, and how much smaller a result may be.

    Values of one sign, or within -1 to 1, may have to stay so, as probabilities and decays must.
    """
    finite = values[np.isfinite(values)]
    is_free = finite.min() < 0 < finite.max() and abs(finite).max() > 1
    middling = finite[abs(finite).argsort()[len(finite) // 2]]
    yield "tiny", f"times {_TINY:.0e}", values * _TINY, _TINY
    yield "equal", "with equal values", np.full(values.shape, middling), 1
    if not is_free:
        return
    yield "huge", f"times {_LARGE}", values * _LARGE, 1
    yield "shifted", f"plus {_SHIFT}", values + _SHIFT, 1
    yield "shifted", f"minus {_SHIFT}", values - _SHIFT, 1
    if can_be_masked and values.ndim > 1 and values.shape[-1] > 1:
        rows = values.reshape(-1, values.shape[-1]).copy()
        rows[0, : rows.shape[1] * 3 // 4] = -np.inf
        rows[1:2] = -np.inf
        words = "with -inf in most of one row and all of the next"
        yield "infinite", words, rows.reshape(values.shape), 1
