"""Start `--gpu-dry-run`. Without that option, neither torch nor Triton is imported or patched."""

from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, ExitStack

import pytest

from ..exceptions import InputError
from ..launch import current
from .options import Settings

_started_key = pytest.StashKey[bool]()


def start(config: pytest.Config, settings: Settings) -> None:
    """Patch torch and Triton until the run ends, if this is a dry run and that is not yet done."""
    if not (settings.dry_run and settings.emulate) or config.stash.get(_started_key, False):
        return
    try:
        from ..triton.capture.dry_run import DryRun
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
    config.pluginmanager.register(_CudaExamples(dry_run.cuda_means_cpu))


class _CudaExamples:
    """Lets test modules, and the tests that use `gpu_check`, make their examples on "cuda".

    Any other test that asks for such a tensor is stopped, as it would pass having used no GPU.
    """

    def __init__(self, cuda_means_cpu: Callable[[], AbstractContextManager[object]]) -> None:
        self._cuda_means_cpu = cuda_means_cpu

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, object, object]:
        with self._cuda_means_cpu():
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, object, object]:
        if "gpu_check" not in getattr(item, "fixturenames", ()):
            return (yield)
        with self._cuda_means_cpu():
            return (yield)

    pytest_runtest_call = pytest_runtest_setup
