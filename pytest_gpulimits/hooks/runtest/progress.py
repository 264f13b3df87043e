"""Say what a long check is doing, without -v.

The lines go straight to the run's standard error. A thread may write there while pytest captures
the test's output, and so may an xdist worker, which has no terminal reporter.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from time import monotonic

import pytest

from ..state import RunState

_FIRST_SECONDS, _NEXT_SECONDS = 10, 20  # Until a test's first line, and between its lines.

_stderr_key = pytest.StashKey[int]()


class CheckProgress:
    """Writes the lines of one test.

    _began: when the first run of its checks began.
    _due: how many seconds after that the next line is due.
    """

    def __init__(self, run: RunState, nodeid: str) -> None:
        self._run, self._nodeid = run, nodeid
        self._began: float | None = None
        self._due: float = _FIRST_SECONDS

    @contextmanager
    def running(self, probe: str, what: str) -> Iterator[None]:
        """Write each line that is due during the block, which makes one run of the op."""
        if self._began is None:
            self._began = monotonic()
        ended = threading.Event()
        args = _stderr(self._run.config), f"{probe}: {what}", self._began, ended
        thread = threading.Thread(target=self._write_until, args=args, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _write_until(self, file: int, doing: str, began: float, ended: threading.Event) -> None:
        while True:
            elapsed = monotonic() - began
            if elapsed >= self._due:
                # pytest leaves its line of dots open, and under xdist adds to it at any time.
                start = "\n" if self._due == _FIRST_SECONDS or self._run.role.worker else ""
                line = f"{start}gpulimits: {self._nodeid}, after {elapsed:.0f} s: {doing}\n"
                with suppress(OSError):
                    os.write(file, line.encode(errors="replace"))
                self._due = elapsed + _NEXT_SECONDS
            if ended.wait(self._due - elapsed):
                return


def uncaptured(config: pytest.Config) -> AbstractContextManager[object]:
    """Within the block, pytest captures no output."""
    capture = config.pluginmanager.get_plugin("capturemanager")
    return capture.global_and_fixture_disabled() if capture else nullcontext()


def _stderr(config: pytest.Config) -> int:
    """Return a descriptor for the run's standard error, which capturing does not redirect."""
    if _stderr_key not in config.stash:
        with uncaptured(config):
            config.stash[_stderr_key] = os.dup(2)
        config.add_cleanup(partial(os.close, config.stash[_stderr_key]))
    return config.stash[_stderr_key]
