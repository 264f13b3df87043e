"""Look for accesses outside an array, and for results that are left unwritten.

First each argument, and each array that the op allocates, lies between guard zones of NaN. Then
each ends at an unmapped page, which also shows a read whose value goes unused.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ..call.axis_sets import listed
from ..findings import reproducer
from ..learning.subject import Check
from ..run.allocators import GuardedMemory
from ..run.fenced import FencedMemory
from ..run.in_process import Run
from ..run.layouts import Dense, Surrounded
from ..trials import FAILED, PASSED, Trial

_SANITIZE = "To see the access, run this under compute-sanitizer, with the framework's pool off."


def between_guard_zones(check: Check) -> Trial:
    """Run the example with NaN on both sides of every array."""
    run, (outcome, difference) = Run("bounds"), check.between_zones
    what = "every array between guard zones"
    if not difference:
        return _with_advice(check, check.judge("bounds", what, run, outcome, None))
    if not difference.is_nan and (leftover := check.leftover(difference.name)):
        text = f"{leftover.name} holds what its memory held before: some of it is never written"
        difference, culprits = replace(leftover, text=text), []
    else:
        culprits = _read_outside(check)
    trial = check.judge("bounds", what, run, outcome, difference)
    layouts = [Surrounded(each) if each.size else Dense(each) for each in check.example.arguments]
    poison = reproducer.poisoning(check.runner, outcome, difference)
    assertions = check.assertions(outcome, difference)
    script = reproducer.script(check.runner, layouts, assertions, poison=poison)
    read = [f"the op reads outside {listed(culprits)}"] if culprits else []
    return replace(trial, details=(*read, *trial.details), reproducer=script)


def probe(check: Check) -> Iterator[Trial]:
    if not all(each.framework.is_mutable for each in check.example.toolkits):
        return
    yield (trial := between_guard_zones(check))
    if trial.verdict != PASSED:
        return
    for name in (*_names(check), None):
        what = name or "each array that the op allocates"
        run = Run(f"bounds {what}", memory=partial(FencedMemory, name=name))
        trial, outcome = check.try_unchanged("bounds", f"{what} before an unmapped page", run)
        yield _with_advice(check, trial)
        if outcome.fatal:
            return


def _names(check: Check) -> list[str]:
    return [each.name for each in check.example.arguments if each.size]


def _read_outside(check: Check) -> list[str]:
    """Return the arguments whose guard zones reach the results: NaN there differs from zeros."""
    names = _names(check)

    def results(zeroed: list[str]) -> Run:
        return Run(f"bounds zeros {zeroed}", memory=partial(GuardedMemory, zeroed=zeroed))

    quiet = check.runner.run(results(names)).results
    return [
        name
        for name in names
        if quiet
        and check.baseline.difference(
            check.runner.run(results([other for other in names if other != name])), quiet
        )
    ]


def _with_advice(check: Check, trial: Trial) -> Trial:
    if trial.verdict != FAILED:
        return trial
    layouts = check.runner.layouts(Run("example"))
    return replace(trial, reproducer=reproducer.script(check.runner, layouts, comment=_SANITIZE))
