"""A child's link to its supervisor, and the messages that are no part of the run's history."""

import faulthandler
import os
import signal
import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import pytest

from .history import Clock, Entered, Finishing, IfKilled, Key, RunHistory, Started
from .preloading import ImportWatcher


class Wake(NamedTuple):
    """The child is needed now. It answers with `Ready`, once it has done the imports before."""


class Ready(NamedTuple):
    """The child waits for its `SessionPlan`."""


class SessionPlan(NamedTuple):
    """What the child is to run.

    args, plugins: for `pytest.main`.
    worker: xdist's own first message, if the child is to be a worker.
    stack_file: an inherited file descriptor, for the Python stacks of a crash.
    """

    argv: list[str]
    program: str | None
    args: list[str]
    plugins: list[str]
    worker: tuple[Any, ...] | None
    history: RunHistory
    stack_file: int = -1


class Captures(NamedTuple):
    """This many file descriptors follow: those that pytest captures stdout and stderr in."""

    number: int


class ToController(NamedTuple):
    """A message for xdist's controller, serialized by execnet."""

    data: bytes


class NextTest(NamedTuple):
    """A worker asks for the position of its next test. The answer is None if there is none."""


class WhyInterrupted(NamedTuple):
    """The session was interrupted. The answer is a `Died` if its running tests are to fail."""


def interrupt_signal() -> signal.Signals:
    """Return the signal with which the supervisor interrupts a child.

    A job that a shell script starts in the background ignores SIGINT, and so do its children.
    """
    if sys.platform != "win32" and signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        return signal.SIGUSR2
    return signal.SIGINT


class Link:
    """The plugin that tells the supervisor what it needs to know if this process dies."""

    def __init__(self, connection: Connection, plan: SessionPlan) -> None:
        self.history, self.program = plan.history, plan.program
        self._connection, self._stack_file = connection, plan.stack_file
        self._lock = threading.RLock()  # Subtests may be reported from several threads.
        self._pid = os.getpid()
        self.has_finished_tests = False
        self._imports = ImportWatcher()
        sys.meta_path.insert(0, self._imports)

    def send(self, event: object) -> None:
        if os.getpid() == self._pid:  # Not from a process that a test has forked.
            with self._lock:
                self._connection.send(event)

    def ask(self, question: object) -> Any:
        """Return the supervisor's answer, or None in a process that a test has forked."""
        if os.getpid() != self._pid:
            return None
        self.send(question)
        return self._connection.recv()

    def start_tests(self, keys: list[Key] | None) -> None:
        self.send(Started(keys))

    def finish_tests(self) -> None:
        self.has_finished_tests = True
        self.send(Finishing())

    def restart_clock(self) -> None:
        self.send(Clock("restart"))

    @contextmanager
    def clock_paused(self) -> Iterator[None]:
        self.send(Clock("pause"))
        try:
            yield
        finally:
            self.send(Clock("resume"))

    def rerun_if_killed(self, note: object) -> None:
        self.send(IfKilled(note))
        self.restart_clock()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        faulthandler.enable(self._stack_file)
        if sys.platform != "win32":  # Also record where a test was when the run was stopped.
            for number in (interrupt_signal(), signal.SIGTERM):
                if signal.getsignal(number) is not signal.SIG_IGN:
                    faulthandler.register(number, self._stack_file, all_threads=False, chain=True)
        if session.config.getoption("capture", None) == "fd" and sys.platform != "win32":
            capture: Any = session.config.pluginmanager.get_plugin("capturemanager")
            capture.resume_global_capture()
            files = [os.dup(1), os.dup(2)]
            capture.suspend_global_capture()
            with self._lock:
                self.send(Captures(len(files)))
                for file in files:
                    reduction.send_handle(self._connection, file, os.getppid())
                    os.close(file)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        __tracebackhide__ = True
        os.ftruncate(self._stack_file, 0)  # An earlier test may have signalled itself.
        os.lseek(self._stack_file, 0, os.SEEK_SET)
        self.send(Entered("setup"))
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        __tracebackhide__ = True
        self.send(Entered("call"))
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        __tracebackhide__ = True
        self.send(Entered("teardown"))
        return (yield)

    def pytest_runtest_logreport(self) -> None:
        for each in self._imports.take():
            self.send(each)

    def pytest_enter_pdb(self) -> None:
        self.send(Clock("stop"))

    @pytest.hookimpl(tryfirst=True)
    def pytest_keyboard_interrupt(self) -> None:
        self.finish_tests()
