"""Make a run in a forked process: on the emulator, a bad kernel can crash or hang its process."""

import faulthandler
import multiprocessing
import os
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress

from ...hardware.native.children import die_with_parent
from ..oracles.results import Outcome
from . import stacks

_STACK_SECONDS = 1  # How long a fork that hangs gets to write its stacks.


def in_fork(run: Callable[[], Outcome], seconds: float | None) -> Outcome:
    """Return the run's outcome. A crash, or no result within `seconds`, counts as a fault.

    If the run raises, as `pytest.fail` does, it is made again in this process. The exception then
    keeps its type and its traceback, which a pipe cannot carry.
    """
    with tempfile.TemporaryFile("w+", errors="replace") as stack_file:
        outcome = _fork(run, seconds, stack_file.fileno())
        if outcome and outcome.fault:
            stack_file.seek(0)
            outcome.notes += stacks.notes(stack_file.read())
    return outcome or run()


def _fork(run: Callable[[], Outcome], seconds: float | None, stack_file: int) -> Outcome | None:
    """Make the run in a fork. Return None if it raises, or if this system is not Linux.

    If the fork crashes or hangs, its Python stacks go to the file descriptor `stack_file`.
    """
    if sys.platform != "linux":
        return None
    reader, writer = multiprocessing.Pipe(duplex=False)
    with warnings.catch_warnings():
        # Python and JAX warn about forking with other threads, but the fork needs none of them.
        warnings.simplefilter("ignore")
        pid = os.fork()
    if pid == 0:
        try:
            _prepare(stack_file)
            try:
                writer.send(run())
            except BaseException:
                writer.send("raised")
        finally:
            os._exit(1)
    writer.close()
    hang = f"the op hangs: it has not ended after {seconds or 0:.0f} s"
    answer: object = Outcome(fault=hang, timed_out=True)
    try:
        if reader.poll(seconds):
            answer = None
            with suppress(EOFError):
                answer = reader.recv()
        else:
            os.kill(pid, signal.SIGABRT)
            reader.poll(_STACK_SECONDS)
    finally:
        reader.close()
        os.kill(pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if answer is not None:
        return answer if isinstance(answer, Outcome) else None
    if status >= 0:
        return Outcome(fault=f"the op ends its process, with status {status}")
    if -status == signal.SIGKILL:  # As from the kernel's out-of-memory killer.
        return Outcome(shortage="the op's process was killed before it gave a result")
    return Outcome(fault=f"the op ends in {signal.Signals(-status).name}")


def _prepare(stack_file: int) -> None:
    """Make the fork end with its parent, and crash without output or a core file."""
    if sys.platform == "linux":
        import resource

        die_with_parent()
        faulthandler.enable(stack_file)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
