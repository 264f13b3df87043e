"""--gpu-fence and the `fence` marker: fence a test's allocations, and explain what that finds."""

import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pytest

from ... import frameworks
from ...arrays.fence import MALLOC_ALIGNMENT, TIGHT_ALIGNMENT, Fence, the_fence
from ...arrays.fence.tracing import MOST_SECONDS, Tracer
from ...arrays.fence.unwritten import ComparisonChecker
from ...exceptions import KernelError, KernelFaultError, is_explained
from ...frameworks.fencing import comparisons, lacking_feature
from ...hardware.native.process import synchronize
from ...hardware.specs.records import DeviceError
from ...launch import current
from ...launch.device import emulated_launch_observers, launch_error_observers
from ...launch.emulator_backend import finding_races
from ...sanitizer import running as sanitizer
from .. import compat, outcomes
from ..skipping.decide import lacks_device
from ..state import RunState
from .fence_reruns import FenceNote, carrying_notes_of_checks, read_note
from .running import Fencing, GpuTest

__tracebackhide__ = is_explained

_MOST_LISTED = 5  # Findings in one message.
_POISON_HINT = (
    "Under the fence, memory that nothing has written reads as NaN, or -1. So do freed memory, and "
    "the bytes just outside an array. If this test passes without the fence, look for an output "
    "that is not written in full, or a read outside an array."
)
_ALIGNED_GAP = (
    f"it failed with arrays aligned to {TIGHT_ALIGNMENT} bytes, so got {MALLOC_ALIGNMENT}, and a "
    "read just past an array may not fault"
)
_RACES_GAP = "an emulated launch was not checked for races to its end"
_SUSPECTS_GAP = "it compares arrays that may be unwritten, and could not be run again to tell"

_MISALIGNED_ADDRESS = 716  # CUDA's code for that fault.
# How a library refuses a pointer: in words, by an assertion on it, or by a status such as
# CUSPARSE_STATUS_INVALID_VALUE.
_REFUSED_POINTER = re.compile(
    r"align(?:ed|ment)|data_ptr|\.ptr\b|\b(?:cu|hip|roc)(?:blas|sparse|tensor|dnn|solver|fft)",
    re.IGNORECASE,
)


def start(run: RunState, test: GpuTest) -> None:
    """Put the fence up, unless something rules that out for this test."""
    note = read_note(current.previous_attempt())
    fencing = test.fencing = Fencing(note, ComparisonChecker(note.suspects))
    if not test.wants_fence(run):
        fencing.gaps.append("it opts out")
    elif lacks_device(test.requirements, run.machine):
        fencing.gaps.append("there is no GPU")
    elif note.obstacle:
        fencing.gaps.append(note.obstacle)
    else:
        fence = the_fence()
        if earlier := _describe(fence):
            test.advice.append(f"code before {test.item.nodeid}, in no fenced test, made {earlier}")
        if note.aligned:
            fencing.gaps.append(_ALIGNED_GAP)
        if note.finding:
            fencing.untraced = note.finding
            fencing.tracer = Tracer(fence, run.machine.device, str(test.item.path))
        _put_up(run, test, fencing)


@contextmanager
def lowered(run: RunState, test: GpuTest, reason: str) -> Iterator[None]:
    """Take the fence down for a check. What the test has done before it is still checked."""
    fencing = test.fencing
    assert fencing is not None
    was_up = fencing.scope is not None
    if was_up:
        fencing.writes = fencing.writes or _describe(the_fence())
        the_fence().note_gap(reason)
        _take_down(fencing)
    try:
        with carrying_notes_of_checks(fencing.note):
            yield
    finally:
        if was_up and not synchronize():  # After a fault nothing more can be allocated.
            the_fence().damage()  # The check's own, which it reports itself.
            _put_up(run, test, fencing)


def check(
    run: RunState, fencing: Fencing, call: pytest.CallInfo[None], fault: DeviceError | None
) -> str | None:
    """Return what the fence has found in this phase. First run the test again, if that helps."""
    found = [*map(str, fencing.errors), fencing.writes]
    fencing.writes = None
    if not fencing.scope:  # It is not fenced, or a check has left the GPU unusable.
        untraced, fencing.untraced = fencing.untraced, None
        return _joined([untraced, *found])
    if fault:
        found.append(f"the GPU faulted during this test's {call.when}: {fault}")
    elif not run.fault and not frameworks.is_capturing():
        found.append(_describe(the_fence()))
    finding = _joined(found)
    if fencing.tracer:
        finding = _traced(fencing, fencing.tracer, finding, call)
    elif note := _note_for_rerun(run, fencing, call, fault, finding):
        if not run.config.getoption("usepdb", False):
            current.rerun_in_new_process(note)
        if note.suspects != fencing.note.suspects:
            the_fence().note_gap(_SUSPECTS_GAP)
    if call.when == "teardown":
        _take_down(fencing)
    return finding


def blame(
    test: GpuTest, finding: str | None, call: pytest.CallInfo[None], report: pytest.TestReport
) -> None:
    """Fail the report with the finding. Without one, say that poison may explain a failure."""
    fencing, error = test.fencing, call.excinfo.value if call.excinfo else None
    assert fencing is not None
    is_reported = report.failed and fencing.errors == [error]
    fencing.errors.clear()
    if finding:
        compat.forbid_rerun(test.item, report.when)
        if not is_reported:
            parts = [finding, outcomes.rerun_advice(test.item)]
            if report.failed:
                parts.append(report.longreprtext)
            outcomes.make_failed(report, "\n\n".join(parts))
    elif fencing.scope and isinstance(error, AssertionError):  # noqa: SIM102
        if report.failed and (add_section := getattr(report.longrepr, "addsection", None)):
            add_section("gpulimits", _POISON_HINT)


def _put_up(run: RunState, test: GpuTest, fencing: Fencing) -> None:
    fence, note, checker = the_fence(), fencing.note, fencing.comparisons
    alignment = MALLOC_ALIGNMENT if note.aligned else TIGHT_ALIGNMENT
    scope = fencing.scope = test.cleanups.enter_context(ExitStack())
    scope.callback(fence.trim)
    scope.enter_context(
        fence.up(run.machine, fencing.gaps, poison=checker.poison, alignment=alignment)
    )
    scope.enter_context(comparisons.observing(checker.on_match, fence.note_gap))
    fencing.before = fence.counts()
    if run.machine.device.emulated:
        scope.enter_context(_checking_emulated_launches(fencing.errors))
    elif fencing.tracer:
        scope.enter_context(fencing.tracer.tracing(triton=note.uses_triton or _uses_triton()))
    elif run.machine.aborts_on_fault():
        current.rerun_if_killed(note)


def _take_down(fencing: Fencing) -> None:
    scope, fencing.scope = fencing.scope, None
    if scope and (before := fencing.before):
        fencing.allocations += the_fence().counts().allocations - before.allocations
        scope.close()


@contextmanager
def _checking_emulated_launches(errors: list[KernelFaultError]) -> Iterator[None]:
    """An emulated launch is synchronous, so it can be blamed with no second run.

    Each error is also added to `errors`, as the test may catch it, or be expected to fail.
    """

    def check_launch(kernel: str) -> None:
        if any(each.gap for each in launches):
            the_fence().note_gap(_RACES_GAP)
        writes, races = _describe(the_fence()), _joined([each.text for each in launches])
        launches.clear()
        if text := f"{kernel} made {writes}" if writes else races:
            errors.append(KernelFaultError(text))
            raise errors[-1]

    def keep_fault(error: KernelError) -> None:
        if isinstance(error, KernelFaultError):
            errors.append(error)

    emulated_launch_observers.append(check_launch)
    launch_error_observers.append(keep_fault)
    try:
        with finding_races() as launches:
            yield
    finally:
        emulated_launch_observers.remove(check_launch)
        launch_error_observers.remove(keep_fault)


def _note_for_rerun(
    run: RunState,
    fencing: Fencing,
    call: pytest.CallInfo[None],
    fault: DeviceError | None,
    finding: str | None,
) -> FenceNote | None:
    """If another attempt would tell more than this phase has, return the note for it."""
    note, is_gpu = fencing.note, not run.machine.device.emulated
    can_align = is_gpu and not note.aligned
    if can_align and fault and fault.code == _MISALIGNED_ADDRESS:
        return note._replace(aligned=True)
    if finding:
        return note._replace(finding=finding, uses_triton=_uses_triton()) if is_gpu else None
    if call.excinfo:
        if obstacle := _obstacle(the_fence(), fencing, call):
            return note._replace(obstacle=obstacle)
        if can_align and _REFUSED_POINTER.search(call.excinfo.exconly()):
            return note._replace(aligned=True)
    elif call.when == "call" and fencing.comparisons.suspects:
        return note._replace(suspects=tuple(fencing.comparisons.suspects))
    return None


def _joined(findings: list[str | None]) -> str | None:
    """Return the first few different findings as one message, or None if there are none."""
    different = list(dict.fromkeys(filter(None, findings)))
    if len(different) > _MOST_LISTED:
        different[_MOST_LISTED:] = [f"{len(different) - _MOST_LISTED:,} more"]
    return "\nand ".join(different) or None


def _uses_triton() -> bool:
    return bool(sys.modules.get("triton") and sys.modules.get("torch"))


def _describe(fence: Fence) -> str | None:
    """Describe the writes to pads since the last check, once the device is done."""
    return _joined([str(each) for each in fence.damage()])


def _traced(
    fencing: Fencing, tracer: Tracer, finding: str | None, call: pytest.CallInfo[None]
) -> str | None:
    """Return the first run's finding once: with its culprit, or else after teardown.

    The report of a call is too soon for that, as it may be a subtest's.
    """
    first = fencing.untraced
    if first is None or not (tracer.culprit or finding or call.when == "teardown"):
        return finding
    fencing.untraced = None
    if tracer.culprit:
        return "\n".join([first, tracer.culprit, *_line_of_fault(fencing, tracer)])
    if tracer.seconds > MOST_SECONDS:
        return f"{first}\nA second run found no culprit in {MOST_SECONDS} s of checking launches."
    if finding:
        return f"{first}\nA second run did the same, but in no launch that could be checked."
    return (
        f"{first}\nThat did not happen again in a second run with synchronous launches, so it may "
        "depend on a race, on random values or on an earlier test."
    )


def _line_of_fault(fencing: Fencing, tracer: Tracer) -> list[str]:
    """If one of the user's CUDA kernels has faulted, run the test under memcheck.

    That run would get the tight alignment, so a test that cannot take it is left out.
    """
    if fencing.note.aligned or not (tracer.faulted and sanitizer.is_available()):
        return []
    current.rerun_if_killed(None)  # That restarts --gpu-timeout.
    finding, obstacle = sanitizer.sanitize("memcheck", tracer.faulted)
    return [finding or obstacle or sanitizer.NOTHING_FOUND]


def _obstacle(fence: Fence, fencing: Fencing, call: pytest.CallInfo[None]) -> str | None:
    """If the phase may have failed only for what the fence cannot do, return that."""
    assert call.excinfo is not None
    if fencing.before and fence.counts().refused > fencing.before.refused:
        return "it ran out of memory under the fence"
    return lacking_feature(call.excinfo.value)
