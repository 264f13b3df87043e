"""Call native code that may crash or hang in a fork, so that this process survives it."""

import faulthandler
import gc
import json
import os
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from ...exceptions import UnsupportedError
from .children import die_with_parent


class ForkResult(NamedTuple):
    """How a fork ended.

    - `value`: what the function returned, or None if it did not.
    - `status`: the exit status, or minus the signal. SIGALRM means that the time ran out.
    - `output`: what it wrote to its standard output and error.
    """

    value: Any
    status: int
    output: str


def call_in_fork(function: Callable[[], object], seconds: int) -> ForkResult:
    """Call a function that returns data for JSON, and does not use the GPU. It needs Linux."""
    if sys.platform != "linux":
        raise UnsupportedError("compiling in a fork needs Linux")
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as answer,
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output,
    ):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python warns of other threads, which it never needs.
            pid = os.fork()
        if pid == 0:
            try:
                _set_apart(output.fileno(), seconds)
                json.dump(function(), answer)
                answer.flush()
                os._exit(0)
            finally:
                os._exit(1)
        try:
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        finally:  # Also after Ctrl-C, or another plugin's timeout.
            os.kill(pid, signal.SIGKILL)
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)  # The programs that it has started, such as ptxas.
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        answer.seek(0)
        output.seek(0)
        return ForkResult(None if status else json.load(answer), status, output.read())


def _set_apart(output: int, seconds: int) -> None:
    """Make the fork end in time, and leave no output, traceback or core file if it crashes."""
    if sys.platform != "linux":
        return
    import resource

    gc.disable()  # Freeing one of the parent's arrays would call the GPU's driver.
    os.setpgid(0, 0)
    die_with_parent()
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.dup2(output, 1)
    os.dup2(output, 2)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(seconds)
