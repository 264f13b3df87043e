"""Go on from an earlier session: replay its reports, fail the test that died, and run the rest."""

import sys
import time
import warnings
from collections.abc import Generator
from dataclasses import replace
from typing import Literal

import pytest

from ...exceptions import GpuLimitsWarning
from .. import compat, outcomes
from ..state import RunState
from .attempts import RERUNS
from .history import Attempt, Died, Phase, RunHistory, Warned
from .matching import match
from .recording import Recorder


class Resumer:
    """The plugin of a child that is not its run's first session.

    The terminal is muted until the replay is over, as the user has seen all that already. An xdist
    worker replays nothing: its controller has the earlier reports.

    _problems: the history's, until they are reported.
    _has_replayed: the replay has begun.
    """

    def __init__(self, run: RunState, history: RunHistory, recorder: Recorder) -> None:
        self._run, self._history, self._recorder = run, history, recorder
        self._problems = list(history.problems)
        self._has_replayed = False
        run.restore(history.saved)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None, None, None]:
        self._session = session
        self._unmute = compat.mute_terminal(session.config)
        yield
        compat.restore_plugins(session.config, self._history.saved)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool | None:
        if not (self._history.cannot_run or self._history.interrupted):
            return None
        self.pytest_collection_finish(session)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        session.items[:], extra = match(session, self._history.keys or [], self._history.cannot_run)
        if extra:
            message = (
                f"the run went on in a new process, whose collection differs: it also has "
                f"{extra[0].nodeid} and {len(extra) - 1} more, which were not run"
            )
            warnings.warn(GpuLimitsWarning(message), stacklevel=1)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        history, items = self._history, session.items
        self._replay_history(session, is_stopped=history.interrupted)
        if self._run.role.worker:
            return None
        done = {attempt.position for attempt in history.finished}
        rest = [item for position, item in enumerate(items) if position not in done]
        if history.interrupted:
            raise session.Interrupted("stopped by a signal")
        if not rest:
            self._report_problems(items[-1])
        # pytest's own loop would take the replayed failures for errors of collection.
        for item, nextitem in zip(rest, [*rest[1:], None], strict=False):
            session.config.hook.pytest_runtest_protocol(item=item, nextitem=nextitem)
            if session.shouldfail:
                raise session.Failed(session.shouldfail)
            if session.shouldstop:
                raise session.Interrupted(session.shouldstop)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        self._report_problems(item)
        attempt = self._recorder.attempt
        if not (attempt and attempt.death):
            return None
        self._report_death(item, attempt, attempt.death)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._run.role.worker and (attempt := self._recorder.attempt):
            setattr(report, RERUNS, attempt.reruns)

    @pytest.hookimpl(tryfirst=True)  # Before stopping.py fails the test that is running.
    def pytest_keyboard_interrupt(self) -> None:
        """If the run is stopped while this session collects, its reports still need the replay."""
        if not (self._has_replayed or self._run.role.worker):
            session = self._session
            session.items[:], _ = match(session, self._history.keys or [], None)
            self._replay_history(session, is_stopped=True)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        self._unmute()  # If collection failed.
        items = session.items
        earlier = [*self._history.finished, *filter(None, [self._history.current])]
        compat.before_resumed_finish(
            session.config,
            self._history.saved,
            [items[a.position] for a in earlier if a.position < len(items)],
        )
        return (yield)

    def _replay_history(self, session: pytest.Session, *, is_stopped: bool) -> None:
        self._has_replayed = True
        items, current = session.items, self._history.current
        session.testscollected = len(items)
        for attempt in self._history.finished:
            self._replay(items[attempt.position], attempt, is_finished=True)
        if current:
            if is_stopped and current.earlier_setup and not current.reports():
                # That report has the test's entry for the run record.
                current = replace(current, logged=[current.earlier_setup])
            self._replay(items[current.position], current, is_finished=False)
        self._unmute()

    def _replay(self, item: pytest.Item, attempt: Attempt, *, is_finished: bool) -> None:
        config, hook = item.config, item.ihook
        reports = [
            config.hook.pytest_report_from_serializable(config=config, data=event.data)
            for event in attempt.reports()
        ]
        for report in reports:
            compat.note_outcome(item, report)
        if self._run.role.worker:
            return
        tries = _split_into_tries(reports)
        if not tries and (attempt.phase or attempt.reruns):
            hook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for one_try in tries:
            hook.pytest_runtest_logstart(nodeid=item.nodeid, location=one_try[0].location)
            for report in one_try:
                hook.pytest_runtest_logreport(report=report)
            if _was_rerun(one_try):  # Only the last try's subtests count.
                compat.withdraw_reports(item.session, list(filter(compat.is_subtest, one_try)))
            if is_finished or one_try is not tries[-1]:
                hook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        for event in attempt.logged:
            if isinstance(event, Warned):
                _warn(item, event)

    def _report_problems(self, item: pytest.Item) -> None:
        while self._problems:
            _log(item, "teardown", f"before this test began, {self._problems.pop(0)}")

    def _report_death(self, item: pytest.Item, attempt: Attempt, death: Died) -> None:
        """Fail the phase that the test died in, and log the reports that it still owed."""
        phase = attempt.phase or "setup"
        if attempt.phase is None:
            item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        logged = {event.data["when"] for event in attempt.reports()}
        if phase != "setup" and "setup" not in logged:  # Some plugins log all phases at the end.
            _log(item, "setup")
        parts = (
            f"{death.cause} during this test's {phase}",
            outcomes.rerun_advice(item),
            death.stack,
        )
        _log(item, phase, "\n\n".join(filter(None, parts)), death.sections(phase), attempt.began)
        if phase != "teardown":
            _log(item, "teardown")
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def _was_rerun(one_try: list[pytest.TestReport]) -> bool:
    return any(str(report.outcome) == "rerun" for report in one_try)


def _split_into_tries(reports: list[pytest.TestReport]) -> list[list[pytest.TestReport]]:
    """Split one test's reports where a plugin such as pytest-rerunfailures began it again.

    That plugin logs a try's subtests as they run, and its three phases only afterwards.
    """
    tries: list[list[pytest.TestReport]] = []
    has_set_up = False
    for report in reports:
        begins_again = has_set_up and (
            report.when == "setup" or (compat.is_subtest(report) and _was_rerun(tries[-1]))
        )
        if begins_again or not tries:
            tries.append([])
            has_set_up = False
        tries[-1].append(report)
        has_set_up = has_set_up or report.when == "setup"
    return tries


def _log(
    item: pytest.Item,
    when: Phase,
    failure: str | None = None,
    sections: list[tuple[str, str]] | None = None,
    start: float = 0,
) -> None:
    """Log a report for a phase that this process has not run."""
    keywords: dict[str, Literal[1]] = dict.fromkeys(item.keywords, 1)
    stop = time.time()
    report = pytest.TestReport(
        *(item.nodeid, item.location, keywords, "failed" if failure else "passed", failure, when),
        sections=sections or (),
        duration=stop - (start or stop),
        start=start or stop,
        stop=stop,
    )
    compat.note_outcome(item, report)
    item.ihook.pytest_runtest_logreport(report=report)


def _warn(item: pytest.Item, event: Warned) -> None:
    module, name = event.category
    # The test that imported the category's module ran in another process.
    category = getattr(sys.modules.get(module), name, None) or type(name, (Warning,), {})
    message = warnings.WarningMessage(event.message, category, event.filename, event.lineno)
    item.ihook.pytest_warning_recorded.call_historic(
        kwargs={
            "warning_message": message,
            "nodeid": item.nodeid,
            "when": "runtest",
            "location": None,
        }
    )
