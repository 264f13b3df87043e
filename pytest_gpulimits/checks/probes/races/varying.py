"""Report a call whose results vary from run to run, with the Triton programs that may be why."""

from dataclasses import replace

from ...learning.subject import Subject
from ...run.variation import Variation
from ...steps import Observation, Steps

_NOTE = (
    "the expected values are those of the same call just before, with the same random seeds: "
    "look for a race, for memory that is read before it is written, or for state between calls"
)


def explained(subject: Subject, call: Variation) -> Steps[Observation]:
    """Yield a repeat of an earlier call. If it differs, first evaluate its Triton launches.

    The example's launches are the quickest to evaluate, so those of a larger call come second.
    """
    seen = yield call.as_experiment()
    suspects: tuple[str, ...] = ()
    if seen.evidence.comparison.differences and seen.outcome.triton.variants:
        for each in subject.base, call:
            looked = each.in_mode(inspected=True, previewed=True, repeat=0).as_experiment()
            if suspects := (yield looked).outcome.inspection.suspects:
                break
    return (yield replace(call, notes=(_NOTE, *suspects)))
