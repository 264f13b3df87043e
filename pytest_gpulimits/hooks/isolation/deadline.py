"""A time limit that can be paused."""

import math
import time


class Deadline:
    """Runs out `seconds` from now, not counting pauses. `cause` is what to report then.

    _pauses: how many are open. Several threads of a test may each wait for memory.
    """

    def __init__(self, seconds: float = math.inf, cause: str = "") -> None:
        self.cause = cause
        self._end = time.monotonic() + seconds
        self._pauses, self._paused_at = 0, 0.0

    def pause(self) -> None:
        if not self._pauses:
            self._paused_at = time.monotonic()
        self._pauses += 1

    def resume(self) -> None:
        if self._pauses == 1:
            self._end += time.monotonic() - self._paused_at
        self._pauses = max(0, self._pauses - 1)

    def has_passed(self) -> bool:
        return not self._pauses and time.monotonic() > self._end
