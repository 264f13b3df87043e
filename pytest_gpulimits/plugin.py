"""The entry point: registers the options, markers, fixtures and hooks."""

# ruff: noqa: E402

from collections.abc import Generator

import pytest

from .hooks import compat

compat.stop_rewriting("pytest_gpulimits")  # Before the imports that it makes faster.

from .hooks import dry_run, markers, options, writing
from .hooks.fixtures import gpu_arrays, gpu_check, gpu_device
from .hooks.isolation import start
from .hooks.jax_preallocation import BeforeCollection
from .hooks.lifecycle import Lifecycle
from .hooks.reporting.collect import Collector
from .hooks.reporting.saving import outdate_record
from .hooks.reporting.summary import Summary
from .hooks.rulefile.find import find_rules
from .hooks.state import RunState, find_role, run_key
from .hooks.unused_timeout import UnusedTimeout
from .hooks.xdist import pytest_configure_node, spread
from .launch.current import runs

__all__ = [
    "gpu_arrays",
    "gpu_check",
    "gpu_device",
    "pytest_addoption",
    "pytest_cmdline_main",
    "pytest_configure",
    "pytest_configure_node",
    "pytest_load_initial_conftests",
    "pytest_start_dry_run",
    "pytest_supervise",
]


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    if not find_role(early_config).worker and (path := options.read_report(early_config)):
        outdate_record(path)
    return (yield from start.around_conftests(early_config, parser, args))


@pytest.hookimpl(specname="pytest_load_initial_conftests")
def pytest_start_dry_run(early_config: pytest.Config) -> None:
    # A conftest.py may import a kernel library, which asks about the device as it loads.
    if not early_config.known_args_namespace.noconftest:
        dry_run.start(early_config, options.read_dry_run(early_config))
        writing.start(early_config, options.read_writing(early_config))


@pytest.hookimpl(tryfirst=True, specname="pytest_cmdline_main")
def pytest_supervise(config: pytest.Config) -> int | None:
    return start.supervise_from_start(config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    return (yield from start.around_session(config))


def pytest_configure(config: pytest.Config) -> None:
    markers.declare(config)
    role = find_role(config)
    run = config.stash[run_key] = RunState(config, options.read_settings(config), role)
    dry_run.start(config, run.settings)
    if run.settings.spread:
        spread(run)
    recorder = start.register(run)
    lifecycle = Lifecycle(run, recorder)
    runs.append(lifecycle)
    config.add_cleanup(lambda: runs.remove(lifecycle))

    register = config.pluginmanager.register
    if rules := find_rules(run):
        register(rules, "gpulimits-rules")
    register(BeforeCollection(run), "gpulimits-jax")
    if run.settings.fence:
        from .hooks.fence_collection import FencedCollection

        register(FencedCollection(run), "gpulimits-fence")
    if run.settings.report:
        from .hooks.reporting.selection import Selection

        register(Selection(run), "gpulimits-selection")
    if not role.worker:
        collector = Collector(run)
        register(collector, "gpulimits-collector")
        register(Summary(run, collector), "gpulimits-summary")
        if run.settings.timeout and not (run.settings.all_tests or run.settings.fence):
            register(UnusedTimeout(), "gpulimits-timeout")
    writing.register(run)
    register(lifecycle, "gpulimits-lifecycle")
    register(recorder, "gpulimits-recorder")  # Later, so that its hooks wrap the lifecycle's.
