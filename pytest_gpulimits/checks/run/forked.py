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
from dataclasses import dataclass, replace
from functools import partial

from ...exceptions import is_explained
from ...hardware.native.children import die_with_parent
from . import stacks
from .outcome import Outcome, Status
from .variation import Backend, Variation

__tracebackhide__ = is_explained

_STACK_SECONDS = 1  # How long a fork that hangs gets to write its stacks.


@dataclass(frozen=True)
class Forked:
    """Makes each run of `inner` in a fork, which is ended after the variation's time limit."""

    inner: Backend

    def run(self, variation: Variation) -> Outcome:
        """If the run raises, as `pytest.fail` does, it is made again in this process.

        The exception then keeps its type and its traceback, which a pipe cannot carry.
        """
        run = partial(self.inner.run, variation)
        with tempfile.TemporaryFile("w+", errors="replace") as stack_file:
            outcome = _fork(run, variation.time_limit, stack_file.fileno())
            if outcome is None:
                return run()
            stack_file.seek(0)
            return replace(outcome, notes=(*outcome.notes, *stacks.notes(stack_file.read())))


def _fork(run: Callable[[], Outcome], seconds: float, stack_file: int) -> Outcome | None:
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
    hang = f"the op hangs: it has not ended after {seconds:.0f} s"
    answer: object = Outcome(Status.TIMEOUT, hang, seconds=seconds)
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
        return Outcome(Status.FAULT, f"the op ends its process, with status {status}")
    if -status == signal.SIGKILL:  # As from the kernel's out-of-memory killer.
        return Outcome(Status.NO_MEMORY, "the op's process was killed before it gave a result")
    return Outcome(Status.FAULT, f"the op ends in {signal.Signals(-status).name}")


def _prepare(stack_file: int) -> None:
    """Make the fork end with its parent, and crash without output or a core file."""
    if sys.platform == "linux":
        import resource

        die_with_parent()
        faulthandler.enable(stack_file)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
