"""Keep one test's GPU errors from reaching the next, and fail the test that caused a fault."""

import pytest

from ... import frameworks
from ...hardware.native.process import synchronize
from ...hardware.specs.records import DeviceError
from ...hardware.specs.sizes import format_size
from ...machine.pools import IDLE_BYTES
from ...machine.recovery import can_reset, hush_destructors
from .. import compat, outcomes
from ..state import RunState
from .running import GpuTest


def _take_errors(run: RunState) -> tuple[list[DeviceError], DeviceError | None]:
    """Clear and return the runtimes' last errors. Wait for the device, and return its fault."""
    errors = run.machine.take_last_errors()  # First: on HIP 6 any other call erases the error.
    fault = None if frameworks.is_capturing() else synchronize()
    if fault:
        run.machine.take_last_errors()
        hush_destructors()
    return errors, fault


def clear_stale_errors(run: RunState, test: GpuTest) -> None:
    """Clear the errors that earlier code has left, without blaming this test."""
    if not run.fault and (fault := _take_errors(run)[1]):
        run.fault = f"code before this test left the GPU unusable, with {fault}"
        test.advice.append(f"{run.fault}; if that was a test, --gpu-all-tests will name it")


def note_death(test: GpuTest, cause: str) -> None:
    """For the run record: the test's process died, or was killed at its time limit."""
    test.fault = cause


def require_usable_gpu(run: RunState) -> None:
    """Refuse to run a test in a process that has faulted and could not hand its tests over."""
    if run.fault:
        raise outcomes.CannotRun(
            f"not run: {run.fault}. Deselect or fix that, and run the rest again"
        )


def check(run: RunState, test: GpuTest) -> DeviceError | None:
    """Note the last errors of the phase that has just ended. Return its fault, if it has one."""
    if run.fault:
        return None
    errors, fault = _take_errors(run)
    if fault:
        test.fault = str(fault)
        run.fault = f"{test.item.nodeid} left the GPU unusable, with {fault}"
        _advise_of_lost_memory(run, test)
    elif not (test.requirements.clear_last_error or test.decision.error or test.skip):
        test.last_errors += errors
    return fault


def _advise_of_lost_memory(run: RunState, test: GpuTest) -> None:
    """Warn of memory that cannot be freed: without isolation, this process stays to supervise."""
    pools, settings = run.machine.pools, run.settings
    lost = pools.total() - pools.unshrinkable()
    if lost > IDLE_BYTES and not (settings.isolate or settings.timeout or can_reset()):
        test.advice.append(
            f"up to {format_size(lost)} of the GPU may stay allocated until the run ends, as JAX "
            "would not survive the reset that frees it after a fault; add --gpu-isolate"
        )


def blame(
    test: GpuTest, fault: DeviceError | None, call: pytest.CallInfo[None], report: pytest.TestReport
) -> None:
    """Fail the report of the phase that faulted."""
    if fault:
        compat.forbid_rerun(test.item, report.when)
        if not (call.excinfo and getattr(call.excinfo.value, "explains_fault", False)):
            message = f"the GPU faulted during this test's {report.when}: {fault}"
            parts = [message, outcomes.rerun_advice(test.item)]
            if report.failed:
                parts.append(report.longreprtext)
            outcomes.make_failed(report, "\n\n".join(parts))
    elif test.fault and call.when == "teardown" and report.failed:
        # Every GPU call fails after a fault. The test has been failed for that already.
        report.outcome, report.longrepr = "passed", None


def advise_of_last_errors(test: GpuTest) -> None:
    if test.last_errors and not (test.fault or test.out_of_memory):
        names = ", ".join(dict.fromkeys(map(str, test.last_errors)))
        test.advice.append(
            f"{test.item.nodeid} left the last error set: {names}. It has been cleared; "
            "if the test fails a call on purpose, mark it clear_last_error"
        )
    test.last_errors.clear()
