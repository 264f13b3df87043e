"""The lines of pytest's terminal summary: skipped tests, trials, inaccurate claims and leaks."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, get_args

from ..hardware.specs.sizes import GIB, format_size
from .escaping import clipped, counted, one_line, visible, without_figures
from .record import TestRecord, TrialRecord, Verdict

_MAX_LINES = 5
_MAX_REASON = 400


class Context(NamedTuple):
    """What the summary needs to know beyond the tests' records.

    - `computed`: the ids of tests whose claim is computed, so that no fixed size could replace it.
    - `short_of_host`: those skipped for lack of host memory, which a larger GPU would not help.
    - `out_of_memory`: those skipped after they ran out of memory, whose need is unknown.
    - `rules_advice`: gives the line that names `gpulimits rules`, if that would help these ids.
    """

    computed: Collection[str]
    short_of_host: Collection[str]
    out_of_memory: Collection[str]
    rules_advice: Callable[[Collection[str]], str | None]


def digest(tests: Sequence[TestRecord], context: Context) -> Iterator[str]:
    """Yield the summary's lines for these tests."""
    yield from _skip_lines(tests, context)
    yield from _trial_lines(tests)
    yield from _finding_lines(tests)
    computed = context.computed
    over, under, leaks = [], [], []
    for test in sorted(tests, key=lambda test: -(test.peak or 0)):
        peak, need = test.peak or 0, test.need
        # A check reserves memory for itself, and takes as much as the card or the claim allows.
        is_fixed = test.id not in computed and not test.trials
        if peak > need if need else peak >= GIB and is_fixed:
            over.append(test)
        elif is_fixed and _claims_too_much(test):
            under.append(test)
        if test.left:
            leaks.append(f"{test.id}: {format_size(test.left)}")
    yield from _section("went over the claim:", list(map(_claim_advice, over)))
    yield from _section("claimed more than twice what was used:", list(map(_claim_advice, under)))
    unmarked = {test.id for test in over + under if test.need_from != "marker"}
    if unmarked and (advice := context.rules_advice(unmarked)):
        yield advice
    yield from _section("left memory allocated:", leaks)


def _claims_too_much(test: TestRecord) -> bool:
    """Return whether a test passed with under half its claim, and a smaller one can be advised."""
    peak, need = test.peak or 0, test.need or 0
    return test.outcome == "passed" and 0 < 2 * peak < need and _suggested_claim(peak) < need


def _claim_advice(test: TestRecord) -> str:
    """Return a line with a test's claim, its peak use, and the marker that would fit it."""
    peak, need = test.peak or 0, test.need
    claim = f"claims {format_size(need, round_up=True)}" if need else "claims nothing"
    return (
        f"{test.id} {claim} and used {format_size(peak, round_up=True)}: {_suggested_marker(peak)}"
    )


def _skip_lines(tests: Sequence[TestRecord], context: Context) -> Iterator[str]:
    """Yield a count for each reason to skip, with the VRAM that would have run the tests."""
    ran_out = sum(test.skip == "too small" and test.id in context.out_of_memory for test in tests)
    if ran_out:
        yield f"{ran_out} skipped after running out of memory; how much would do is not known"
    tests = [test for test in tests if test.id not in context.out_of_memory]
    for kind, why in {"no GPU": "for lack of a GPU", "too small": "as too large"}.items():
        if skipped := [test for test in tests if test.skip == kind]:
            needs = [t.need for t in skipped if t.need and t.id not in context.short_of_host]
            line = f"{len(skipped)} skipped {why}"
            if needs:
                several = "them all" if len(needs) == len(skipped) else "the largest"
                them = "it" if len(skipped) == 1 else several
                size = format_size(max(needs), round_up=True)
                line += f"; {size} of usable VRAM would run {them}"
            yield line
    if busy := sum(test.skip == "busy" for test in tests):
        yield f"{busy} skipped as other programs held the memory; see --gpu-wait"
    reasons = Counter(test.reason for test in tests if test.skip == "rule")
    yield from _truncated([f"{count} skipped: {reason}" for reason, count in reasons.most_common()])


def _trial_lines(tests: Sequence[TestRecord]) -> Iterator[str]:
    """Yield a count of gpu_check's trials by verdict, and why some were refused or not checked."""
    trials = [(test, trial) for test in tests for trial in test.trials]
    if trials:
        counts = Counter(trial.verdict for _, trial in trials)
        parts = [f"{counts[each]} {each}" for each in get_args(Verdict) if counts[each]]
        yield f"gpu_check's trials: {', '.join(parts)}"
    refused = [
        (f"refused by {_op_label(test, trial)}", trial)
        for test, trial in trials
        if trial.verdict == "refused"
    ]
    unchecked = [("not checked", trial) for _, trial in trials if trial.verdict == "not checked"]
    for labelled in (refused, unchecked):
        yield from (f"  {line}" for line in _truncated(_reason_lines(labelled)))


def _finding_lines(tests: Sequence[TestRecord]) -> Iterator[str]:
    """Yield a count of the known findings that occurred, and name those that no longer do."""
    findings = [(test.id, each) for test in tests for each in test.findings]
    if known := {(each.scope, each.id) for _, each in findings if each.known}:
        yield f"{counted(len(known), 'known finding')} occurred; --runxfail gives the details"
    # With several kinds of card in one run, a finding may occur on just one.
    occurring = {(test, name) for test, each in findings for name in (each.id, *each.other_ids)}
    gone = [(test.id, name) for test in tests for name in test.gone]
    yield from _section(
        "known findings that no longer occur here, which `gpulimits rules --accept` can remove:",
        [visible(f"{test}: {name}") for test, name in gone if (test, name) not in occurring],
    )


def _op_label(test: TestRecord, trial: TrialRecord) -> str:
    """Return the op's name, or its test's function if the op has no name of its own."""
    if trial.op and "<lambda>" not in trial.op:
        return trial.op
    return test.id.partition("[")[0]


def _reason_lines(labelled: Sequence[tuple[str, TrialRecord]]) -> list[str]:
    """Return a line for each label and kind of reason, the commonest first.

    Reasons of one kind differ only in their figures.
    """
    kind2reasons: dict[tuple[str, str], list[str]] = {}
    for label, trial in labelled:
        reason = trial.reason or trial.what
        kind2reasons.setdefault((label, without_figures(reason)), []).append(reason)
    lines = []
    for (label, _), reasons in sorted(kind2reasons.items(), key=lambda each: -len(each[1])):
        varies = ", as in" if len(set(reasons)) > 1 else ""
        reason = clipped(one_line(reasons[0]), _MAX_REASON)
        lines.append(visible(f"{len(reasons)} {label}{varies}: {reason}"))
    return lines


def _section(title: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield title
        yield from (f"  {line}" for line in _truncated(list(dict.fromkeys(lines))))


def _truncated(lines: list[str]) -> list[str]:
    if len(lines) <= _MAX_LINES:
        return lines
    return [*lines[:_MAX_LINES], f"and {len(lines) - _MAX_LINES} more, which --gpu-report lists"]


def _suggested_claim(peak: int) -> int:
    """Return `peak` plus a tenth for the allocators' rounding, in whole MiB or GiB."""
    unit = GIB if peak >= 4 * GIB else 2**20
    return math.ceil(peak * 1.1 / unit) * unit


def _suggested_marker(peak: int) -> str:
    nbytes = _suggested_claim(peak)
    size = f"{nbytes // 2**20} MiB" if nbytes % GIB else f"{nbytes // GIB} GiB"
    return f'@pytest.mark.vram("{size}")'
