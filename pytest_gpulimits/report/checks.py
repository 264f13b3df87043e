"""Sum up each call of gpu_check over all machines, to show how far its op has been taken."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from enum import Enum
from typing import get_args

from .escaping import one_line, without_figures
from .matrix import Matrix, Row, Source
from .record import TrialRecord, Verdict

LIMIT = 2**31
# The probes that grow an array. The others reach far with a small one, as by a large stride.
SIZE_PROBES = "axes", "rows"

# If machines differ on a trial, the verdict that is listed last here counts.
_VERDICTS = "not checked", "refused", "passed", "failed"

_Attempt = tuple[Source, list[TrialRecord]]  # One machine's trials of one check.


class Reach(Enum):
    """Whether an op has passed on more than 2^31 elements. The report lists them in this order."""

    FAILED = "failed"  # At some size, on some machine.
    NOT_RUN = "not run"  # Its test never got as far as a trial.
    NO = "no"
    NOT_TRIED = "not tried"  # No probe that grows an array was asked for.
    EVALUATED = "evaluated"  # It passed there, but its launches were not made.
    EMULATED = "emulated"  # It passed there, but not on real hardware.
    YES = "yes"


# Where a large size can pass, with the strongest evidence first.
_REACH2PLACE = {
    Reach.YES: "on real hardware",
    Reach.EMULATED: "on the emulator",
    Reach.EVALUATED: "by evaluation",
}


@dataclass(frozen=True)
class CheckedOp:
    """One call of gpu_check, or a test that asks for the fixture and has no trial.

    - `row`: its test's row of the matrix.
    - `check`: its number among the test's checks.
    - `name`: the op's name, with that number if the test has several. It may be empty.
    - `trials`: each trial once: those from real hardware if there are any, and every failure.
    - `summary`: how far the op has been taken, in words.
    """

    row: Row
    check: int
    name: str
    trials: list[TrialRecord]
    reach: Reach
    summary: str

    @property
    def past_limit(self) -> bool:
        return self.reach is Reach.YES

    @property
    def verdict2count(self) -> dict[str, int]:
        counts = Counter(trial.verdict for trial in self.trials)
        return {verdict: counts[verdict] for verdict in get_args(Verdict)}

    @property
    def reasons(self) -> list[str]:
        """Why trials have not passed, failures first and then sizes.

        Of reasons that differ only in their figures, the last stands for all: it has the largest.
        """
        trials = [trial for trial in self.trials if trial.verdict != "passed"]
        trials.sort(key=lambda trial: (trial.verdict != "failed", trial.probe not in SIZE_PROBES))
        return list({without_figures(reason): reason for reason in map(_reason, trials)}.values())


def checked_ops(matrix: Matrix) -> list[CheckedOp]:
    """Return every check. Those that failed come first, and then those that fell short."""
    ops = [op for row in matrix.rows for op in _ops_of(matrix, row)]
    order = list(Reach)
    return sorted(ops, key=lambda op: (not op.verdict2count["failed"], order.index(op.reach)))


def _ops_of(matrix: Matrix, row: Row) -> list[CheckedOp]:
    if not any(test.trials or test.uses_gpu_check for _, test in row.results):
        return []
    check2attempts: dict[int, list[_Attempt]] = defaultdict(list)
    for source, test in row.results:
        for check in {trial.check for trial in test.trials}:
            check2attempts[check].append((source, [t for t in test.trials if t.check == check]))
    if not check2attempts:
        return [CheckedOp(row, 0, "", [], Reach.NOT_RUN, matrix.why(row) or "it made no trial")]
    return [
        _sum_up(row, check, attempts, is_alone=len(check2attempts) == 1)
        for check, attempts in sorted(check2attempts.items())
    ]


def _sum_up(row: Row, check: int, attempts: list[_Attempt], *, is_alone: bool) -> CheckedOp:
    name = next((trials[0].op for _, trials in attempts if trials[0].op), "")
    if not is_alone:
        name = f"{name} (check {check + 1})".lstrip()
        # Version 2 names no op and calls every check the first, so its trials may be another's.
        attempts = [each for each in attempts if each[1][0].op] or attempts
    return CheckedOp(row, check, name, _merged_trials(attempts), *_reach(attempts))


def _merged_trials(attempts: list[_Attempt]) -> list[TrialRecord]:
    has_real = any(source.real for source, _ in attempts)
    key2trial: dict[tuple[str, str, int], TrialRecord] = {}
    for source, trials in attempts:
        seen = Counter[tuple[str, str]]()  # Two trials may have one name.
        for trial in trials:
            seen[trial.probe, trial.what] += 1
            if source.real or not has_real or trial.verdict == "failed":
                key = trial.probe, trial.what, seen[trial.probe, trial.what]
                rivals = key2trial.get(key, trial), trial
                key2trial[key] = max(rivals, key=lambda each: _VERDICTS.index(each.verdict))
    return list(key2trial.values())


def _reach(attempts: list[_Attempt]) -> tuple[Reach, str]:
    """Return whether the op has passed beyond the limit, and its largest sizes in words."""
    sized = [(source, t) for source, trials in attempts for t in trials if t.probe in SIZE_PROBES]
    if not sized:
        return Reach.NOT_TRIED, "no size was tried"
    reach2largest = dict.fromkeys(_REACH2PLACE, 0)
    for source, trial in sized:
        if trial.verdict == "passed":
            earned = _reach_if_large(source, trial)
            reach2largest[earned] = max(reach2largest[earned], trial.elements or 0)
    if any(trial.verdict == "failed" for _, trial in sized):
        reach = Reach.FAILED
    else:
        reach = next((each for each, size in reach2largest.items() if size > LIMIT), Reach.NO)
    return reach, _largest_in_words(reach2largest)


def _reach_if_large(source: Source, trial: TrialRecord) -> Reach:
    if trial.evaluated or source.hardware.dry_run:
        return Reach.EVALUATED
    return Reach.YES if source.real else Reach.EMULATED


def _largest_in_words(reach2largest: dict[Reach, int]) -> str:
    """Give the largest size that passed on real hardware, and any larger one from elsewhere."""
    parts, shown = [], 0
    for reach, size in reach2largest.items():
        if size > shown:
            parts.append(f"{size:,} elements {_REACH2PLACE[reach]}")
            shown = size
    return f"passed up to {', and '.join(parts)}" if parts else "no size has passed"


def _reason(trial: TrialRecord) -> str:
    if trial.verdict == "failed":
        text = ": ".join(filter(None, [trial.what, trial.reason]))
    else:
        text = trial.reason or trial.what
    return one_line(f"{trial.probe} {trial.verdict}: {text}")
