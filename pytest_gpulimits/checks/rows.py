"""`gpu_check.rows`: grow the first axis of an op that treats its rows independently."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..exceptions import InputError, SizeRefusedError, advise, caller, explains_fault, is_explained
from ..launch import current
from ..launch.device import Device
from .call.axis_sets import AxisSet
from .call.example import Example
from .call.samples import Input
from .findings import message as verdicts
from .learning.baseline import Baseline, ExampleFails
from .learning.growth import Growth
from .learning.subject import Check
from .oracles import comparison
from .oracles.closeness import differs
from .oracles.repeat import Relation
from .oracles.results import Result
from .probes.axes.ladder import Ladder, Terms
from .probes.bounds import between_guard_zones
from .run.in_process import Run, Runner
from .run.journal import Journal
from .run.layouts import Dense
from .trials import FAILED, NOT_CHECKED, REFUSED, Trial

__tracebackhide__ = is_explained

# The rows in the small batch: the first of these that fits in `_BATCH_BYTES`. With an odd count, an
# offset that has wrapped by a power of 2 cannot land on a copy of the right row.
_BATCH_ROWS = 61, 13, 5, 3
_BATCH_BYTES = 2**22
_LARGEST_ROW_BYTES = 2**28

_LOOSEN = "If that is only rounding, loosen rtol or atol"


def check_rows(
    device: Device,
    op: Callable[..., Any],
    inputs: Sequence[Input],
    rtol: float | None,
    atol: float | None,
) -> None:
    """See `Checks.rows`."""
    widest = max(math.prod(each.row_shape) * each.framework.itemsize(each.dtype) for each in inputs)
    if widest > _LARGEST_ROW_BYTES:
        raise InputError(
            f"a row takes {widest:,} bytes; give a row_shape that takes 256 MiB or less"
        )
    count = next((n for n in _BATCH_ROWS if n * widest <= _BATCH_BYTES), _BATCH_ROWS[-1])
    rng = np.random.default_rng(0)
    example = Example(op, [each.draw(rng, count) for each in inputs], on_host=device.emulated)
    runner = Runner(device, example, Journal.open(repr([each.row_shape for each in inputs])))
    bad_launch = False
    try:
        check = Check(runner, Baseline(runner, rtol, atol))
        # A read outside an array finds poison on hollow memory, which would take the blame.
        if (bounds := between_guard_zones(check)).verdict == FAILED:
            trials = [bounds]
        else:
            ladder = Ladder(check, _growth(check, count), Terms("rows", math.inf, True, rows=True))
            trials, bad_launch = list(ladder.climb()), ladder.progress.bad_launch
    except ExampleFails as error:
        trials = [verdicts.of_example(runner, error.args[0])]
    current.check_log().trials.extend(trials)
    if problem := _error(trials, bad_launch):
        raise explains_fault(problem) if runner.lost else problem


def _error(trials: Sequence[Trial], bad_launch: bool) -> Exception | None:
    """Return the error for the first trial that has not passed."""
    for trial in trials:
        if trial.verdict == FAILED:
            return (SizeRefusedError if bad_launch else AssertionError)(verdicts.describe(trial))
        if trial.verdict == REFUSED:
            return SizeRefusedError(f"the op itself refuses {trial.what}:\n  {trial.reason}")
        if trial.verdict == NOT_CHECKED:
            return verdicts.cannot_check(f"{trial.what} was not checked: {trial.reason}")
    return None


def _growth(check: Check, count: int) -> Growth:
    """Return the growth of the first axis, or raise InputError unless the op is row-wise."""
    arguments, baseline = check.example.arguments, check.baseline
    _require_rows(list(baseline.results.values()), count)
    if any((each.values != each.values).any() for each in baseline.results.values()):
        raise InputError(
            "the op gives NaN even on a few rows, so wrong values cannot be detected; "
            "fix that, or give it inputs that it is defined for, with values="
        )
    if baseline.unstable:
        raise InputError(f"the op is random: two runs on the same rows differ. {_LOOSEN}")
    for part in (slice(count // 2), slice(count // 2, None)):
        _require_independence(check, part)
    if not _tells_rows_apart(baseline):
        advise(
            "gpu_check.rows: the op gives different rows nearly the same result, so a read of "
            "the wrong row would pass; give values= that it tells apart, or tighter tolerances",
            *caller(),
        )
    axes = AxisSet(tuple((number, 0) for number in range(len(arguments))), count, named=True)
    relations = {
        name: Relation(result, 1, baseline.tolerances[name], {0: count})
        for name, result in baseline.results.items()
    }
    blocks, what = dict(enumerate(arguments)), axes.describe(arguments)
    lengths = count, 2 * count
    return Growth(
        axes, what, blocks, count, lengths, 1, baseline.results, relations, is_row_wise=True
    )


def _require_rows(results: Sequence[Result], rows: int) -> None:
    for result in results:
        if result.shape[:1] != (rows,):
            raise InputError(
                f"the op is not row-wise: given {rows:,} rows, it returned shape {result.shape}; "
                "each output must have the same rows along its first axis"
            )


def _require_independence(check: Check, part: slice) -> None:
    """Raise InputError unless that part of the batch alone gives the same rows."""
    arguments, baseline = check.example.arguments, check.baseline
    layouts = {
        n: Dense(replace(each, values=each.values[part])) for n, each in enumerate(arguments)
    }
    outcome = check.runner.run(Run(f"rows {part}", layouts, resume=False))
    if outcome.failure:
        raise ExampleFails(outcome)
    if outcome.problem:
        raise InputError(f"the op is not row-wise: on fewer rows it gives {outcome.problem}")
    _require_rows(list(outcome.results.values()), layouts[0].shape[0])
    for name, result in outcome.results.items():
        wanted = baseline.results[name].values[part]
        if result.shape != wanted.shape:
            raise InputError(
                f"the op is not row-wise: its rows have shape {wanted.shape[1:]} or "
                f"{result.shape[1:]}, depending on how many there are"
            )
        if comparison.against(result, wanted, baseline.tolerances[name]):
            raise InputError(
                "the op is not row-wise: a row's result changes with the other rows along the "
                f"first axis, or with its place among them. {_LOOSEN}"
            )


def _tells_rows_apart(baseline: Baseline) -> bool:
    """Whether most rows' results differ from the next row's, so that a mix-up would show."""
    swapped = [
        differs(np.roll(each.values, 1, axis=0), each.values, *baseline.tolerances[name])
        for name, each in baseline.results.items()
    ]
    return bool(
        np.hstack([each.reshape(len(each), -1) for each in swapped]).any(axis=1).mean() > 0.5
    )
