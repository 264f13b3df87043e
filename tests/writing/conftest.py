"""What the tests of written checks share."""

import subprocess
import sys
from importlib.util import find_spec

import pytest


@pytest.fixture
def assert_passes_ruff():
    """Under many rules and two line lengths, whether the package is the project's or not."""
    if not find_spec("ruff"):
        pytest.skip("needs ruff")

    def check(folder):
        rules = "--extend-select=E,W,F,I,B,N,UP,SIM,C4,PT,RUF"
        for command in (
            ["check", rules],
            ["format", "--diff"],
            ["format", "--diff", "--line-length=120"],
        ):
            for directory in folder.parent, folder:
                ruff = [sys.executable, "-m", "ruff", *command, "--isolated", "--no-cache", folder]
                result = subprocess.run(ruff, cwd=directory, capture_output=True, text=True)
                assert result.returncode == 0, result.stdout + result.stderr

    return check
