"""Repeat the example along each set of axes that can grow, past 65,535, 2^31 and 2^32."""

from collections.abc import Iterator

from ...learning.growth import NAME_THE_AXES, Growth, growths
from ...learning.subject import Check
from ...trials import NOT_CHECKED, PASSED, REFUSED, Trial
from .ladder import NAMED_SECONDS, Ladder, Progress, Terms

# The longest that one run may be expected to take, along a guessed axis.
_GPU_SECONDS, _EMULATOR_SECONDS = 2, 10


def probe(check: Check) -> Iterator[Trial]:
    emulated, verdicts = check.runner.device.emulated, set[str]()
    for each in growths(check):
        if isinstance(each, Growth):
            seconds = _EMULATOR_SECONDS if emulated else _GPU_SECONDS
            # Real memory is slow to fill on the host.
            fills = emulated and check.runner.compares_values
            hollow_first = fills and all(r.is_local for r in each.relations.values())
            terms = Terms("axes", NAMED_SECONDS if each.axes.named else seconds, hollow_first)
            ladder = Ladder(check, each, terms)
            yield from ladder.climb()
            trials = ladder.progress.trials
            if any(trial.verdict == PASSED for trial in trials):
                yield from _uncompared(check, each, ladder.progress)
            if ladder.progress.fatal:  # Each further fault would cost a new process.
                return
        else:
            trials = [each]
            yield each
        verdicts.update(trial.verdict for trial in trials)
    if verdicts == {REFUSED}:
        reason = f"the op refuses each before any limit; {NAME_THE_AXES}"
        yield Trial("axes", "any axis", NOT_CHECKED, reason)


def _uncompared(check: Check, growth: Growth, progress: Progress) -> Iterator[Trial]:
    """Yield trials for the results that have passed without their values being compared."""
    known = growth.relations.keys() | check.baseline.unstable
    unrelated = [name for name in growth.reference if name not in known]
    out_of_range = [
        name
        for name, relation in growth.relations.items()
        if name not in progress.ignored and not relation.fits_dtype(progress.passed / growth.period)
    ]
    for names, why, cure in (
        (
            unrelated,
            "they neither repeat nor scale with the axis",
            "compare them with a reference, or leave the axis out with axes=",
        ),
        (
            out_of_range,
            "they leave their dtype's range as the axis grows",
            "give an example in a dtype of wider range, such as bfloat16",
        ),
    ):
        if names:
            what = f"the values of {', '.join(names)} along {growth.what}"
            reason = f"{why}, so only faults and unwritten values were looked for; {cure}"
            yield Trial("axes", what, NOT_CHECKED, reason)
