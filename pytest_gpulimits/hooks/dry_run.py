"""Start `--gpu-dry-run`. Without that option, neither torch nor Triton is imported or patched."""

from collections.abc import Generator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

from ..exceptions import InputError, UnsupportedError
from ..launch import current
from . import outcomes
from .options import Settings
from .reporting.selection import uses_gpu_check
from .state import run_key

if TYPE_CHECKING:
    from ..triton.dry.dry_run import DryRun

_started_key = pytest.StashKey[bool]()


def start(config: pytest.Config, settings: Settings) -> None:
    """Patch torch and Triton until the run ends, if this is a dry run and that is not yet done."""
    if not (settings.dry_run and settings.emulate) or config.stash.get(_started_key, False):
        return
    try:
        from ..triton.dry.dry_run import DryRun
    except ImportError as error:
        raise pytest.UsageError(
            f"--gpu-dry-run needs Triton, and torch 2.4 or later, whose CPU build will do: {error}"
        ) from None
    config.stash[_started_key] = True
    dry_run, stack = DryRun(settings.emulate), ExitStack()
    config.add_cleanup(stack.close)
    try:
        stack.enter_context(dry_run.installed())
    except InputError as error:
        raise pytest.UsageError(f"--gpu-dry-run: {error}") from None
    current.dry_runs.append(dry_run)
    stack.callback(current.dry_runs.remove, dry_run)
    config.pluginmanager.register(_CudaTensors(dry_run))


class _CudaTensors:
    """Lets test modules and tests make their tensors on "cuda".

    A test that does, and that checks no op, is skipped: at its first launch, or else at its end,
    as it would pass having used no GPU.
    """

    def __init__(self, dry_run: "DryRun") -> None:
        self._dry_run = dry_run

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, object, object]:
        with self._dry_run.plain_test(says_cuda=False):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, object, object]:
        with self._dry_run.plain_test(says_cuda=not uses_gpu_check(item)):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if item.config.stash[run_key].settings.write_checks:  # That has a mode of its own.
            return (yield)
        if uses_gpu_check(item):
            with self._dry_run.cuda_means_cpu():
                return (yield)
        checks = self._dry_run.checks
        with self._dry_run.plain_test(says_cuda=True) as mode:
            result = yield
        if mode.has_used_cuda and self._dry_run.checks == checks:
            raise UnsupportedError('a dry run has no GPU, so its tensors on "cuda" were on the CPU')
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Skip a test that the dry run has stopped, even if it is no GPU test."""
        report = yield
        if call.excinfo and call.excinfo.errisinstance(UnsupportedError):
            outcomes.make_skipped(report, item, str(call.excinfo.value))
        return report
