"""The checks use the fixtures of the arrays that they are built on."""

import pytest

from pytest_gpulimits.checks.shrinking import search
from pytest_gpulimits.frameworks.toolkits import Toolkit

from ..arrays.conftest import *  # noqa: F403


@pytest.fixture
def no_forks(monkeypatch):
    """Run NumPy ops in this process, which is far quicker. For ops that cannot crash it."""
    monkeypatch.setattr(Toolkit, "survives_fork", False)


@pytest.fixture
def no_shrinking(monkeypatch):
    """Report a failing call as its probe has made it."""
    monkeypatch.setattr(search, "_MOST_RUNS", 0)
