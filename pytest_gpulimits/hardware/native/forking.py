"""Call code that may crash or hang in a fork, so that this process survives it. It needs Linux."""

import faulthandler
import gc
import os
import pickle
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any, NamedTuple

from ...exceptions import UnsupportedError
from .children import die_with_parent

_GRACE_SECONDS = 1  # How long a fork whose time has run out gets to write its stacks.
_CUT_SHORT = EOFError, pickle.UnpicklingError


class ForkEnd(NamedTuple):
    """How a fork ended.

    - `value`: what the function returned, or None if it did not.
    - `status`: the exit status, or minus the signal. SIGALRM means that the time ran out.
    - `has_raised`: whether the function raised, or its value could not be pickled.
    """

    value: Any
    status: int
    has_raised: bool = False


class ForkResult(NamedTuple):
    """The `value` and `status` of a `ForkEnd`, and the fork's standard output and error."""

    value: Any
    status: int
    output: str


def run_in_fork(function: Callable[[], object], seconds: float, stacks: int | None) -> ForkEnd:
    """Call a function that does not use the GPU, and end it after that many seconds.

    If it crashes or hangs, its Python stacks go to the file descriptor `stacks`, if there is one.
    """
    if sys.platform != "linux":
        raise UnsupportedError("running in a fork needs Linux")
    reader, writer = os.pipe()
    with warnings.catch_warnings():
        # Python and JAX warn about forking with other threads, but the fork needs none of them.
        warnings.simplefilter("ignore")
        pid = os.fork()
    if pid == 0:
        try:
            gc.freeze()  # Freeing one of the parent's arrays would call the GPU's driver.
            _prepare(stacks)
            with os.fdopen(writer, "wb") as pipe:
                pipe.write(_pickled_end(function))
        finally:
            os._exit(1)
    os.close(writer)
    end: ForkEnd | None = None
    try:
        if wait([reader], seconds):
            with open(reader, "rb", closefd=False) as answer, suppress(*_CUT_SHORT):
                end = pickle.load(answer)
        else:
            end = ForkEnd(None, -signal.SIGALRM)
            os.kill(pid, signal.SIGALRM)
            wait([reader], _GRACE_SECONDS)
    finally:  # Also after Ctrl-C, or another plugin's timeout.
        os.close(reader)
        os.kill(pid, signal.SIGKILL)
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)  # If it leads a group, the programs that it has started.
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return end or ForkEnd(None, status)


def _pickled_end(function: Callable[[], object]) -> bytes:
    """Protocol 5 spares a copy of each array, on both sides."""
    try:
        return pickle.dumps(ForkEnd(function(), 0), protocol=5)
    except BaseException:
        return pickle.dumps(ForkEnd(None, 1, has_raised=True))


def _prepare(stacks: int | None) -> None:
    """Make the fork end with its parent or at SIGALRM, and crash with no output or core file."""
    if sys.platform != "linux":  # For mypy on Windows; `run_in_fork` has already refused.
        return
    import resource

    die_with_parent()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    if stacks is None:
        faulthandler.disable()
    else:
        faulthandler.enable(stacks)
        faulthandler.register(signal.SIGALRM, stacks, chain=True)


def call_in_fork(function: Callable[[], object], seconds: int) -> ForkResult:
    """Run a compiler in a fork. Keep its output, and end the programs that it starts with it."""
    if sys.platform != "linux":
        raise UnsupportedError("compiling in a fork needs Linux")
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output:

        def call() -> object:
            os.setpgid(0, 0)
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)
            return function()

        end = run_in_fork(call, seconds, stacks=None)
        output.seek(0)
        return ForkResult(end.value, end.status, output.read())
