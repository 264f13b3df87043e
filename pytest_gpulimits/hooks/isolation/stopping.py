"""Fail the tests that are running when the run is stopped from outside, so that reports name them.

That is done for SIGTERM, which is how a CI system ends a job that hangs, and for a test that did
not react to Ctrl-C. After any other Ctrl-C the reports are those of a plain run.
"""

import signal
import time
from dataclasses import dataclass, field

import pytest

from .. import compat
from ..reporting.collect import FACTS
from .history import Died, Phase
from .link import Link, WhyInterrupted


@dataclass(eq=False)
class _OpenTest:
    """A test that has started and has no final result yet.

    last: the report of its latest phase.
    in_teardown: that phase was the last before its teardown.
    awaits_retry: a plugin such as pytest-rerunfailures is about to start it again.
    """

    nodeid: str
    location: tuple[str, int | None, str]
    start: float = field(default_factory=time.time)
    last: pytest.TestReport | None = None
    in_teardown: bool = False
    awaits_retry: bool = False

    def is_continued_by(self, report: pytest.TestReport) -> bool:
        """Whether the report may be this test's. Under --dist=each, every worker runs each id."""
        if self.nodeid != report.nodeid:
            return False
        if self.last is None:
            return report.when not in ("call", "teardown")
        return getattr(self.last, "node", None) is getattr(report, "node", None)


class StopReporter:
    """The plugin that logs those failures, in a child that prints the summary.

    It follows the tests by their reports, so it works alike for tests that run in this process,
    in xdist's workers, or in an earlier session that is being replayed.
    """

    def __init__(self, config: pytest.Config, link: Link) -> None:
        self._config, self._link = config, link
        self._open: list[_OpenTest] = []
        self._terminated = False

    @property
    def _is_controller(self) -> bool:
        return self._config.pluginmanager.has_plugin("dsession")

    @pytest.hookimpl(tryfirst=True)  # By now the workers have been started.
    def pytest_collection(self) -> None:
        """Keep xdist's controller alive through SIGTERM: it alone has the workers' reports."""
        if self._is_controller and signal.getsignal(signal.SIGTERM) is not signal.SIG_IGN:
            signal.signal(signal.SIGTERM, self._on_sigterm)

    def _on_sigterm(self, number: int, frame: object) -> None:
        if not (self._terminated or self._link.has_finished_tests):
            self._terminated = True
            raise pytest.Session.Interrupted("SIGTERM")

    def pytest_runtest_logstart(self, nodeid: str, location: tuple[str, int | None, str]) -> None:
        # A test that is run again in a new process starts once more. Only without xdist is that
        # heard here, where a second start of an id cannot be another worker's: see workers.py.
        for test in self._open:
            if test.nodeid == nodeid and (test.awaits_retry or not self._is_controller):
                test.awaits_retry = False
                return
        self._open.append(_OpenTest(nodeid, location))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        candidates = [test for test in self._open if test.is_continued_by(report)]
        if candidates and not compat.is_subtest(report):
            test = next((each for each in candidates if each.last), candidates[0])
            test.last = report
            if report.when not in ("setup", "call", "teardown"):  # xdist's report of a crash.
                self._open.remove(test)
            elif test.awaits_retry or str(report.outcome) == "rerun":
                test.awaits_retry, test.in_teardown = True, False
            elif report.when == "teardown":
                self._open.remove(test)
            else:
                test.in_teardown = report.when == "call" or not report.passed

    def pytest_keyboard_interrupt(self) -> None:
        death: Died | None = self._link.ask(WhyInterrupted())
        if self._terminated:
            compat.terminate_local_workers(self._config)
            # The supervisor of each worker prints its test's stack.
            death = Died("the run was stopped by SIGTERM", "", [], timed_out=False)
        if death:
            stopped, self._open = self._open, []
            for test in stopped:
                self._fail(test, death)

    def _fail(self, test: _OpenTest, death: Died) -> None:
        last, in_teardown, hook = test.last, test.in_teardown, self._config.hook
        phase: Phase = "teardown" if in_teardown else "call"
        message = f"{death.cause} while this test was running\n\n{death.stack}".strip()
        start, stop = last.stop if last else test.start, time.time()
        extra = {"node": last.node} if last and hasattr(last, "node") else {}
        failure = pytest.TestReport(
            *(test.nodeid, test.location, {}, "failed", message, phase),
            sections=death.sections(phase),
            duration=stop - start,
            start=start,
            stop=stop,
            **extra,
        )
        if facts := getattr(last, FACTS, None):  # A GPU test's entry in the run record.
            outcome = "error" if in_teardown else "failed"
            ran = facts["ran"] or not in_teardown
            changes = {"outcome": outcome, "fault": death.cause, "ran": ran, "stop": stop}
            changes |= {"reason": message.partition("\n")[0], "message": message}
            setattr(failure, FACTS, facts | changes)
        hook.pytest_runtest_logreport(report=failure)
        if not in_teardown:
            teardown = pytest.TestReport(
                test.nodeid, test.location, {}, "passed", None, "teardown", **extra
            )
            hook.pytest_runtest_logreport(report=teardown)
        hook.pytest_runtest_logfinish(nodeid=test.nodeid, location=test.location)
