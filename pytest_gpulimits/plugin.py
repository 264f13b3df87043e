"""The entry point: registers the options, markers, fixtures and hooks."""

import os

import pytest

from .hooks import markers, settings
from .hooks.audit import Audit
from .hooks.claims import Claims
from .hooks.cleanup import Cleanup
from .hooks.errors import Errors
from .hooks.facts import Facts
from .hooks.failures import Failures
from .hooks.fixtures import gpu_arrays, gpu_check, gpu_device
from .hooks.guards import Guards
from .hooks.recorder import Recorder
from .hooks.relay.hook import Relay, child_key, environment_key
from .hooks.rules import find_rules
from .hooks.run import Run, run_key
from .hooks.summary import Summary
from .hooks.workers import Workers, spread
from .launch.current import providers

__all__ = [
    "gpu_arrays",
    "gpu_check",
    "gpu_device",
    "pytest_addoption",
    "pytest_configure",
    "pytest_load_initial_conftests",
]


def pytest_addoption(parser: pytest.Parser) -> None:
    settings.add_options(parser)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    early_config.stash[environment_key] = dict(os.environ)


def pytest_configure(config: pytest.Config) -> None:
    markers.declare(config)
    run = config.stash[run_key] = Run(settings.read_settings(config))
    is_parent = child_key not in config.stash
    is_first = is_parent and not hasattr(config, "workerinput")
    mask = spread(config) if run.settings.spread and is_parent else {}
    guards = Guards(run)
    providers.append(guards.provide_device)
    config.add_cleanup(lambda: providers.remove(guards.provide_device))
    # pytest calls these last to first, so each wraps those above it.
    parts = {
        "recorder": is_first and Recorder(run.settings.report),
        "rules": find_rules(config, run.settings.rules),
        "facts": Facts(run, is_parent=is_parent),
        "summary": Summary(run),
        "failures": Failures(run),
        "audit": run.settings.audit and Audit(run),
        "relay": is_parent and Relay(run, config, mask),
        "cleanup": Cleanup(run, config),
        "claims": is_parent and not run.is_rank and Claims(run, config),
        "errors": Errors(run),
        "workers": is_parent and Workers(),
        "guards": guards,
    }
    for name, part in parts.items():
        if part:
            config.pluginmanager.register(part, f"gpulimits-{name}")
