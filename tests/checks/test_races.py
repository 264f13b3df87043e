"""The probe `races` and the fence's race detector, on the emulator."""

import pytest

SOURCE = '''
import functools
import numpy as np
import pytest
from pytest_gpulimits import get_device

SUMS = """
extern "C" __global__ void k(const float* x, float* y, int waits, int width, int slots) {
  __shared__ float s[2];
  float sum = x[blockIdx.x * 64 + threadIdx.x];
  for (int h = 16; h; h /= 2) sum += __shfl_xor_sync(~0ull, sum, h, 32);
  sum = __shfl_sync(~0ull, sum, 0, width ? width : warpSize);
  if (threadIdx.x % 32 == 0) s[threadIdx.x / 32] = sum;
  if (waits) __syncthreads();
  if (threadIdx.x == 32) y[blockIdx.x] = s[0] + s[1];
  if (threadIdx.x == 0 && slots) y[gridDim.x + blockIdx.x % slots] += sum;
}"""
X = np.random.default_rng(0).normal(size=(3, 64)).astype("float32")

def sums(x, waits=1, width=32, slots=0):
    if x.shape[1] != 64:
        raise ValueError("rows have 64 values")
    y = np.zeros(len(x) + slots, "float32")
    get_device().kernel(SUMS, "k")(len(x), 64, (x, y, waits, width, slots))
    return y[: len(x)]

def waves_in_kernel():
    size = np.zeros(1, "int32")
    get_device().kernel("__global__ void w(int* size) { *size = warpSize; }", "w")(1, 1, (size,))
    return int(size[0])

def check(gpu_check, **how):
    result = gpu_check.limits(functools.partial(sums, **how), X, only="races", axes=["rows _"])
    return [str(trial) for trial in result.trials]

def test_sound(gpu_check):
    assert check(gpu_check) == [
        "races: the accesses of the example's kernels: passed",
        "races: the example, called again: passed",
        "races: the example, with waves of 32: passed",
    ]

def test_asks_in_the_op(gpu_check, gpu_device):
    op = lambda x: sums(x) * gpu_device.wave_size / waves_in_kernel()
    trials = gpu_check.limits(op, X, only="races", axes=["_ _"]).trials
    assert [trial.verdict for trial in trials] == ["passed"] * 3

def test_has_asked_before(gpu_check, gpu_device):
    trials = check(gpu_check, width=0 if gpu_device.wave_size == 64 else 32)
    assert trials[-1].startswith("races: the example, with waves of 32: not checked (the wave size")

def test_no_barrier(gpu_check): check(gpu_check, waits=0)
def test_more_blocks(gpu_check): check(gpu_check, slots=4)
def test_assumes_a_wave(gpu_check): check(gpu_check, width=0)

def test_left_out(gpu_check):
    gpu_check.limits(functools.partial(sums, waits=0), X, only="alignment")

def test_unfenced(gpu_device): sums(X, waits=0)
@pytest.mark.fence
def test_fenced_and_sound(gpu_device): sums(X)
@pytest.mark.fence
def test_fenced(gpu_device):
    with pytest.raises(Exception):
        sums(X, waits=0)
'''


@pytest.mark.slow
def test_races_and_assumed_wave_sizes_fail_with_their_lines(pytester):
    pytester.makepyfile(test_it=SOURCE)
    result = pytester.runpytest("--gpu-emulate=gfx942", "--tb=short")
    result.assert_outcomes(passed=6, failed=4)
    race = [
        "*k has a race in shared memory:",
        "*  thread 0 of block (0, 0, 0) writes it at *test_it.py:12",
        "*    if (threadIdx.x % 32 == 0) s[[]threadIdx.x / 32] = sum;",
        "*  thread 32 of block (0, 0, 0) reads it at *test_it.py:14",
    ]
    result.stdout.fnmatch_lines(
        [
            "*_ test_no_barrier _*",
            *race,
            "E * finding sums:races/race;*",
            "*_ test_more_blocks _*",
            "E * races: * at length 15",
            "E * k has a race in global memory, at element 15 of argument 2:",
            "E * thread 0 of block (4, 0, 0) reads it at *test_it.py:15",
            "*_ test_assumes_a_wave _*",
            "E * races: the example, with waves of 32",
            "E * result[[]0] is * with waves of 32, and * with waves of 64 (*",
            "E * a lane reads from the other half of its wave at *test_it.py:11",
            "*_ test_fenced _*",
            *race,
        ]
    )


MAXIMUM = """
import numpy as np
import pytest

@pytest.mark.known_findings("largest:races/race")
@pytest.mark.parametrize("rows", [1, 2])
def test_maximum(gpu_check, gpu_device, rows):
    source = 'extern "C" __global__ void k(float* x, float* y) { *y = fmaxf(*y, x[blockIdx.x]); }'
    def largest(x):
        y = np.zeros(1, "float32")
        gpu_device.kernel(source, "k")(len(x), 1, (x, y))
        return y
    gpu_check.limits(largest, np.array([0.9, 0.4][:rows], "float32"), only="races")
"""


def test_a_race_between_blocks_shows_from_one_row_and_has_one_id(pytester):
    pytester.makepyfile(MAXIMUM)
    pytester.runpytest("--gpu-emulate=sm_90").assert_outcomes(xfailed=2)
