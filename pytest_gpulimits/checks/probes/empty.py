"""Give each set of axes that can grow the length 0."""

from collections.abc import Iterator
from dataclasses import replace

from ..learning.growth import NAME_THE_AXES, Growth, growths
from ..learning.indexing import indexes, used_indices
from ..learning.subject import Check
from ..run.in_process import Run
from ..trials import FAILED, NOT_CHECKED, REFUSED, Trial


def probe(check: Check) -> Iterator[Trial]:
    for growth in growths(check):
        if not isinstance(growth, Growth) or _may_be_indexed(check, growth):
            continue
        run = Run(f"empty {growth.axes.members}", growth.layouts(0), check.guarded)
        outcome = check.runner.run(run)
        unwritten = check.unwritten(run, outcome)
        trial = check.judge("empty", f"{growth.what} at length 0", run, outcome, unwritten)
        if outcome.fatal and "ASSERT" in str(outcome.fault).upper():
            trial = Trial("empty", trial.what, REFUSED, "an assertion on the device fails")
        elif trial.verdict == FAILED and not outcome.bad_launch and not _sets_the_size(growth):
            reason = f"the axis may be tied to another size, as {trial.reason}; {NAME_THE_AXES}"
            trial = Trial("empty", trial.what, NOT_CHECKED, reason)
        yield replace(trial, reason=None) if trial.reason == check.baseline.caveat else trial
        if outcome.fatal and trial.verdict == FAILED:
            return


def _grows(growth: Growth) -> bool:
    """Whether the shape of something that the op returns follows the axes."""
    return any(name.startswith("result") for name in growth.followers)


def _sets_the_size(growth: Growth) -> bool:
    """Whether the op is known to take its size from these axes, so that an empty call is valid."""
    return growth.is_trusted or _grows(growth)


def _may_be_indexed(check: Check, growth: Growth) -> bool:
    """Whether another argument may hold indices or lengths along the axes, which 0 would break."""
    axes, grows = growth.axes, _grows(growth)
    for number, argument in enumerate(check.example.arguments):
        used = None if number in axes.numbers else used_indices(argument)
        if used is None or used[-1] > axes.size:
            continue
        if not grows or used[-1] == axes.size or indexes(check, number, axes.members) is not False:
            return True
    return False
