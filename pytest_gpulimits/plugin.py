"""The entry point: registers the options, markers, fixtures and hooks."""

import pytest

from .hooks import markers, settings
from .hooks.errors import Errors
from .hooks.failures import Failures
from .hooks.fixtures import gpu_arrays, gpu_device
from .hooks.guards import Guards
from .hooks.run import Run
from .hooks.summary import Summary
from .launch.current import providers

__all__ = ["gpu_arrays", "gpu_device", "pytest_addoption", "pytest_configure"]


def pytest_addoption(parser: pytest.Parser) -> None:
    settings.add_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    markers.declare(config)
    run = Run(settings.read_settings(config))
    guards = Guards(run)
    providers.append(guards.provide_device)
    config.add_cleanup(lambda: providers.remove(guards.provide_device))
    # pytest calls these last to first.
    config.pluginmanager.register(Summary(run), "gpulimits-summary")
    config.pluginmanager.register(Failures(run), "gpulimits-failures")
    config.pluginmanager.register(Errors(run), "gpulimits-errors")
    config.pluginmanager.register(guards, "gpulimits-guards")
