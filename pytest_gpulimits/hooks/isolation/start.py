"""Decide whether this process supervises, and become the supervisor when a session hands over."""

import os
import sys
import time
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from .. import compat, options
from ..state import RunState, find_role, run_key
from .recording import Recorder, obstacle

if TYPE_CHECKING:
    from .child import Link

# child.py leaves its link here. The first pytest run of the process takes it, and no nested one.
pending_links: list["Link"] = []


@dataclass(eq=False, repr=False)
class Origin:
    """The process as it was before any conftest.py ran, as a child runs those again.

    link: to the supervisor, if this process is a child.
    program: what pytest calls itself in a usage message.
    timeout: --gpu-timeout, or 0, if this process supervises from the start. Otherwise None.
    start_seconds: how long its own session took to collect, if it has one.
    """

    directory: Path
    link: "Link | None"
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    path: list[str] = field(default_factory=lambda: list(sys.path))
    argv: list[str] = field(default_factory=lambda: list(sys.argv))
    began: float = field(default_factory=time.monotonic)
    program: str | None = None
    timeout: float | None = None
    start_seconds: float | None = None

    def pytest_collection_finish(self) -> None:
        self.start_seconds = time.monotonic() - self.began


_origin_key = pytest.StashKey[Origin]()
_recorder_key = pytest.StashKey[Recorder]()


def _origin(config: pytest.Config) -> Origin:
    if _origin_key not in config.stash:
        link = pending_links.pop() if pending_links else None
        config.stash[_origin_key] = Origin(config.invocation_params.dir, link)
    return config.stash[_origin_key]


def around_conftests(
    config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    """If the run is to be isolated, have this process load nothing of the project."""
    origin, given = _origin(config), config.known_args_namespace
    origin.program = parser.prog = (origin.link and origin.link.program) or parser.prog
    if origin.link and origin.link.journal.keys is not None:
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
    origin = _origin(config)
    if origin.timeout is None:
        return None
    from .history import Journal
    from .supervisor import Supervisor

    return Supervisor(config, origin, origin.timeout, Journal()).run()


def around_session(config: pytest.Config) -> Generator[None, object, object]:
    """Wrap a whole session. If it hands over, supervise the rest of the run after it has ended.

    By then every plugin is unconfigured, so the locks and ports of a conftest.py are free again.
    """
    origin = _origin(config)
    if origin.link and origin.link.journal.keys is not None:
        compat.set_resumed_options(config, origin.link.journal.saved)
    status = yield
    run, recorder = config.stash.get(run_key, None), config.stash.get(_recorder_key, None)
    if run and recorder and recorder.handed_over:
        from .supervisor import Supervisor

        supervisor = Supervisor(config, origin, run.settings.timeout, recorder.handed_over)
        status = supervisor.run(status if isinstance(status, int) else 0)
    if run and run.fault and isinstance(status, int) and (origin.link or _owns_process(run)):
        from ...machine.exiting import exit_without_finalizers

        exit_without_finalizers(status)
    return status


def _owns_process(run: RunState) -> bool:
    """True if the process will exit with this run's status, and not go on in a user's script."""
    main = sys.modules["__main__"]
    is_module = getattr(main.__spec__, "name", None) == "pytest.__main__"
    is_script = Path(getattr(main, "__file__", "")).name in ("pytest", "py.test")
    is_outermost = list(map(str, run.config.invocation_params.args)) == sys.argv[1:]
    return bool(run.role.worker) or ((is_module or is_script) and is_outermost)


def register(run: RunState) -> Recorder:
    """Register the plugins that record this session, and those of a child."""
    config, origin = run.config, _origin(run.config)
    recorder = config.stash[_recorder_key] = Recorder(run, origin.link)
    config.pluginmanager.register(origin.link or origin, "gpulimits-origin")
    if origin.link and origin.link.journal.keys is not None:
        from .resuming import Resumer

        resumer = Resumer(run, origin.link.journal, recorder)
        config.pluginmanager.register(resumer, "gpulimits-resumer")
    return recorder
