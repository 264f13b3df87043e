"""Keep a process alive through the end of its session, when it has yet to supervise the rest.

A project may end its process early: `os._exit` in `pytest_sessionfinish` is a common cure for a
library that hangs at exit. If the user started that process, the remaining tests would never run.
"""

import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import NoReturn

import pytest

# How long the session has to end, once another thread has asked to exit.
_SESSION_END_SECONDS = 60


class ExitPostponed(Exception):
    """Raised in place of ending the process by `os._exit`."""

    def __init__(self, status: int) -> None:
        super().__init__(f"os._exit({status}) was called before the remaining tests had run")
        self.status = status


class ExitGuard:
    """Makes `os._exit` raise until `lift`, also where a plugin or conftest.py has imported it."""

    def __init__(self, config: pytest.Config) -> None:
        self._real_exit, self._pid = os._exit, os.getpid()
        self._run_status: int | None = None
        self._session_over = threading.Event()
        self._patch = pytest.MonkeyPatch()
        modules = [each for each in config.pluginmanager.get_plugins() if type(each) is ModuleType]
        for module in (os, *modules):
            for name in [name for name, value in vars(module).items() if value is self._real_exit]:
                self._patch.setattr(module, name, self._exit)

    def note_session_over(self) -> None:
        self._session_over.set()

    def lift(self, run_status: int = 0) -> None:
        """Allow exits again. One that a timer or `atexit` still makes gets the run's status."""
        self._run_status = run_status
        self._patch.undo()
        self.note_session_over()

    def _exit(self, status: int) -> NoReturn:
        if self._run_status is None and os.getpid() == self._pid:  # A fork may exit.
            if threading.current_thread() is threading.main_thread():
                raise ExitPostponed(status)
            # Another thread's exit is a watchdog's, which must still end a session that hangs.
            if self._session_over.wait(_SESSION_END_SECONDS) and self._run_status is None:
                raise SystemExit  # Ends that thread silently.
        self._real_exit(self._run_status or status)


@contextmanager
def if_process_dies(message: str) -> Iterator[None]:
    """Have another process print the message if this one dies inside the block, as by a signal."""
    script = 'read -r line || printf "%s\\n" "$1" >&2'
    watcher = subprocess.Popen(["/bin/sh", "-c", script, "sh", message], stdin=subprocess.PIPE)
    try:
        yield
    finally:
        watcher.communicate(b"\n")
