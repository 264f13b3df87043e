"""The state that the steps share for one running GPU test.

Each field has one writer, which its class's docstring names. Everything else only reads it.
"""

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from ...launch.current import CheckLog
from ..state import RunState

if TYPE_CHECKING:
    from ...arrays.fence.native import Counts
    from ...arrays.fence.tracing import Tracer
    from ...arrays.fence.unwritten import ComparisonChecker
    from ...exceptions import KernelFaultError
    from ...hardware.specs.records import DeviceError
    from ...report.record import ReservationRecord
    from ..skipping.decide import Skip
    from ..skipping.requirements import Requirements
    from .fence_reruns import FenceNote


class Decision(NamedTuple):
    """Whether a test runs here. `error` says why it cannot, if that should fail it."""

    requirements: "Requirements"
    skip: "Skip | None" = None
    error: str | None = None


@dataclass
class Fencing:
    """The fence around one test, if --gpu-fence or its marker asks for one.

    note: what earlier attempts at the test have learnt.
    comparisons: what looks for poison in the arrays that it compares.
    gaps: the reasons why some or all of its allocations are not fenced.
    scope: closing it takes the fence down. None while the fence is not up.
    before: the fence's counts when it went up.
    allocations: how many it had served when it last went down.
    writes: the writes to pads that were found as it went down for a check, until they are reported.
    errors: what the emulator has raised for bad accesses in this phase.
    untraced: the finding of the attempt before, until it is reported.
    tracer: in a second run, what searches for the culprit.
    """

    note: "FenceNote"
    comparisons: "ComparisonChecker"
    gaps: list[str] = field(default_factory=list)
    scope: ExitStack | None = None
    before: "Counts | None" = None
    allocations: int = 0
    writes: str | None = None
    errors: list["KernelFaultError"] = field(default_factory=list)
    untraced: str | None = None
    tracer: "Tracer | None" = None


@dataclass
class GpuTest:
    """One GPU test, from before its set-up until after its teardown.

    decision: what its markers mean on this machine. Written by lifecycle.py.
    advice: warnings to show in the test's name. Any step may append one.
    cleanups: what to undo when the test ends. Any step may push a callback.

    Written by runtest/reserve_memory.py:
    claimed: the bytes of device memory reserved for it. None if it holds no claim.
    wait: the seconds that it waited for them.
    refusal: the skip to report if it did not get them.

    Written by runtest/device_errors.py:
    fault: the GPU fault that it caused.
    last_errors: the errors that it left set in a runtime.

    Written by runtest/measure_memory.py:
    peak, left: the most bytes that it had allocated, and those that it never freed.
    passed: whether its call passed, without which `left` is not measured.

    Written by runtest/free_memory.py:
    pooled_before: the bytes in use in the frameworks' pools when it began.
    exceptions: those that it raised, whose tracebacks may hold arrays.

    out_of_memory: the skip that replaced its out-of-memory error. Written by runtest/failures.py.
    trials: what `gpu_check` tried, as a `Trial` for each. `gpu_check` appends.
    check_log: how `gpu_check` reaches `trials` and the settings. Written by runtest/checks.py.
    fencing: its fence, if it asks for one. Written by runtest/fence.py.
    facts: its entry in the run record so far. Written by reporting/annotate.py.
    reservations: the memory that it reserved while it ran. Written by reporting/reservations.py.
    """

    item: pytest.Item
    decision: Decision
    advice: list[str] = field(default_factory=list)
    cleanups: ExitStack = field(default_factory=ExitStack)
    claimed: int | None = None
    wait: float = 0
    refusal: "Skip | None" = None
    fault: str | None = None
    last_errors: list["DeviceError"] = field(default_factory=list)
    peak: int | None = None
    left: int | None = None
    passed: bool = False
    pooled_before: int = 0
    exceptions: list[BaseException] = field(default_factory=list)
    out_of_memory: "Skip | None" = None
    trials: list[Any] = field(default_factory=list)
    check_log: CheckLog | None = None
    fencing: Fencing | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    reservations: list["ReservationRecord"] = field(default_factory=list)

    @property
    def requirements(self) -> "Requirements":
        return self.decision.requirements

    def wants_fence(self, run: RunState) -> bool:
        marked = self.requirements.fence
        return run.settings.fence if marked is None else marked

    @property
    def skip(self) -> "Skip | None":
        """Why the test must not start, if it is to be skipped."""
        return self.decision.skip or self.refusal
