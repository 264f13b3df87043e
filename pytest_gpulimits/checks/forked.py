"""Make a run in a forked process: on the emulator, a bad kernel can crash or hang its process."""

import faulthandler
import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress

from ..hardware.native.children import die_with_parent
from .results import Outcome


def in_fork(run: Callable[[], Outcome], seconds: float | None) -> Outcome:
    """Return the run's outcome. A crash, or no result within `seconds`, counts as a fault.

    If the run raises, as `pytest.fail` does, it is made again in this process. The exception then
    keeps its type and its traceback, which a pipe cannot carry.
    """
    if sys.platform != "linux":
        return run()
    reader, writer = multiprocessing.Pipe(duplex=False)
    with warnings.catch_warnings():
        # Python and JAX warn about forking with other threads, but the fork needs none of them.
        warnings.simplefilter("ignore")
        pid = os.fork()
    if pid == 0:
        try:
            _prepare()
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
    finally:
        reader.close()
        os.kill(pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if answer is not None:
        return answer if isinstance(answer, Outcome) else run()
    if status >= 0:
        return Outcome(fault=f"the op ends its process, with status {status}")
    if -status == signal.SIGKILL:  # As from the kernel's out-of-memory killer.
        return Outcome(shortage="the op's process was killed before it gave a result")
    return Outcome(fault=f"the op ends in {signal.Signals(-status).name}")


def _prepare() -> None:
    """Make the fork end with its parent, and crash without a traceback or a core file."""
    if sys.platform == "linux":
        import resource

        die_with_parent()
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
