"""The one function that gives a verdict. It is pure: it runs nothing, and reads no clock.

1. Something is wrong if the run faulted, hung, made a bad launch or raised an error that is a
   mistake, or if its oracle found a difference.
2. That is a failure if the call is valid: by construction, or because its control passes. If not,
   the trial is not checked. This is the only guard against false alarms.
3. Any other error of the op's own is a refusal.
4. A run with nothing wrong has passed only if values were compared, or in a dry run accesses were
   evaluated, and it reached what the trial names.
"""

from dataclasses import dataclass

from .oracles.difference import Difference, Wrong
from .oracles.oracle import Comparison
from .run.outcome import Outcome, Status
from .run.variation import Variation
from .trials import FAILED, NOT_CHECKED, PASSED, REFUSED, one_line

_BUGS = {
    Status.FAULT,
    Status.OVERFLOW,
    Status.RACE,
    Status.BAD_LAUNCH,
    Status.BROKEN,
    Status.DEVICE_ASSERT,
    Status.TIMEOUT,
}
_REFUSALS = Status.REFUSED, Status.NO_BACKWARD
_JUMP_FACTOR = 25  # An error over this many times its control's is not put down to rounding.
_HANG_FACTOR = 10  # A large run hangs if it takes this many times as long as its control.


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that a verdict rests on. `control` is None if there is none, or it was not needed."""

    variation: Variation
    outcome: Outcome
    comparison: Comparison
    control: "Evidence | None" = None

    @property
    def is_clean(self) -> bool:
        """Whether the op returned, and nothing is wrong with its results."""
        return self.outcome.is_ok and not self.comparison.differences

    @property
    def symptom(self) -> str | None:
        """A sentence on what is wrong, if something is."""
        if self.comparison.differences:
            return self.comparison.differences[0].text
        return self.outcome.text if _has_bug(self) else None


@dataclass(frozen=True)
class Verdict:
    """A run's verdict.

    Attributes:
        name: "passed", "failed", "refused" or "not checked".
        reason: What is wrong, the op's own error, or why it was not checked and the cure.
        differences: For a failure, those that count.
        drifting: The results that have moved away from a learnt law slowly, as rounding makes them.
    """

    name: str
    reason: str | None = None
    differences: tuple[Difference, ...] = ()
    drifting: tuple[str, ...] = ()


def judge(evidence: Evidence) -> Verdict:
    """Return the verdict on one run."""
    outcome, variation = evidence.outcome, evidence.variation
    if evidence.symptom is not None:
        return _on_symptom(evidence)
    if outcome.status is Status.DEVICE_ASSERT:
        return Verdict(REFUSED, "an assertion on the device fails")
    if outcome.status in _REFUSALS:
        return Verdict(REFUSED, outcome.text)
    if outcome.status is Status.NO_MEMORY:
        return Verdict(NOT_CHECKED, f"{outcome.text}; give a smaller example, or more memory")
    if not outcome.is_ok:
        return Verdict(NOT_CHECKED, outcome.text)
    if gap := _what_was_not_seen(evidence):
        return Verdict(NOT_CHECKED, gap)
    return Verdict(PASSED, variation.remark)


def has_reached(evidence: Evidence) -> bool:
    """Whether the op's accesses are known to have gone as far as the trial names."""
    outcome, variation = evidence.outcome, evidence.variation
    is_short = outcome.evaluated and outcome.triton.farthest < variation.least_reach
    return variation.goes_far and not (outcome.is_ok and is_short)


def _has_bug(evidence: Evidence) -> bool:
    """An assertion in a kernel is how an op refuses an empty input, or other lengths and values."""
    status, variation = evidence.outcome.status, evidence.variation
    may_refuse = variation.is_empty or variation.oracle.has_other_data
    return status in _BUGS and not (status is Status.DEVICE_ASSERT and may_refuse)


def _on_symptom(evidence: Evidence) -> Verdict:
    """Rule 2: decide whether what is wrong is the op's fault."""
    variation, outcome, control = evidence.variation, evidence.outcome, evidence.control
    control_passes = control is not None and control.is_clean
    if not (variation.valid_because or control_passes):
        symptom = one_line(str(evidence.symptom), 200).removesuffix(".")
        parts = f"{variation.doubt}, as {symptom}", variation.cure
        return Verdict(NOT_CHECKED, "; ".join(filter(None, parts)))
    differences = evidence.comparison.differences
    if counted := tuple(each for each in differences if _is_abrupt(evidence, each)):
        about_first = [each.text for each in counted if each.name == counted[0].name]
        return Verdict(FAILED, "\n".join(about_first), counted)
    if differences:
        reason = (
            f"they drift with the length: {differences[0].text}; compare them with a reference "
            "there, and if that is only rounding, loosen rtol or atol"
        )
        return Verdict(NOT_CHECKED, reason, drifting=tuple(each.name for each in differences))
    if outcome.status is Status.TIMEOUT and variation.is_large and not _is_hang(evidence):
        reason = (
            f"it took too long, and no run of nearly its size was quick ({outcome.text}); "
            "allow more time with --gpu-timeout"
        )
        return Verdict(NOT_CHECKED, reason)
    return Verdict(FAILED, outcome.text)


def _is_abrupt(evidence: Evidence, difference: Difference) -> bool:
    """Whether a difference is the op's, and not that of a law that no longer holds at this size.

    The control shows how well the law held just before.
    """
    if difference.kind is not Wrong.VALUES or not evidence.variation.oracle.is_extrapolated:
        return True
    control = evidence.control
    if control is None or difference.name not in control.comparison.name2error:
        return False
    return difference.error > _JUMP_FACTOR * control.comparison.name2error[difference.name]


def _is_hang(evidence: Evidence) -> bool:
    control = evidence.control
    if control is None or not control.is_clean:
        return False
    return evidence.outcome.seconds > _HANG_FACTOR * control.outcome.seconds


def _what_was_not_seen(evidence: Evidence) -> str | None:
    """Rule 4: say why a run with nothing wrong has not been checked, if it has not."""
    variation, comparison = evidence.variation, evidence.comparison
    if not has_reached(evidence):
        return (
            "no access is known to go that far, as when offsets or sizes in a closure keep the "
            "op small; pass those as arguments"
        )
    if variation.blind_spot:
        return variation.blind_spot
    if comparison.doubts:
        return f"{comparison.doubts[0]}, so only faults and poison were looked for"
    is_inspected = evidence.outcome.evaluated or evidence.outcome.inspection.is_clean
    if not (comparison.compared or is_inspected or variation.is_empty):
        return "no value could be compared, so only faults and poison were looked for"
    return None
