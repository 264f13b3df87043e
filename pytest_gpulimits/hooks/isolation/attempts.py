"""In xdist's controller, count only the last attempt of a test that is run again in a new process.

A worker sends each report as it is made, so the controller may have those of a test's call or
subtests before the test asks to be run again. Without xdist, they are just not replayed.
"""

from dataclasses import dataclass, field

import pytest

from .. import compat

# The attribute of a worker's report that says how many attempts came before its own, if any did.
RERUNS = "gpulimits_reruns"


@dataclass
class _OpenAttempt:
    """The reports so far of the attempt that a worker is running."""

    reruns: int
    reports: list[pytest.TestReport] = field(default_factory=list)


class AttemptWithdrawer:
    """The plugin that takes an attempt's reports out of the results when the next one reports."""

    def __init__(self) -> None:
        self._worker2attempt: dict[object, _OpenAttempt] = {}

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    @pytest.hookimpl(tryfirst=True)  # Before the new attempt's report is counted.
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        worker, reruns = getattr(report, "node", None), getattr(report, RERUNS, 0)
        attempt = self._worker2attempt.pop(worker, None) or _OpenAttempt(reruns)
        if reruns > attempt.reruns:
            compat.withdraw_attempt(self._session, attempt.reports)
            attempt = _OpenAttempt(reruns)
        if report.when in ("setup", "call"):
            attempt.reports.append(report)
            self._worker2attempt[worker] = attempt
