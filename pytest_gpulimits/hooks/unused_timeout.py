"""Warn if --gpu-timeout is set in a run that has no GPU test, and so limits nothing."""

import warnings

import pytest

from ..exceptions import GpuLimitsWarning
from .reporting.collect import FACTS

_MESSAGE = (
    "--gpu-timeout timed no test, as it covers GPU tests alone and this run had none; "
    "add --gpu-all-tests to time every test"
)


class UnusedTimeout:
    """The plugin that gives the warning, in the process that prints the summary.

    It waits for the end of the run, because a test may become a GPU test only as it runs.
    """

    def __init__(self) -> None:
        self._any_test = self._any_gpu_test = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._any_test = True
        if hasattr(report, FACTS):
            self._any_gpu_test = True

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._any_test and not self._any_gpu_test:
            config = session.config
            # Recorded rather than raised, so that `-W error` cannot stop the reports being written.
            warning = warnings.WarningMessage(
                _MESSAGE, GpuLimitsWarning, str(config.inipath or config.rootpath), 0
            )
            config.hook.pytest_warning_recorded.call_historic(
                kwargs={
                    "warning_message": warning,
                    "when": "config",
                    "nodeid": "",
                    "location": None,
                }
            )
