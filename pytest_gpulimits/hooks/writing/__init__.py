"""Start `--gpu-write-checks`. Without that option, nothing more of it is imported.

watching.py runs in each process that runs tests, and puts their calls on their reports. saving.py
hears those in the main process, and writes the checks.
"""

from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

from ..options import Settings
from ..state import RunState

if TYPE_CHECKING:
    from ...writing.watching.watcher import CallWatcher

_watcher_key: "pytest.StashKey[CallWatcher]" = pytest.StashKey()


def start(config: pytest.Config, settings: Settings) -> None:
    """Wrap the packages' ops until the run ends. A conftest.py may be the first to import them."""
    if settings.write_checks and _watcher_key not in config.stash:
        from ...writing.watching import watcher

        calls = config.stash[_watcher_key] = watcher.CallWatcher(settings.write_checks)
        config.add_cleanup((stack := ExitStack()).close)
        stack.enter_context(calls.installed())


def register(run: RunState) -> None:
    if not run.settings.write_checks:
        return
    from .saving import CheckSaver
    from .watching import TestWatcher

    start(run.config, run.settings)
    plugins = run.config.pluginmanager
    plugins.register(TestWatcher(run, run.config.stash[_watcher_key]), "gpulimits-watcher")
    if not (run.role.worker or run.config.option.collectonly):
        plugins.register(CheckSaver(run), "gpulimits-saver")
