"""What a process under the sanitizer is asked to do, and how it answers."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from ..hardware.native.process import synchronize
from ..launch.current import Invocation

_FLUSH_SECONDS = 0.2  # The sanitizer writes its log from a process of its own.


@dataclass
class SanitizerJob:
    """Run a test, up to the end of one call.

    Attributes:
        directory: Holds the sanitizer's log, the answer, and the test's temporary files.
        check: Which of the test's calls of `gpu_check` to stop in. None means the whole test.
        key: The run of that check to stop after. None means the first that the op takes.
        journals: What the test's checks have run already.
        _log_start: Where the log's reports on that check begin.
    """

    test: Invocation
    directory: Path
    check: int | None = None
    key: str | None = None
    journals: dict[object, Any] = field(default_factory=dict)
    _log_start: int | None = None

    @property
    def log(self) -> Path:
        return self.directory / "sanitizer.log"

    @property
    def _answer(self) -> Path:
        return self.directory / "answer"

    def begin(self) -> None:
        """In the process: leave out what has been reported so far, which is not the check's."""
        if self._log_start is None:
            _flush()
            self._log_start = self.log.stat().st_size if self.log.exists() else 0

    def finish(self) -> NoReturn:
        """In the process: say that the call has been made, and exit before any report is saved."""
        _flush()
        self._answer.write_text(str(self._log_start or 0), encoding="utf-8")
        os._exit(0)

    def reports(self) -> str | None:
        """Return the log's part on the call. None if the process did not get that far."""
        if not (self._answer.exists() and self.log.exists()):
            return None
        start = int(self._answer.read_text(encoding="utf-8"))
        return self.log.read_bytes()[start:].decode(errors="replace")


def _flush() -> None:
    """Wait until the kernels so far have ended, and have been reported."""
    synchronize()
    time.sleep(_FLUSH_SECONDS)


here: list[SanitizerJob] = []  # This process's job, if it runs under the sanitizer.
