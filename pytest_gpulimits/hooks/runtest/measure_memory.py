"""Measure a test's peak device memory, and how much it leaves allocated."""

import pytest

from ...machine.usage import usage
from .free_memory import leaked_bytes
from .running import GpuTest


def start(test: GpuTest) -> None:
    test.cleanups.enter_context(usage.watching())


def after_phase(test: GpuTest, report: pytest.TestReport) -> None:
    if report.when == "setup":
        usage.settle()  # What the fixtures have allocated is not the test's leak.
        test.peak, test.left, test.passed = None, None, False
    elif report.when == "call":
        test.peak, test.passed = usage.peak(), report.passed
    elif test.passed:  # A failed test's arrays are still held by its traceback.
        test.left = leaked_bytes(usage.growth)
