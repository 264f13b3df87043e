"""Record what a session does, and end it early when its tests must go on in a new process.

history.py is imported where it is used, so that a run with no GPU test never loads it.
"""

import sys
import time
import warnings
from collections.abc import Generator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import TYPE_CHECKING

import pytest

from ...launch.current import Rerun
from .. import compat
from ..state import Role, RunState

if TYPE_CHECKING:
    from ..runtest.running import GpuTest
    from .early_exit import ExitGuard
    from .history import Attempt, Key, RunHistory
    from .link import Link

_ENDED = object()  # Recorded once a test has been reported in full.


class HandOver(BaseException):
    """Ends the session's tests. The running test begins again in a new process."""

    def __init__(self, rerun: Rerun | None, advice: list[str]) -> None:
        super().__init__("this test is to run in a new process")
        self.rerun, self.advice = rerun, list(advice)


def obstacle(role: Role) -> str | None:
    """Return why this process cannot hand its tests to another, if it cannot."""
    if role.rank:
        return "this is one of several ranks (WORLD_SIZE), and the others would block"
    return "they need a POSIX system" if sys.platform == "win32" else None


class Recorder:
    """The plugin that writes the history, in every process that runs tests.

    A child sends each event to its supervisor at once, as it may die at any time. Any other session
    keeps its items, reports and warnings as they are, and makes events of them only to hand over.

    attempt: what earlier sessions did of the running test, if they began it.
    handed_over: the history for the next session, once this one has stopped. Unused in a child.
    exit_guard: keeps this process alive, from when it may have to become the supervisor.
    until_supervising: to be closed once this process has outlived its session.
    _kept: the events so far, if there is no supervisor to send them to.
    _saved: the names and values of the plugin state that has been recorded.
    _keys: the collection, read before the first GPU test can change or spoil its parameters.
    _is_fresh: this is a new process that has run no test yet.
    _stays: the GPU was unusable before its first test, so handing over again would not help.
    _asked: the hand-over that the running test has asked for.
    """

    def __init__(self, run: RunState, link: "Link | None") -> None:
        self._run, self._link = run, link
        self.attempt: Attempt | None = None
        self.handed_over: RunHistory | None = None
        self.exit_guard: ExitGuard | None = None
        self.until_supervising = ExitStack()
        self._kept: list[object] = []
        self._saved = dict(link.history.saved) if link else {}
        self._keys: list[Key] | None = None
        self._positions: dict[int, int] = {}
        self._is_fresh = bool(link and link.history.keys)
        self._stays = self._advised = self._in_test = False
        self._asked: HandOver | None = None

    # Called by hooks/lifecycle.py.

    def hand_over_if_needed(self, test: "GpuTest", *, late: bool) -> None:
        """Raise HandOver if this process has faulted, or if the test must be isolated."""
        run, settings = self._run, self._run.settings
        self._read_keys(test.item.session)
        if run.fault and self._is_fresh and not late:
            self._stays = True
        if test.skip or test.decision.error:
            return
        asked = bool(settings.isolate or settings.timeout)
        if reason := obstacle(run.role):
            if asked and not self._advised:
                self._advised = True
                test.advice.append(f"--gpu-isolate and --gpu-timeout are off: {reason}")
        elif run.fault:
            # If it asked for the device late, the fault may be its own. A rerun will show that.
            self._ask(Rerun(None, None) if late else None, [] if late else test.advice)
        elif not (self._link or run.config.getoption("usepdb", False)) and (
            asked or (settings.isolate is None and run.machine.aborts_on_fault())
        ):
            self._ask(Rerun(None, None) if late else None, [])

    def rerun_in_new_process(self, note: object) -> None:
        if not obstacle(self._run.role):
            self._ask(Rerun(note, None), [])

    def _ask(self, rerun: Rerun | None, advice: list[str]) -> None:
        __tracebackhide__ = True
        from .history import MOST_RERUNS

        if not (self._stays or (self.attempt and self.attempt.reruns >= MOST_RERUNS)):
            self._asked = HandOver(rerun, advice)
            raise self._asked

    def raise_if_asked(self) -> None:
        """Raise the HandOver again, in case pytest, unittest or the test itself has caught it."""
        if self._asked:
            raise self._asked

    def rerun_if_killed(self, note: object) -> None:
        if self._link:
            self._link.rerun_if_killed(note)

    def restart_clock(self) -> None:
        if self._link:
            self._save_plugins()  # Now, as this test may be the one that kills the process.
            self._link.restart_clock()

    def clock_paused(self) -> AbstractContextManager[None]:
        return self._link.clock_paused() if self._link else nullcontext()

    # Hooks.

    @pytest.hookimpl(wrapper=True, trylast=True)  # Innermost, so that pytest-cov saves its data.
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        if self._link:
            distributes = session.config.pluginmanager.has_plugin("dsession")
            self._link.start_tests(None if distributes else self._read_keys(session))
            self._save_plugins()
        try:
            return (yield)
        except HandOver as hand_over:
            self._hand_over(session, hand_over)
            return True
        finally:
            if self._link:
                self._link.finish_tests()
            if self.exit_guard and not self.handed_over:
                self.exit_guard.lift()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._record(item)
        if self._link:
            begun = self._link.history.current
            self.attempt = begun if begun and begun.position == self._position(item) else None
        if self._run.fault and not (self._stays or obstacle(self._run.role)):
            raise HandOver(None, [])
        self._in_test = True
        result = yield
        self.raise_if_asked()
        self._in_test = False
        if self._link:
            if not (self.attempt and self.attempt.death):  # Reporting a death runs no test.
                self._is_fresh = False
            compat.flush_plugins(item.config)
            self._save_plugins()
        self._record(_ENDED)
        return result

    @pytest.hookimpl(trylast=True)  # The terminal reporter fails a test whose subtests failed.
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._in_test:
            self._record(report)
        if self._run.fault:  # The session's fixtures end with the test that faulted.
            self._guard_exits()

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        if self._in_test:  # The next session meets those of collection itself.
            self._record(warning_message)

    def _guard_exits(self) -> None:
        from .early_exit import ExitGuard

        if not (self.exit_guard or self._link or obstacle(self._run.role)):
            self.exit_guard = ExitGuard(self._run.config)

    def _record(self, happening: object) -> None:
        if self._link:
            self._link.send(self._as_event(happening))
        else:
            self._kept.append(happening)

    def _as_event(self, happening: object) -> object:
        from . import history

        config = self._run.config
        if isinstance(happening, pytest.Item):
            return history.Began(self._position(happening))
        if isinstance(happening, pytest.TestReport):
            data = config.hook.pytest_report_to_serializable(config=config, report=happening)
            return history.Reported(compat.plain_data(data))
        if isinstance(happening, warnings.WarningMessage):
            category = happening.category.__module__, happening.category.__name__
            text = str(happening.message)
            return history.Warned(text, category, happening.filename, happening.lineno)
        return history.Ended() if happening is _ENDED else happening

    def _read_keys(self, session: pytest.Session) -> list["Key"]:
        if self._keys is None:
            from .matching import key_of

            known = self._link and self._link.history.keys
            self._keys = known or list(map(key_of, session.items))
        return self._keys

    def _position(self, item: pytest.Item) -> int:
        """Return its place in the collection, or -1 for an item that a plugin made later."""
        if not self._positions:
            self._positions = {id(each): n for n, each in enumerate(item.session.items)}
        return self._positions.get(id(item), -1)

    def _save_plugins(self) -> None:
        from .history import Saved

        state = {**compat.save_plugins(self._run.config, self._saved), **self._run.save()}
        for name, value in state.items():
            if name not in self._saved or self._saved[name] != value:
                self._saved[name] = value
                self._record(Saved(name, value))

    def _hand_over(self, session: pytest.Session, hand_over: HandOver) -> None:
        """End the fixtures, and have this session finish without a trace of its partial results."""
        from .history import HandedOver, Problem, RunHistory

        self._in_test = False
        self._guard_exits()
        ending = pytest.CallInfo.from_call(
            lambda: compat.tear_down_all_fixtures(session), "teardown"
        )
        self._save_plugins()
        self._record(HandedOver(hand_over.rerun, hand_over.advice))
        if ending.excinfo and not self._run.fault:
            error = ending.excinfo.getrepr(style="short")
            self._record(Problem(f"a fixture of an earlier test failed to end:\n{error}"))
        if self._link is None:
            self.handed_over = RunHistory(self._read_keys(session))
            for happening in self._kept:
                self.handed_over.add(self._as_event(happening), time.time())
            self._warn_if_process_dies(session, self.handed_over)
        session.shouldstop = "the run goes on in a new process"
        compat.finish_quietly(session)

    def _warn_if_process_dies(self, session: pytest.Session, history: "RunHistory") -> None:
        """Cover a crash as the session ends, which only a supervisor from the start can survive."""
        from .early_exit import if_process_dies

        assert history.current, "a session hands over at the test that is to run next"
        cause = f", after {self._run.fault}" if self._run.fault else ""
        message = (
            f"\ngpulimits: pytest died as its session ended{cause}. "
            f"{session.items[history.current.position].nodeid} and any later tests were not run; "
            "add --gpu-isolate to run them"
        )
        self.until_supervising.enter_context(if_process_dies(message))
