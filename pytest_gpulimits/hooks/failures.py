"""Restate the failures that are not the fault of the code under test."""

import re
from collections.abc import Generator

import pytest

from ..exceptions import MissingToolError, UnsupportedError
from . import outcomes
from .run import Run, gpu_test_key

_OUT_OF_MEMORY = re.compile(
    r"out of memory|ErrorMemoryAllocation|OutOfMemory|OUT_OF_MEMORY|ALLOC_FAILED"
)


def is_out_of_memory(error: BaseException) -> bool:
    """CuPy and NumPy raise MemoryErrors. torch and the runtimes' bindings say it in words."""
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and bool(_OUT_OF_MEMORY.search(repr(error)))
    )


class Failures:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._reported_tools: set[str] = set()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        test = item.stash.get(gpu_test_key, None)
        if test is None or call.excinfo is None:
            return report
        error = call.excinfo.value
        if isinstance(error, MissingToolError):
            # The run fails once, with one message. The other tests show as not run, and why.
            if str(error) in self._reported_tools:
                outcomes.make_skipped(report, item, str(error).partition(";")[0])
            else:
                self._reported_tools.add(str(error))
                outcomes.make_failed(report, str(error))
        elif isinstance(error, UnsupportedError):
            outcomes.make_skipped(report, item, str(error))
        elif isinstance(error, pytest.fail.Exception) and error.msg == test.error and test.error:
            outcomes.make_failed(report, test.error)  # No xfail mark may hide it.
        elif test.demands.vram and test.demands.vram.oom == "skip" and is_out_of_memory(error):
            said = str(error).strip().partition("\n")[0] or type(error).__name__
            label = self._run.machine.device.label
            outcomes.make_skipped(report, item, f"ran out of memory on {label}: {said}")
        return report
