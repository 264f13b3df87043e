"""--gpu-fence and the `fence` marker: fence a test's allocations, and explain what that finds."""

import sys
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from ... import frameworks
from ...arrays.fence import Fence, the_fence
from ...arrays.fence.tracing import MOST_SECONDS, Tracer
from ...exceptions import KernelFaultError, is_explained
from ...frameworks.fencing import lacking_feature
from ...hardware.specs.records import DeviceError
from ...launch import current
from ...launch.device import emulated_launch_observers
from .. import compat, outcomes
from ..skipping.decide import lacks_device
from ..state import RunState
from .running import Fencing, GpuTest

__tracebackhide__ = is_explained

_MOST_WRITES = 5  # That a message lists.
_POISON_HINT = (
    "Under the fence, memory that nothing has written reads as NaN, or -1. So do freed memory, and "
    "the bytes just outside an array. If this test passes without the fence, look for an output "
    "that is not written in full, or a read outside an array."
)


class _Note(NamedTuple):
    """Why a test is being run again in a new process.

    finding: what the fence found, which this attempt traces. Empty if the process was killed.
    uses_triton: whether Triton and torch had been imported.
    obstacle: why this attempt must run unfenced, in place of a finding.
    """

    finding: str = ""
    uses_triton: bool = False
    obstacle: str | None = None


def start(run: RunState, test: GpuTest) -> None:
    """Put the fence up, unless something rules that out for this test."""
    fencing = test.fencing = Fencing()
    attempt = current.previous_attempt()
    note = attempt.note if attempt and isinstance(attempt.note, _Note) else None
    if not test.wants_fence(run):
        fencing.gaps.append("it opts out")
    elif lacks_device(test.requirements, run.machine):
        fencing.gaps.append("there is no GPU")
    elif note and note.obstacle:
        fencing.gaps.append(note.obstacle)
    else:
        fence, device = the_fence(), run.machine.device
        if earlier := _describe(fence):
            test.advice.append(f"code before {test.item.nodeid}, in no fenced test, made {earlier}")
        scope = fencing.scope = test.cleanups.enter_context(ExitStack())
        scope.callback(fence.trim)
        scope.enter_context(fence.up(run.machine, fencing.gaps))
        fencing.before = fence.counts()
        if device.emulated:
            emulated_launch_observers.append(_check_launch)
            scope.callback(emulated_launch_observers.remove, _check_launch)
        elif attempt and note:
            fencing.finding = note.finding or attempt.death
            fencing.tracer = Tracer(fence, device, str(test.item.path))
            scope.enter_context(fencing.tracer.tracing(triton=note.uses_triton or _uses_triton()))
        elif run.machine.aborts_on_fault():
            current.rerun_if_killed(_Note())


def lower(fencing: Fencing, reason: str) -> None:
    """Leave the rest of the test unfenced. What it has done so far is still checked."""
    if fencing.scope:
        fencing.finding = fencing.finding or _describe(the_fence())
        fencing.gaps.append(reason)
        _take_down(fencing)


def check(
    run: RunState, fencing: Fencing, call: pytest.CallInfo[None], fault: DeviceError | None
) -> str | None:
    """Return what the fence has found in this phase. First run the test again, to trace that."""
    if not fencing.scope:
        finding, fencing.finding = fencing.finding, None
        return finding
    fence, tracer, finding = the_fence(), fencing.tracer, None
    if fault:
        finding = f"the GPU faulted during this test's {call.when}: {fault}"
    elif not run.fault and not frameworks.is_capturing():
        finding = _describe(fence)
    if tracer:
        finding = _traced(fencing, tracer, finding, call)
    elif finding and not run.machine.device.emulated:
        _rerun(run, _Note(finding, _uses_triton()))
    elif call.excinfo and not finding and (obstacle := _obstacle(fence, fencing, call)):
        _rerun(run, _Note(obstacle=obstacle))
    if call.when == "teardown":
        _take_down(fencing)
    return finding


def blame(
    test: GpuTest, finding: str | None, call: pytest.CallInfo[None], report: pytest.TestReport
) -> None:
    """Fail the report with the finding. Without one, say that poison may explain a failure."""
    error = call.excinfo.value if call.excinfo else None
    if finding:
        compat.forbid_rerun(test.item, report.when)
        parts = [finding, outcomes.rerun_advice(test.item), *[report.longreprtext] * report.failed]
        outcomes.make_failed(report, "\n\n".join(parts))
    elif test.fencing and test.fencing.scope and isinstance(error, AssertionError):  # noqa: SIM102
        if report.failed and (add_section := getattr(report.longrepr, "addsection", None)):
            add_section("gpulimits", _POISON_HINT)


def _take_down(fencing: Fencing) -> None:
    scope, fencing.scope = fencing.scope, None
    if scope and (before := fencing.before):
        fencing.allocations = the_fence().counts().allocations - before.allocations
        scope.close()


def _rerun(run: RunState, note: _Note) -> None:
    if not run.config.getoption("usepdb", False):
        current.rerun_in_new_process(note)


def _uses_triton() -> bool:
    return bool(sys.modules.get("triton") and sys.modules.get("torch"))


def _describe(fence: Fence) -> str | None:
    """Describe the writes to pads since the last check, once the device is done."""
    writes = list(dict.fromkeys(map(str, fence.damage())))
    more = len(writes) - _MOST_WRITES
    return "\nand ".join([*writes[:_MOST_WRITES], *[f"{more:,} more"] * (more > 0)]) or None


def _check_launch(kernel: str) -> None:
    """An emulated launch is synchronous, so it can be blamed with no second run."""
    if writes := _describe(the_fence()):
        raise KernelFaultError(f"{kernel} made {writes}")


def _traced(
    fencing: Fencing, tracer: Tracer, finding: str | None, call: pytest.CallInfo[None]
) -> str | None:
    """Return the first run's finding once: with its culprit, or else after teardown.

    The report of a call is too soon for that, as it may be a subtest's.
    """
    first = fencing.finding
    if first is None or not (tracer.culprit or finding or call.when == "teardown"):
        return finding
    fencing.finding = None
    if tracer.culprit:
        return f"{first}\n{tracer.culprit}"
    if tracer.seconds > MOST_SECONDS:
        return f"{first}\nA second run found no culprit in {MOST_SECONDS} s of checking launches."
    if finding:
        return f"{first}\nA second run did the same, but in no launch that could be checked."
    return (
        f"{first}\nThat did not happen again in a second run with synchronous launches, so it may "
        "depend on a race, on random values or on an earlier test."
    )


def _obstacle(fence: Fence, fencing: Fencing, call: pytest.CallInfo[None]) -> str | None:
    """If the phase may have failed only for what the fence cannot do, return that."""
    assert call.excinfo is not None
    if fencing.before and fence.counts().refused > fencing.before.refused:
        return "it ran out of memory under the fence"
    return lacking_feature(call.excinfo.value)
