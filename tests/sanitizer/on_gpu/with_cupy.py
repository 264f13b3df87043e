"""A user's tests of CuPy kernels, which test_real_gpu.py runs."""

import cupy
import numpy as np
import pytest

REVERSE = """
extern "C" __global__ void k(const float* x, float* y) {
  __shared__ float s[128];
  s[threadIdx.x] = x[blockIdx.x * 128 + threadIdx.x];
  if (WAITS) __syncthreads();
  if (MISUSES && threadIdx.x < 17) __syncwarp(0xffff);
  y[blockIdx.x * 128 + threadIdx.x] = s[127 - threadIdx.x];
}"""

COPY = """
extern "C" __global__ void copy(const char* x, char* y, int width) {
  int i = blockIdx.x * width + threadIdx.x;  // Negative past 2^31, and so outside the arrays.
  y[i] = x[i];
}"""


def floats():
    return cupy.asarray(np.random.default_rng(0).normal(size=(6, 128)).astype("float32"))


def check_reverse(gpu_check, gpu_device, waits=1, misuses=0):
    kernel = gpu_device.kernel(f"#define WAITS {waits}\n#define MISUSES {misuses}\n{REVERSE}", "k")

    def reverse(x):
        y = cupy.empty_like(x)
        kernel(len(x), 128, (x, y))
        return y

    return gpu_check.limits(reverse, floats(), only="races", axes=["rows _"])


def test_barrier(gpu_check, gpu_device):
    with pytest.raises(AssertionError, match="racecheck reports") as caught:
        check_reverse(gpu_check, gpu_device, waits=0)
    print(caught.value)
    assert "with_cupy.py:10, in k\n" in str(caught.value)
    assert "with_cupy.py:13, in k\n" in str(caught.value)
    trials = check_reverse(gpu_check, gpu_device).trials
    assert [trial.verdict for trial in trials] == ["passed"] * 4


def test_mask(gpu_check, gpu_device):
    check_reverse(gpu_check, gpu_device, misuses=1)


def copier(gpu_device, how):
    if how == "device":
        kernel = gpu_device.kernel(COPY, "copy")
    else:
        kernel = cupy.RawKernel(COPY, "copy", options=("-lineinfo",) if how == "raw" else ())

    def copy(x, y=None):
        y = cupy.empty_like(x) if y is None else y
        kernel((len(x),), (1024,), (x, y, np.int32(x.shape[1])))
        return y

    return copy


def small_integers(rows):
    return cupy.asarray(np.random.default_rng(0).integers(100, size=(rows, 1024), dtype="int8"))


def test_no_sanitizer(gpu_check, gpu_device):
    copy = copier(gpu_device, "raw")

    def op(x):
        return copy(x).cumsum(1), x.sum(1), cupy.sort(x, 1)

    result = gpu_check.limits(op, small_integers(6), only="races", axes=["rows _"])
    assert [trial.verdict for trial in result.trials] == ["passed"] * 2


@pytest.mark.parametrize("how", ["device", "raw", "bare"])
def test_overflow(gpu_check, gpu_device, how):
    gpu_check.limits(copier(gpu_device, how), small_integers(6), only="axes", axes=["rows _"])


def test_overrun(gpu_device):
    copier(gpu_device, "device")(small_integers(8), cupy.empty((4, 1024), "int8"))
