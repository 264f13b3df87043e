"""What one test's record means: whether it ran, and how bad its outcome is."""

from .record import FailureRecord, MissedRecord, MissKind, Outcome, TestRecord

FAILURES = "error", "failed"
PASSES = "passed", "xpassed"

_OUTCOME2RANK = {
    outcome: rank
    for rank, outcome in enumerate(
        ("skipped", "not run", "passed", "xpassed", "xfailed", "error", "failed")
    )
}

_MISS2RESULT: dict[MissKind, tuple[Outcome, str]] = {
    "not reached": ("not run", "not reached, as the run stopped early"),
    "no result": ("not run", "no result, as the run was killed or is still going"),
    "crashed in set-up": ("error", "crashed in set-up"),
    "skipped at collection": ("skipped", "not collected"),
    "error at collection": ("error", "not collected"),
}


def result_of_miss(miss: MissedRecord) -> TestRecord:
    """Return a miss as a result, so that it can be shown in its machine's column."""
    outcome, words = _MISS2RESULT[miss.kind]
    return TestRecord(
        miss.id,
        0,
        outcome,
        reason=f"{words}: {miss.reason}" if miss.reason else words,
        ran=False,
        case=miss.case,
        message=miss.message,
        uses_gpu_check=miss.uses_gpu_check,
    )


def result_of_failure(failure: FailureRecord) -> TestRecord:
    """Return a failure outside the GPU tests as a result. It shows nothing of the GPU."""
    reason, message = failure.reason, failure.message
    return TestRecord(failure.id, 0, "failed", reason=reason, ran=False, message=message)


def ran(test: TestRecord) -> bool:
    """Return whether the test's body ran to a result.

    Version 1 does not say. There an error may be set-up's, and so may an xfail that has no peak.
    """
    if test.ran is not None:
        return test.ran
    if test.outcome == "xfailed":
        return test.peak is not None and not (test.reason or "").startswith("[NOTRUN]")
    return test.outcome in ("passed", "xpassed", "failed")


def outcome_of(test: TestRecord) -> str:
    """Return the test's outcome, with "not run" for an xfail whose body never ran."""
    return "not run" if test.outcome == "xfailed" and not ran(test) else test.outcome


def rank(test: TestRecord) -> int:
    """Order the results in one column. A failure beats a pass, and a pass beats a skip."""
    return _OUTCOME2RANK[outcome_of(test)]
