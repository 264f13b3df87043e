"""__half against NumPy's float16."""

import numpy as np
from numpy.testing import assert_array_equal

from .running import run

HEADER = """
#ifndef __HIPCC_RTC__
#include <cuda_fp16.h>
#endif
"""
EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16)


def assert_same(actual, expected):
    """Compare bit for bit, except that any NaN equals any other."""
    assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def test_every_half_widens_exactly(any_device):
    source = """
    __global__ void k(const __half* x, float* y) { y[blockIdx.x] = __half2float(x[blockIdx.x]); }"""
    y = np.zeros(EVERY_HALF.size, np.float32)
    run(any_device, HEADER + source, y.size, 1, EVERY_HALF.copy(), y)
    with np.errstate(invalid="ignore"):
        assert_same(y, EVERY_HALF.astype(np.float32))


def around_every_tie(dtype):
    """Return every half, every midpoint between two, and its neighbours, with both signs."""
    halves = np.append(EVERY_HALF[:0x7C00].astype(dtype), dtype(65536))
    ties = (halves[:-1] + halves[1:]) / 2
    near = [np.nextafter(ties, dtype(towards)) for towards in (0, np.inf)]
    x = np.concatenate([halves, ties, *near, np.array([1e-30, 1e30, np.inf, np.nan], dtype)])
    return np.concatenate([x, -x])


def test_floats_round_to_the_nearest_even(any_device):
    source = """
    __global__ void k(const float* x, __half* y) { y[blockIdx.x] = __float2half(x[blockIdx.x]); }"""
    x = around_every_tie(np.float32)
    y = np.zeros(x.size, np.float16)
    run(any_device, HEADER + source, x.size, 1, x, y)
    with np.errstate(over="ignore"):
        assert_same(y, x.astype(np.float16))


def test_doubles_are_rounded_once(any_device):
    source = """
    __global__ void k(const double* x, __half* y) { y[blockIdx.x] = __half(x[blockIdx.x]); }"""
    x = around_every_tie(np.float64)
    y = np.zeros(x.size, np.float16)
    run(any_device, HEADER + source, x.size, 1, x, y)
    with np.errstate(over="ignore"):
        assert_same(y, x.astype(np.float16))


def test_a_running_sum_is_rounded_at_each_step(any_device):
    source = """
    __global__ void k(__half step, __half* sum) {
      *sum = __half(2040);
      for (int i = 0; i < 100; ++i) *sum += step;
    }"""
    total = np.zeros(1, np.float16)
    run(any_device, HEADER + source, 1, 1, np.float16(1), total)
    assert total[0] == 2048
