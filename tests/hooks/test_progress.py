"""A long check says what it is doing."""

import pytest

# The clock stands still, but for a misaligned call, which takes `seconds`.
SOURCE = """
import numpy as np
from pytest_gpulimits.frameworks.toolkits.numpy import Toolkit
from pytest_gpulimits.hooks.runtest import progress

def check(gpu_check, monkeypatch, seconds):
    now = [100]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    monkeypatch.setattr(Toolkit, "survives_fork", False)

    def op(x):
        if x.ctypes.data % 16:
            now[0] = 100 + seconds
        return -x

    gpu_check.limits(op, np.arange(6.0).reshape(2, 3), only="alignment empty")

def test_short(gpu_check, monkeypatch): check(gpu_check, monkeypatch, 9)
def test_long(gpu_check, monkeypatch): check(gpu_check, monkeypatch, 12)
"""


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["-n1"], ["--gpu-isolate"], ["-n1", "--gpu-isolate"]])
def test_only_a_long_check_says_what_it_is_doing(pytester, options):
    pytester.makepyfile(test_it=SOURCE)
    result = pytester.runpytest_subprocess("-q", "--gpu-emulate=sm_90", *options)
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines([".. *100%*"])
    (line,) = (each for each in result.errlines if each.startswith("gpulimits"))
    assert line.startswith("gpulimits: test_it.py::test_long, after 12 s: ")
    assert line.split(": ")[2] in ("alignment", "empty")


@pytest.mark.slow
def test_one_long_run_is_named_while_it_lasts(pytester):
    pytester.makepyfile(
        test_it="""
        import time, numpy as np
        from pathlib import Path
        from pytest_gpulimits.hooks.runtest import progress

        progress._FIRST_SECONDS = progress._NEXT_SECONDS = 0.01

        def op(x):  # pytester sends the run's standard error to this file.
            while x.ctypes.data % 16 and Path("stderr").read_text().count("s: alignment: ") < 3:
                time.sleep(0.01)
            return -x

        def test_it(gpu_check):
            gpu_check.limits(op, np.arange(6.0), only="alignment")
        """
    )
    pytester.runpytest_subprocess("--gpu-emulate=sm_90").assert_outcomes(passed=1)
