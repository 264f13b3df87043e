"""Make a run in a forked process: on the emulator, a bad kernel can crash or hang its process."""

import signal
import sys
import tempfile
from dataclasses import dataclass, replace
from functools import partial

from ...exceptions import is_explained
from ...hardware.native.forking import run_in_fork
from . import stacks
from .outcome import Outcome, Status
from .variation import Backend, Variation

__tracebackhide__ = is_explained


@dataclass(frozen=True)
class Forked:
    """On Linux, makes each run of `inner` in a fork, which is ended at its time limit."""

    inner: Backend

    def run(self, variation: Variation) -> Outcome:
        """If the run raises, as `pytest.fail` does, it is made again in this process.

        The exception then keeps its type and its traceback, which a pipe cannot carry.
        """
        run = partial(self.inner.run, variation)
        if sys.platform != "linux":
            return run()
        with tempfile.TemporaryFile("w+", errors="replace") as stack_file:
            end = run_in_fork(run, variation.time_limit, stack_file.fileno())
            if end.has_raised:
                return run()
            outcome: Outcome = end.value or _death(end.status, variation.time_limit)
            stack_file.seek(0)
            return replace(outcome, notes=(*outcome.notes, *stacks.notes(stack_file.read())))


def _death(status: int, time_limit: float) -> Outcome:
    """Return the outcome of a run whose fork has ended without giving one."""
    if status >= 0:
        return Outcome(Status.FAULT, f"the op ends its process, with status {status}")
    name = signal.Signals(-status).name
    if name == "SIGALRM":
        hang = f"the op hangs: it has not ended after {time_limit:.0f} s"
        return Outcome(Status.TIMEOUT, hang, seconds=time_limit)
    if name == "SIGKILL":  # As from the kernel's out-of-memory killer.
        return Outcome(Status.NO_MEMORY, "the op's process was killed before it gave a result")
    return Outcome(Status.FAULT, f"the op ends in {name}")
