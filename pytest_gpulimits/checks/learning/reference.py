"""Judge a small call by the user's reference.

The expected values are the reference's in a wider dtype. The tolerance comes from how far the
reference itself is from those in the op's dtype.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...exceptions import InputError, is_explained
from ..call.axis_sets import listed
from ..oracles.closeness import Tolerance, epsilon, typical, value_range
from ..oracles.derived import holding
from ..oracles.oracle import Oracle
from ..oracles.results import Result
from ..oracles.same import Same
from ..run.layouts import Dense
from ..run.memory.kinds import RealMemory
from ..run.outcome import Outcome
from ..run.upstream import UnevenUpstream
from ..run.variation import Variation
from ..steps import Steps
from .rounding import beyond_rounding
from .subject import ReferenceUse, Subject

__tracebackhide__ = is_explained

# The least rtol for a call of each dtype. A kernel may round more often than the reference does.
_DTYPE2RTOL = {"bfloat16": 2e-2, "float16": 4e-3, "float32": 1e-4, "float64": 1e-9}
_COMPLEX2REAL = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}
_FLOAT8_RTOL = 0.13
_TF32_RTOL, _TF32_BIT = 2e-3, 2.0**-10  # On a GPU a kernel may multiply float32 as TF32.
_MOVE_FACTOR = 8  # A value may be off by this many times what the reference's own is.
_RANGE_POWER = 0.8
_TYPICAL_FACTOR = 3  # `typical` is about a third of the root mean square.

_TAKES_IT = "the reference takes this call"
_NOTE = "the expected values are the reference's"


def study(subject: Subject) -> Steps[Subject]:
    """Judge the example. Return the subject, with a reference for the probes if it passes."""
    what = "the call as given, against the reference"
    if subject.settings.is_dry:
        yield Variation(what, obstacle="a dry run computes no values; use a GPU")
        return subject
    call = subject.vary(what)
    for wide in "float64", "float32", None:
        if wide is None or wide in subject.example.toolkit.float_dtypes:
            outcome = yield from _run(subject, call.forward_only(), wide)
            if outcome.is_ok:
                break
    if not outcome.is_ok:
        raise InputError(
            f"the reference cannot be called on the example: {outcome.text}; it must take the "
            "same arguments as the op"
        )
    if not outcome.results:
        raise InputError("the reference returns no array; return what the op does, in its order")
    muted = tuple(name for name in _forward(subject) if name not in outcome.results)
    subject = replace(subject, reference=ReferenceUse(wide, muted))
    if _may_use_tf32(subject):
        subject = yield from _with_precision(subject, call)
    checked = yield from judged(subject, call)
    if checked is None:
        raise InputError("the reference has no backward pass; give arrays that need no gradient")
    seen = yield checked
    if missing := [n for n in subject.tolerances if n not in checked.oracle.name2expected]:
        reason = "the reference does not give them"
        yield Variation(f"the values of {listed(missing)}, against the reference", obstacle=reason)
    return replace(subject, reference=None) if seen.has_failed else subject


def judged(subject: Subject, call: Variation, scale: float = 1) -> Steps[Variation | None]:
    """Return the call as the reference judges it. None if there is none, or it refuses the call.

    An error that would be allowed on the example is allowed here, times `scale`.
    """
    use = subject.reference
    if use is None:
        return None
    call = call.in_mode(upstream=call.mode.upstream and UnevenUpstream(use.muted))
    wide = yield from _run(subject, call, use.wide)
    if not wide.is_ok:
        return None
    narrow = (yield from _run(subject, call, None)).results
    rtol = _least_rtol(subject, call)
    expected = {
        name: _expected(subject, result, narrow.get(name), rtol, scale)
        for name, result in wide.results.items()
        if name in subject.tolerances and name not in subject.varying
    }
    oracle = replace(call.oracle, name2expected=expected, has_other_data=True, may_flip_signs=False)
    call = call.tagged("by the reference", oracle=oracle, notes=(_NOTE, *call.notes))
    if not subject.settings.has_tolerances:
        bits = [epsilon(each.dtype) or 0 for each in call.arguments]
        last_bit = max(*bits, _TF32_BIT if use.is_coarse else 0)
        seen = yield from beyond_rounding(call, _of_reference(subject, call, use.wide), last_bit)
        call = replace(seen.variation, reported=True)
    return replace(call, valid_because=_TAKES_IT)


def results(subject: Subject, call: Variation) -> Steps[Mapping[str, Result]]:
    """Return the reference's results for a call, without gradients. It has none if it raises."""
    use = subject.reference
    return (yield from _run(subject, call.forward_only(), use.wide)).results if use else {}


def _forward(subject: Subject) -> tuple[str, ...]:
    return tuple(name for name, each in subject.results.items() if each.origin != "gradient")


def _of_reference(subject: Subject, call: Variation, wide: str | None) -> Variation:
    """Return the reference's call, with floats of the dtype `wide` where that is wider."""
    layouts: list[Dense] = []
    for layout in call.layouts:
        each, dtype = layout.argument, wide
        if each.kind == "c":
            dtype = "complex128" if wide == "float64" else None
        is_wider = dtype and each.kind in "fc" and each.dtype != "float64"
        layouts.append(replace(layout, argument=each.cast(dtype)) if dtype and is_wider else layout)
    call = call.in_mode(reference_gives=_forward(subject), previewed=False)
    changes: dict[str, Any] = {"memory": RealMemory(), "oracle": Oracle(), "is_large": True}
    time_limit = subject.settings.time_limit
    return call.tagged(f"in {wide}", layouts=tuple(layouts), time_limit=time_limit, **changes)


def _run(subject: Subject, call: Variation, wide: str | None) -> Steps[Outcome]:
    return (yield _of_reference(subject, call, wide).as_experiment(keeps_values=True)).outcome


def _may_use_tf32(subject: Subject) -> bool:
    dtypes = {each.dtype for each in subject.example.arguments}
    return not subject.settings.on_host and bool(dtypes & {"float32", "complex64"})


def _with_precision(subject: Subject, call: Variation) -> Steps[Subject]:
    """Note whether the op's errors on the example are larger than float32 alone would give."""
    assert subject.reference is not None
    wide = yield from _run(subject, call.forward_only(), subject.reference.wide)
    for name, wanted in wide.results.items():
        got = subject.results.get(name)
        if got and got.shape == wanted.shape and got.values.dtype.kind in "fc":
            with np.errstate(all="ignore"):
                error = typical(np.asarray(got.values - wanted.values))
            if error > _TF32_BIT / 64 * typical(wanted.values):
                return replace(subject, reference=replace(subject.reference, is_coarse=True))
    return subject


def _least_rtol(subject: Subject, call: Variation) -> float:
    """Return that of the least precise float in the call, or among the example's results."""
    dtypes = [each.dtype for each in call.arguments if each.kind in "fc"]
    if dtypes == [each.dtype for each in subject.example.arguments if each.kind in "fc"]:
        dtypes += [each.dtype for each in subject.results.values() if "float" in each.dtype]
    real = [_COMPLEX2REAL.get(name, name) for name in dtypes]
    rtol = max((_DTYPE2RTOL.get(name, _FLOAT8_RTOL) for name in real), default=0)
    return max(rtol, _TF32_RTOL) if "float32" in real and not subject.settings.on_host else rtol


def _expected(
    subject: Subject, wide: Result, narrow: Result | None, rtol: float, scale: float
) -> Same:
    settings, example = subject.settings, subject.results[wide.name]
    if example.values.dtype.kind not in "fc":
        return Same(wide, Tolerance(settings.rtol or 0, settings.atol or 0))
    rtol = rtol if settings.rtol is None else settings.rtol
    least, largest = value_range(example.dtype if narrow is None else narrow.dtype)
    largest = min(largest, value_range(example.dtype)[1])
    values = np.asarray(wide.values * 1.0)
    # Near the end of the dtype's range, another order of the same steps may overflow.
    is_judged = abs(values) < largest**_RANGE_POWER
    moves = np.zeros(wide.shape)
    if narrow is not None and narrow.shape == wide.shape:
        # Where the reference itself overflows in the op's dtype, the op may too.
        is_judged &= np.isfinite(narrow.values)
        with np.errstate(all="ignore"):
            moves = np.nan_to_num(abs(narrow.values - values), posinf=0)
    size = max(typical(values), scale * typical(example.values))
    atol = rtol * (_TYPICAL_FACTOR * size + least) if settings.atol is None else settings.atol
    wanted = holding(wide, np.where(is_judged, values, np.nan))
    leeway = None if settings.has_tolerances else np.asarray(_MOVE_FACTOR * _spread(moves))
    return Same(wanted, Tolerance(rtol, atol), leeway=leeway)


def _spread(moves: NDArray[Any]) -> NDArray[Any]:
    """A value may be exact by chance, so each gets at least what most of its row moves by."""
    if not (moves.ndim and moves.size):
        return moves
    return np.asarray(np.fmax(moves, np.quantile(moves, 0.75, axis=-1, keepdims=True)))
