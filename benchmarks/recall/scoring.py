"""Score each case from its runs on the two wheels, and give the table and the recall."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from pytest_gpulimits.report.record import RunRecord

from .case import Case

Status = Literal["failed", "passed", "skipped", "error", "timed out"]
Score = Literal[
    "caught",
    "caught, beside another bug",
    "missed",
    "fails on the fixed wheel too",
    "no verdict",
    "not confirmed",
]


class WheelResult(NamedTuple):
    """How a check, or a case's `confirm`, ended on one wheel. "failed" means that it saw a bug."""

    status: Status
    seconds: float
    findings: frozenset[str] = frozenset()  # Their ids.


class Pair(NamedTuple):
    buggy: WheelResult
    fixed: WheelResult

    @property
    def separates(self) -> bool:
        """Whether a bug was seen on the buggy wheel, and none on the fixed one."""
        return (self.buggy.status, self.fixed.status) == ("failed", "passed")

    def __str__(self) -> str:
        return "; ".join(f"{each.status}, {each.seconds:.0f} s" for each in self)


class CaseResult(NamedTuple):
    case: Case
    checks: Pair
    confirmations: Pair | None = None


def status_of(record: RunRecord) -> Status:
    """Only a failed trial is a finding. A test also fails if, say, its library does not import."""
    if len(record.tests) != 1:
        return "error"
    test = record.tests[0]
    if any(trial.verdict == "failed" for trial in test.trials):
        return "failed"
    if test.outcome in ("passed", "skipped"):
        return "passed" if test.outcome == "passed" else "skipped"
    return "error"


def score(result: CaseResult) -> Score:
    buggy, fixed = (each.status for each in result.checks)
    if result.checks.separates:
        return "caught"
    if buggy == fixed == "failed":
        is_mended = result.checks.buggy.findings - result.checks.fixed.findings
        return "caught, beside another bug" if is_mended else "fails on the fixed wheel too"
    if result.confirmations and not result.confirmations.separates:
        return "not confirmed"
    return "missed" if buggy in ("passed", "skipped") else "no verdict"


def table(results: Sequence[CaseResult]) -> str:
    lines = [
        "| Case | Probe | Score | The check: buggy; fixed | Without the plugin: buggy; fixed |",
        "|---|---|---|---|---|",
    ]
    for result in results:
        case = result.case
        probe = f"{case.probe}, with a reference" if case.needs_reference else case.probe
        cells = case.name, probe, score(result), result.checks, result.confirmations or ""
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


def recall(results: Sequence[CaseResult]) -> str:
    """Return a line for each group. Every case counts, whatever kept it from being caught."""
    lines = []
    for group in dict.fromkeys(result.case.group for result in results):
        scores = [score(result) for result in results if result.case.group == group]
        caught = scores.count("caught") + scores.count("caught, beside another bug")
        lines.append(f"Recall of {group}: {caught} of {len(scores)} ({caught / len(scores):.0%})")
    return "\n".join(lines)
