"""Races and the lines of faults on a GPU, with the real compute-sanitizer."""

import shutil
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.needs_real_gpu,
    pytest.mark.only_hardware("nvidia", reason="compute-sanitizer is NVIDIA's"),
    pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer"),
]

PAST_2_31 = pytest.mark.vram("10 GiB")
SAMPLES = Path(__file__).with_name("on_gpu")


def run(pytester, sample, name, *options):
    shutil.copy(SAMPLES / sample, pytester.path / f"test_{sample}")
    test = f"test_{sample}::{name}"
    return pytester.runpytest_subprocess(test, "--tb=short", "-v", *options, timeout=300)


def assert_fails_with(result, *patterns):
    result.assert_outcomes(failed=1)
    for pattern in patterns:
        result.stdout.fnmatch_lines([pattern])


def test_a_missing_barrier_has_both_lines_and_is_not_held_against_its_fix(pytester):
    run(pytester, "with_cupy.py", "test_barrier").assert_outcomes(passed=1)


def test_a_kernel_with_no_shared_memory_and_cupys_own_need_no_sanitizer(pytester):
    run(pytester, "with_cupy.py", "test_no_sanitizer").assert_outcomes(passed=1)


def test_a_lane_outside_its_mask_faults_and_has_its_line(pytester):
    result = run(pytester, "with_cupy.py", "test_mask")
    assert_fails_with(result, "E * Illegal instruction", "E * __syncwarp(0xffff);", "*in its mask*")
    assert result.stdout.str().count("the call as given: failed") == 1


@PAST_2_31
@pytest.mark.parametrize("how", ["device", "raw"])
def test_an_overflow_in_a_cupy_kernel_has_its_line(pytester, how):
    result = run(pytester, "with_cupy.py", f"test_overflow[{how}]")
    assert_fails_with(result, "*memcheck reports*", "E * y[[]i] = x[[]i];")


@PAST_2_31
def test_a_kernel_with_no_lines_is_told_the_flag(pytester):
    result = run(pytester, "with_cupy.py", "test_overflow[bare]")
    assert_fails_with(result, "*memcheck reports*", "*Compile it with -lineinfo*")


def test_a_fault_under_the_fence_has_its_line(pytester):
    result = run(pytester, "with_cupy.py", "test_overrun", "--gpu-fence")
    assert_fails_with(result, "*memcheck reports*", "* y[[]i] = x[[]i];")


@PAST_2_31
@pytest.mark.torch
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_an_overflow_in_a_torch_extension_has_its_line(pytester):
    result = run(pytester, "with_torch.py", "test_overflow")
    assert_fails_with(result, "*memcheck reports*", "E * at *cuda.cu:*", "E * y[[]i] = x[[]i];")


@pytest.mark.torch
def test_torchs_kernels_and_atomic_sums_pass_with_no_sanitizer(pytester):
    run(pytester, "with_torch.py", "test_vendors").assert_outcomes(passed=1)


@pytest.mark.torch
def test_shapes_that_cudnn_refuses_do_not_crash_a_check_of_attention(pytester):
    run(pytester, "with_torch.py", "test_attention").assert_outcomes(passed=1)
