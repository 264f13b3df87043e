"""Note the signals that ask a supervisor to stop its run."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# Ctrl-C at a terminal reaches the child too, so it is passed on only if the child has not reacted.
_PASS_ON_SECONDS = 2
# For an interrupted child to begin its teardown. One that cannot is stuck in native code.
_REACT_SECONDS = 8
# The same after SIGTERM, whose sender soon follows it with SIGKILL: Docker after 10 s.
_REACT_TO_SIGTERM_SECONDS = 3
# timeout(1) signals a process and then its whole group, which is one request and not two.
_SAME_REQUEST_SECONDS = 0.1


class StopRequest:
    """What SIGINT and SIGTERM have asked of this process so far. It is true once either has come.

    terminated: SIGTERM has come.
    repeated: Ctrl-C has been pressed again, so the run is to end without its reports.
    pass_on_at, kill_at: when to interrupt a child that has not reacted, and when to kill it.
    """

    def __init__(self) -> None:
        self.terminated = self.repeated = False
        self.pass_on_at = self.kill_at = float("inf")
        self._interrupted_at: float | None = None

    def __bool__(self) -> bool:
        return self.terminated or self._interrupted_at is not None

    @property
    def cause(self) -> str:
        return f"the run was stopped by {'SIGTERM' if self.terminated else 'SIGINT'}"

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Note the signals instead of dying, so that a child can end the run properly."""
        in_main_thread = threading.current_thread() is threading.main_thread()
        before = {
            number: signal.signal(number, self._note)
            for number in (signal.SIGINT, signal.SIGTERM)
            if in_main_thread and signal.getsignal(number) is not signal.SIG_IGN
        }
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _note(self, number: int, frame: object) -> None:
        now = time.monotonic()
        if number == signal.SIGTERM:
            # If the child got it too, it has died already. So there is no reaction to wait for.
            self.terminated, pass_on, react = True, 0, _REACT_TO_SIGTERM_SECONDS
        else:
            pass_on, react = _PASS_ON_SECONDS, _REACT_SECONDS
            if self._interrupted_at is None:
                self._interrupted_at = now
            elif now > self._interrupted_at + _SAME_REQUEST_SECONDS:
                self.repeated = True
        self.pass_on_at = min(self.pass_on_at, now + pass_on)
        self.kill_at = min(self.kill_at, now + react)
