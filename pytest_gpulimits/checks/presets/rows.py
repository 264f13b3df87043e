"""`gpu_check.rows`: grow the first axis of an op that treats its rows independently."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ...exceptions import InputError, advise, caller, is_explained
from ..call.axis_sets import AxisSet
from ..engine import Engine
from ..learning.baseline import study
from ..learning.growth import Growth
from ..learning.subject import CheckSettings, Subject
from ..oracles.closeness import differs
from ..oracles.oracle import Oracle
from ..oracles.repeat import Relation
from ..oracles.results import Result
from ..probes import bounds
from ..probes.axes.ladder import Ladder
from ..run.layouts import Dense
from ..run.variation import Variation
from ..steps import Steps
from ..trials import FAILED

__tracebackhide__ = is_explained

_LOOSEN = "If that is only rounding, loosen rtol or atol"
_SAME_RESULT = (
    "the op gives different rows nearly the same result, so a read of the wrong row would pass; "
    "give values= that it tells apart, or tighter tolerances"
)


def run(engine: Engine, settings: CheckSettings) -> None:
    subject = engine.drive("example", study(engine.runner.example, settings))
    if subject is None:
        return
    # A read outside an array finds poison on hollow memory, which would take the blame.
    engine.drive("bounds", bounds.with_poison(subject), failures_only=True)
    if not any(each.verdict == FAILED for each in engine.trials):
        engine.drive("rows", _probe(subject))


def _probe(subject: Subject) -> Steps[None]:
    """Raise InputError unless the op is row-wise."""
    arguments, results = subject.example.arguments, subject.results
    count = arguments[0].shape[0]
    _require_rows(results.values(), count)
    if any(each.nans.any() for each in results.values()):
        raise InputError(
            "the op gives NaN even on a few rows, so wrong values cannot be detected; "
            "fix that, or give it inputs that it is defined for, with values="
        )
    if subject.varying or subject.random:
        raise InputError(f"the op is random: two runs on the same rows differ. {_LOOSEN}")
    for part in (slice(count // 2), slice(count // 2, None)):
        if not (yield from _is_independent(subject, part)):
            return
    axes = AxisSet(tuple((number, 0) for number in range(len(arguments))), count, named=True)
    what = axes.describe(arguments)
    if not _tells_rows_apart(subject):
        advise(f"gpu_check.rows: {_SAME_RESULT}", *caller())
        yield Variation("telling the rows apart", obstacle=_SAME_RESULT)
    relations = {
        name: Relation(result, 1, subject.tolerances[name], {0: count})
        for name, result in results.items()
    }
    growth = Growth(
        axes,
        what,
        subject.base.layouts,
        dict(enumerate(arguments)),
        period=count,
        lengths=(count, 2 * count),
        step=1,
        reference=results,
        relations=relations,
        is_row_wise=True,
    )
    yield from Ladder(subject, growth).climb()


def _require_rows(results: Iterable[Result], rows: int) -> None:
    for result in results:
        if result.shape[:1] != (rows,):
            raise InputError(
                f"the op is not row-wise: given {rows:,} rows, it returned shape {result.shape}; "
                "each output must have the same rows along its first axis"
            )


def _is_independent(subject: Subject, part: slice) -> Steps[bool]:
    """Raise InputError unless that part of the batch alone gives the same rows. False on a bug."""
    arguments = subject.example.arguments
    layouts = {n: Dense(replace(e, values=e.values[part])) for n, e in enumerate(arguments)}
    rows = layouts[0].shape[0]
    what = f"{rows} rows from row {part.start or 0} on"
    seen = yield subject.vary(what, layouts, oracle=Oracle(), reported=False, keeps_values=True)
    if seen.has_failed:
        return False
    if not seen.outcome.is_ok:
        raise InputError(f"the op is not row-wise: on fewer rows it gives {seen.outcome.text}")
    _require_rows(seen.outcome.results.values(), rows)
    for name, result in seen.outcome.results.items():
        wanted = subject.results[name].values[part]
        if result.shape != wanted.shape:
            raise InputError(
                f"the op is not row-wise: its rows have shape {wanted.shape[1:]} or "
                f"{result.shape[1:]}, depending on how many there are"
            )
        if differs(result.values, wanted, subject.tolerances[name]).any():
            raise InputError(
                "the op is not row-wise: a row's result changes with the other rows along the "
                f"first axis, or with its place among them. {_LOOSEN}"
            )
    return True


def _tells_rows_apart(subject: Subject) -> bool:
    """Whether most rows' results differ from the next row's, so that a mix-up would show."""
    swapped = [
        differs(np.roll(each.values, 1, axis=0), each.values, subject.tolerances[name])
        for name, each in subject.results.items()
    ]
    return bool(
        np.hstack([each.reshape(len(each), -1) for each in swapped]).any(axis=1).mean() > 0.5
    )
