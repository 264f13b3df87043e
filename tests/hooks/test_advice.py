"""Our warnings are seen, and fail nothing."""

import pytest

SOURCE = """
    @mark.skip_hardware("gfx1310")
    def test_future_arch(): pass

    def test_spoils(gpu_device, recwarn):
        with pytest.raises(MemoryError):
            gpu_device.raw_alloc(2**50)
        assert gpu_device.peek_last_error() == 2

    def test_next(gpu_device):
        assert gpu_device.peek_last_error() == 0
"""


@pytest.mark.parametrize("action", ["default", "error"])
def test_advice_points_at_the_test_and_never_fails_it(pytester, run, action):
    pytester.makeini(f"[pytest]\nfilterwarnings = {action}")
    result = run(SOURCE, "--gpu-emulate=gfx942")
    result.assert_outcomes(passed=3, warnings=2)
    result.stdout.fnmatch_lines(
        [
            "*test_it.py:2: GpuLimitsWarning: skip_hardware: 'gfx1310' matches no arch*",
            "*test_it.py:5: GpuLimitsWarning: *test_spoils left the last error set: out of memory*",
        ]
    )


def test_advice_can_be_silenced(run):
    result = run(SOURCE, "--gpu-emulate=gfx942", "-Wignore::pytest_gpulimits.GpuLimitsWarning")
    result.assert_outcomes(passed=3, warnings=0)
