"""Decide whether this process supervises, and become the supervisor when a session hands over."""

import sys
from collections.abc import Generator
from pathlib import Path

import pytest

from .. import compat, options
from ..state import RunState, find_role, run_key
from .origin import origin_of
from .recording import Recorder, obstacle

_recorder_key = pytest.StashKey[Recorder]()


def around_conftests(
    config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    """If the run is to be isolated, have this process load nothing of the project."""
    origin, given = origin_of(config), config.known_args_namespace
    origin.program = parser.prog = (origin.link and origin.link.program) or parser.prog
    if origin.link and origin.link.history.keys is not None:
        compat.keep_earlier_coverage(given)
    stays = any(getattr(given, name, None) for name in ("help", "version", "collectonly", "usepdb"))
    if origin.link or stays or obstacle(find_role(config)):
        return (yield)
    settings = options.read_isolation(config)
    if not (settings.isolate or settings.timeout):
        return (yield)
    origin.timeout = settings.timeout
    args[:] = ["."]  # Some may be options of a conftest.py.
    vars(given).update(noconftest=True, capture="no", cov_source=[])
    yield
    compat.forget_warnings(config)  # The child meets them again.


def supervise_from_start(config: pytest.Config) -> int | None:
    """Run everything in children and return the exit status, if `around_conftests` chose so."""
    origin = origin_of(config)
    if origin.timeout is None:
        return None
    from .history import RunHistory
    from .supervisor import Supervisor

    return Supervisor(config, origin, origin.timeout, RunHistory()).run()


def around_session(config: pytest.Config) -> Generator[None, object, object]:
    """Wrap a whole session. If it hands over, supervise the rest of the run after it has ended.

    By then every plugin is unconfigured, so the locks and ports of a conftest.py are free again.
    """
    origin = origin_of(config)
    if origin.link and origin.link.history.keys is not None:
        compat.set_resumed_options(config, origin.link.history.saved)
    error = None
    try:
        status = yield
    except (Exception, SystemExit) as raised:
        if not (_recorder_key in config.stash and config.stash[_recorder_key].handed_over):
            raise
        status, error = 0, raised
    run, recorder = config.stash.get(run_key, None), config.stash.get(_recorder_key, None)
    if run and recorder and recorder.handed_over:
        from .taking_over import supervise_the_rest

        status = supervise_the_rest(run, origin, recorder, status, error)
    if run and run.fault and isinstance(status, int) and (origin.link or _owns_process(run)):
        from ...machine.exiting import exit_without_finalizers

        exit_without_finalizers(status)
    return status


def _owns_process(run: RunState) -> bool:
    """Return whether the process exits with this run's status, unlike a user's own script."""
    main = sys.modules["__main__"]
    is_module = getattr(main.__spec__, "name", None) == "pytest.__main__"
    is_script = Path(getattr(main, "__file__", "")).name in ("pytest", "py.test")
    is_outermost = list(map(str, run.config.invocation_params.args)) == sys.argv[1:]
    return bool(run.role.worker) or ((is_module or is_script) and is_outermost)


def register(run: RunState) -> Recorder:
    """Register the plugins that record this session, and those of a child."""
    config, origin = run.config, origin_of(run.config)
    recorder = config.stash[_recorder_key] = Recorder(run, origin.link)
    config.pluginmanager.register(origin.link or origin, "gpulimits-origin")
    if config.getoption("dist", "no") != "no" and not run.role.worker:
        from .attempts import AttemptWithdrawer

        config.pluginmanager.register(AttemptWithdrawer(), "gpulimits-attempts")
    if origin.link and not run.role.worker:
        from .stopping import StopReporter

        config.pluginmanager.register(StopReporter(config, origin.link), "gpulimits-stopping")
    if origin.link and origin.link.history.keys is not None:
        from .resuming import Resumer

        resumer = Resumer(run, origin.link.history, recorder)
        config.pluginmanager.register(resumer, "gpulimits-resumer")
    return recorder
