"""Call the op as training and inference do: with fewer gradients, in other dtypes, from a graph."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from ...frameworks.toolkits.numpy import Context
from ..learning import reference, resized
from ..learning.rounding import beyond_rounding
from ..learning.subject import Subject
from ..oracles.closeness import Tolerance, default_rtol, epsilon, is_telling, typical, value_range
from ..oracles.derived import holding
from ..oracles.difference import GROSS
from ..oracles.oracle import Oracle
from ..oracles.same import Same
from ..run.memory.kinds import RealMemory
from ..run.outcome import Status
from ..run.variation import Variation
from ..steps import Steps

_MOST_FROZEN = 8
# In less precision, this share of the values may be wrong, as where an input crosses a kink.
_WRONG_SHARE = 0.2
_GRAPH_NOTE = "a replay repeats only the work that the op gave to the current stream"


def probe(subject: Subject) -> Steps[None]:
    frozen, dtype2call = _with_fewer_gradients(subject), _in_other_dtypes(subject)
    yield from subject.announce([*frozen, *dtype2call.values()])
    for call in frozen:
        seen = yield call
        if seen.has_failed or seen.outcome.fatal:  # The others would most likely have its cause.
            break
    yield from _autocast(subject)
    yield from _other_dtypes(subject, dtype2call)
    yield from _from_a_graph(subject)


def _with_fewer_gradients(subject: Subject) -> list[Variation]:
    names = [each.name for each in subject.example.arguments if each.needs_gradient]
    if not names:
        return []
    calls = [
        _frozen(subject, "with no argument that needs a gradient", names),
        _frozen(subject, "under no_grad", names).in_mode(
            frozen=(), context=Context(), upstream=None
        ),
    ]
    if len(names) > 1:
        calls += [_frozen(subject, f"with {each} frozen", [each]) for each in names[:_MOST_FROZEN]]
    return calls


def _frozen(subject: Subject, what: str, names: Collection[str]) -> Variation:
    """With fewer gradients an op may take another method, and leave out what only they use."""
    oracle, left_out = subject.base.oracle, {f"{name}.grad" for name in names}
    wanted = subject.outcome.differentiable
    required = [n for n, e in subject.results.items() if n in wanted or e.origin == "gradient"]
    oracle = replace(
        oracle,
        name2expected={
            n: e for n, e in oracle.name2expected.items() if n in required or not wanted
        },
        required=[name for name in required if name not in left_out],
        nan_free=set(oracle.nan_free).intersection(required or oracle.nan_free),
        may_flip_signs=True,
    )
    return subject.vary(what, oracle=oracle).in_mode(frozen=tuple(names))


def _roughly(subject: Subject, dtype: str) -> Oracle:
    """Return an oracle for the example's floats, when the op computes in that dtype."""
    expected, (least, largest) = {}, value_range(dtype)
    for name in subject.base.oracle.name2expected:
        result, (rtol, atol) = subject.results[name], subject.tolerances[name]
        if result.values.dtype.kind in "fc" and is_telling(result.values, atol):
            coarse = max(rtol, default_rtol([dtype]))
            tolerance = Tolerance(coarse, max(atol, least, coarse * typical(result.values)))
            in_range = np.where(abs(result.values) < largest / 4, result.values, np.nan)
            expected[name] = Same(holding(result, in_range), tolerance, GROSS, share=_WRONG_SHARE)
    return replace(
        subject.base.oracle, name2expected=expected, may_flip_signs=True, has_other_data=True
    )


def _float_dtypes(subject: Subject) -> list[str]:
    return [each.dtype for each in subject.example.arguments if each.kind == "f"]


def _autocast(subject: Subject) -> Steps[None]:
    dtypes = _float_dtypes(subject)
    if not (dtypes and subject.example.toolkit.has_contexts):
        return
    dtype = "float16" if "float16" in dtypes else "bfloat16"
    call = subject.vary(f"under autocast to {dtype}", oracle=_roughly(subject, dtype))
    call = call.in_mode(context=Context(dtype))
    seen = yield from beyond_rounding(call, last_bit=epsilon(dtype))
    yield replace(seen.variation, valid_because=call.valid_because, reported=True)


def _in_other_dtypes(subject: Subject) -> dict[str, Variation]:
    """Change the dtype of the first float, in all arguments that have it."""
    choices, dtype2call = subject.example.toolkit.float_dtypes, {}
    own = next(iter(_float_dtypes(subject)), None)
    for dtype in (each for each in choices if each != own and own in choices):
        cast = {n: e.cast(dtype) for n, e in enumerate(subject.example.arguments) if e.dtype == own}
        call = resized.unjudged(subject, f"with {dtype} in the place of {own}").holding("", cast)
        dtype2call[dtype] = replace(call, oracle=_roughly(subject, dtype)).in_mode(previewed=True)
    return dtype2call


def _other_dtypes(subject: Subject, dtype2call: Mapping[str, Variation]) -> Steps[None]:
    """A kernel for one dtype may take any pointer, so a failure needs another dtype that passes."""
    seen_all, takes_another = [], False
    for dtype, call in dtype2call.items():
        seen = yield call.as_experiment()
        takes_another |= seen.is_clean and bool(
            seen.evidence.comparison.compared or subject.settings.is_dry
        )
        # A kernel may compute in a fixed precision, so a wider dtype need be no more exact.
        is_narrower = default_rtol([dtype]) > default_rtol(_float_dtypes(subject)[:1])
        seen = yield from beyond_rounding(call, None if is_narrower else subject.base)
        if seen.is_clean and is_narrower and not subject.settings.has_tolerances:
            judged = yield from reference.judged(subject, call)
            seen = (yield judged.as_experiment()) if judged else seen
        seen_all.append(seen)
        if seen.outcome.fatal:
            break
    for seen in seen_all:
        if takes_another:
            yield replace(seen.variation, valid_because="the op takes another dtype", reported=True)
        elif seen.outcome.status is Status.REFUSED:
            yield replace(seen.variation, reported=True)


def _from_a_graph(subject: Subject) -> Steps[None]:
    """An op that waits for the GPU cannot be captured, so only a wrong replay is a failure."""
    has_streams = all(each.has_streams for each in subject.example.toolkits)
    if not has_streams or subject.settings.is_dry or subject.random:
        return
    call = subject.vary("replayed from a graph", memory=RealMemory(), notes=(_GRAPH_NOTE,))
    # Kernels are loaded and workspaces made before the capture. `stream` reports this call.
    if not (yield call.in_mode(stream="idle").as_experiment()).is_clean:
        return
    call = call.in_mode(stream="graph")
    seen = yield call.as_experiment()
    if not seen.outcome.is_ok:
        call = replace(call, valid_because=None, doubt="the op may not be meant for capture")
    yield call
