"""An op that crashes or hangs its process, during gpu_check.limits."""

import ctypes
import time

import numpy as np
import pytest

from pytest_gpulimits import Checks, Device
from pytest_gpulimits.checks.learning import baseline
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.launch import current
from pytest_gpulimits.machine.machine import Machine

pytestmark = [pytest.mark.emulate_without_gpu, pytest.mark.vram("128 MiB")]


@pytest.mark.slow
def test_the_check_goes_on_after_its_process_is_killed(pytester):
    pytester.makepyfile(
        """
        import ctypes, numpy as np
        from pytest_gpulimits.frameworks.toolkits.numpy import Toolkit

        Toolkit.survives_fork = False  # As on a GPU.

        def op(x):
            if x.ctypes.data % 16 or not len(x):
                ctypes.string_at(8)
            return -x

        def test_both(gpu_check):
            x = np.arange(15.0).reshape(3, 5)
            gpu_check.limits(np.negative, x, only="alignment")
            gpu_check.limits(op, x, skip="axes")
        """
    )
    result = pytester.runpytest_subprocess("--gpu-emulate=sm_90", "--gpu-isolate")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        ["E*2 findings:", "E*op:misaligned-x: *", "E*process dies*SIGSEGV*"]
    )
    result.stdout.fnmatch_lines(["E*it was at *.py:8: ctypes.string_at(8)"])


@pytest.mark.parametrize(
    ("stop", "symptom"), [(ctypes.string_at, "ends in SIGSEGV"), (time.sleep, "hangs")]
)
def test_a_crash_or_a_hang_names_its_line_of_python(monkeypatch, stop, symptom):
    monkeypatch.setattr(baseline, "_HANG_SECONDS", 1)

    def op(x):
        if not len(x):
            stop(64)
        return -x

    with pytest.raises(AssertionError, match=rf"the op {symptom}.*\n  it was at .*: stop\(64\)\n"):
        Checks(Device(Machine(profile("sm_90")))).limits(op, np.ones((3, 5)), only="empty")


@pytest.mark.parametrize(
    ("stop", "symptom"), [(ctypes.string_at, "ends in SIGSEGV"), (time.sleep, "hangs")]
)
def test_a_crash_or_a_hang_on_the_example_itself_fails_only_its_test(monkeypatch, stop, symptom):
    monkeypatch.setattr(current, "timeout", lambda: 1)
    with pytest.raises(AssertionError, match=f"^example: the call as given\n  the op {symptom}"):
        Checks(Device(Machine(profile("sm_90")))).limits(lambda x: stop(64), np.ones(3))


@pytest.mark.slow
def test_a_timeout_is_a_hang_only_where_a_limit_explains_it(pytester):
    pytester.makepyfile(
        """
        import time, numpy as np, pytest
        from pytest_gpulimits.frameworks.toolkits.numpy import Toolkit

        Toolkit.survives_fork = False  # As on a GPU.

        @pytest.mark.parametrize("rows", [100, 65_536])
        def test_it(gpu_check, rows):
            def op(x):
                time.sleep(60 * (len(x) >= rows))
                return -x

            gpu_check.limits(op, np.ones((3, 5)), only=["axes", "alignment"], axes=["b _"])
        """
    )
    options = "--gpu-emulate=sm_90", "--gpu-memory=128MiB", "--gpu-timeout=2"
    result = pytester.runpytest_subprocess(*options)
    result.assert_outcomes(skipped=1, failed=1)
    result.stdout.fnmatch_lines(
        [
            "E*axes: axis 0 of x, past 65,535",
            "E*it was at *: time.sleep(*",
            "*no run of nearly its size*",
        ]
    )
