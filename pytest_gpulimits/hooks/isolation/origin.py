"""How this process was started, so that a child can be started in the same way."""

import os
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from ...launch.current import Invocation
from .. import compat

if TYPE_CHECKING:
    from .link import Link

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


def origin_of(config: pytest.Config) -> Origin:
    """Return the run's `Origin`, which the first call records."""
    if _origin_key not in config.stash:
        link = pending_links.pop() if pending_links else None
        config.stash[_origin_key] = Origin(config.invocation_params.dir, link)
    return config.stash[_origin_key]


def invocation_of(item: pytest.Item) -> Invocation:
    """Return how to run that test in a process that is no part of this run."""
    origin, args = origin_of(item.config), list(map(str, item.config.invocation_params.args))
    python = [sys.executable, *compat.interpreter_flags()]
    started = origin.directory, origin.environment, origin.path
    return Invocation(python, origin.argv, args, *started, str(item.path), item.nodeid)
