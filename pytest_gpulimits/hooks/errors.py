"""Keep one test's GPU errors from reaching the next, and charge a fault to its own test."""

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from . import outcomes
from .run import Run, gpu_test_key

if TYPE_CHECKING:
    from ..hardware.records import DeviceError

_left_key = pytest.StashKey[list["DeviceError"]]()


class Errors:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._culprit: str | None = None  # The test whose fault spoiled this process.

    def _drain(self) -> tuple[list["DeviceError"], "DeviceError | None"]:
        """The last errors, and the fault that the device's work ended in."""
        from ..hardware.process import synchronize

        machine = self._run.machine
        errors = machine.take_last_errors()  # First: on HIP 6 any other call erases the error.
        fault = synchronize()
        if fault:
            machine.take_last_errors()
        return errors, fault

    # Registered before Guards, so it runs after that has skipped what it must.
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if test := item.stash.get(gpu_test_key, None):
            _, fault = self._drain()
            if fault:
                test.error = (
                    f"not run: {self._culprit or 'code before this test'} left the GPU unusable in "
                    f"this process, with {fault}. Deselect or fix that, and run the rest again"
                )
                pytest.fail(test.error, pytrace=False)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        test = item.stash.get(gpu_test_key, None)
        if test is None:
            return (yield)
        errors, fault = self._drain()  # Before the report, as printing an array calls the runtime.
        report = yield
        if fault and not (self._culprit or test.error or test.skip):
            self._culprit = item.nodeid
            message = f"the GPU faulted during this test's {call.when}: {fault}"
            outcomes.make_failed(
                report, f"{message}\n\n{report.longreprtext}" if report.failed else message
            )
        if not fault:
            self._culprit = None
        left = item.stash.setdefault(_left_key, [])
        if not (fault or test.demands.clear_last_error or test.error or test.skip):
            left += errors
        if call.when == "teardown" and left:  # Not sooner: a recwarn fixture would swallow it.
            names = ", ".join(dict.fromkeys(map(str, left)))
            outcomes.advise(
                item,
                f"{item.nodeid} left the last error set: {names}. It has been cleared; "
                "if the test fails a call on purpose, mark it clear_last_error",
            )
            left.clear()
        return report
