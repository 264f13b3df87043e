"""Indices, shared memory, barriers, atomics and arithmetic, as a GPU has them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from .running import run


@pytest.mark.parametrize("wait", [0, 1], ids=["plain", "with a barrier"])
def test_every_thread_runs_once_with_its_own_indices(any_device, wait):
    source = """
    __global__ void k(int wait, int* out) {
      if (wait) __syncthreads();
      int b = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
      int t = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
      int i = b * blockDim.x * blockDim.y * blockDim.z + t;
      atomicAdd(out + i, i + gridDim.z);
    }"""
    out = np.zeros(11 * 7 * 3 * 5 * 4 * 6, np.int32)
    run(any_device, source, (11, 7, 3), (5, 4, 6), np.int32(wait), out)
    assert_array_equal(out, np.arange(out.size) + 3)


def test_block_index_arithmetic_wraps_at_32_bits(any_device):
    source = """
    __global__ void k(unsigned step, long long* out) {
      out[blockIdx.x] = blockIdx.x * step + threadIdx.x;
    }"""
    out = np.full(6, -1, np.int64)
    run(any_device, source, 6, 1, np.uint32(2**30), out)
    assert out.tolist() == [0, 2**30, 2**31, 3 * 2**30, 0, 2**30]


def test_signed_overflow_wraps_where_an_optimiser_could_hide_it(device):
    source = """
    __global__ void k(int first, int n, long long* out) {
      for (int i = 0; i < n; ++i) out[i] = first + i;
      out[n] = first + n > first;
    }"""
    out = np.full(4, -1, np.int64)
    run(device, source, 1, 1, np.int32(2**31 - 2), np.int32(3), out)
    assert out.tolist() == [2**31 - 2, 2**31 - 1, -(2**31), 0]


@pytest.mark.parametrize("block", [1, 64, 1024])
@pytest.mark.parametrize(
    "declaration", ["__shared__ int s[1024];", "extern __shared__ int s[];"], ids=["static", "dyn"]
)
def test_a_reduction_in_shared_memory(any_device, declaration, block):
    source = """
    __global__ void k(const int* x, int* sums) {
      DECLARATION
      s[threadIdx.x] = x[blockIdx.x * blockDim.x + threadIdx.x];
      for (unsigned step = blockDim.x / 2; step; step /= 2) {
        __syncthreads();
        if (threadIdx.x < step) s[threadIdx.x] += s[threadIdx.x + step];
      }
      if (threadIdx.x == 0) sums[blockIdx.x] = s[0];
    }""".replace("DECLARATION", declaration)
    x = np.random.default_rng(0).integers(1, 1000, (100, block), np.int32)
    sums = np.zeros(100, np.int32)
    run(any_device, source, 100, block, x, sums, shared_mem=4 * block)
    assert_array_equal(sums, x.sum(axis=1))


def test_dynamic_shared_arrays_all_name_the_same_memory(any_device):
    source = """
    extern __shared__ unsigned words[];
    __global__ void k(int* out) {
      extern __shared__ __align__(16) unsigned char bytes[];
      extern __shared__ unsigned rows[][2];
      if (threadIdx.x == 1) words[3] = 0x0102;
      __syncthreads();
      out[threadIdx.x] = threadIdx.x ? rows[1][1] : bytes[13];
    }"""
    out = np.zeros(2, np.int32)
    run(any_device, source, 1, 2, out, shared_mem=16)
    assert out.tolist() == [1, 0x0102]


def test_barriers_count_votes(any_device):
    source = """
    __global__ void k(int* out) {
      int t = threadIdx.x;
      out += 5 * t;
      out[0] = __syncthreads_count(t % 3);
      out[1] = __syncthreads_or(t == 77) != 0;
      out[2] = __syncthreads_or(0) != 0;
      out[3] = __syncthreads_and(t + 1) != 0;
      out[4] = __syncthreads_and(t != 77) != 0;
    }"""
    out = np.full((128, 5), -1, np.int32)
    run(any_device, source, 1, 128, out)
    assert out.tolist() == [[85, 1, 0, 1, 0]] * 128


@pytest.mark.parametrize(("first", "last"), [(0, 69), (30, 127), (30, 69)])
def test_a_barrier_does_not_wait_for_threads_that_returned(any_device, first, last):
    source = """
    __global__ void k(int first, int last, int* out) {
      __shared__ int s[128];
      int t = threadIdx.x;
      if (t < first || t > last) return;
      s[t] = t + 1;
      __syncthreads();
      out[blockIdx.x * 128 + t] = s[first + last - t];
    }"""
    out = np.zeros((5, 128), np.int32)
    run(any_device, source, 5, 128, np.int32(first), np.int32(last), out)
    row = [first + last - t + 1 if first <= t <= last else 0 for t in range(128)]
    assert out.tolist() == [row] * 5


def test_atomic_adds_lose_nothing_between_blocks(any_device):
    source = """
    __global__ void k(unsigned* next, int* tickets, float* f, double* d, unsigned long long* u) {
      tickets[atomicAdd(next, 1u)] = 1;
      atomicAdd(f, 1.0f), atomicAdd(d, 0.5), atomicAdd(u, 1ull << 32);
    }"""
    n = 2**19
    counter, tickets = np.zeros(1, np.uint32), np.zeros(n, np.int32)
    totals = [np.zeros(1, dtype) for dtype in (np.float32, np.float64, np.uint64)]
    run(any_device, source, n // 256, 256, counter, tickets, *totals)
    assert tickets.all()
    assert [total.item() for total in totals] == [n, n / 2, n << 32]


def test_each_atomic_stores_its_result_and_returns_the_old_value(any_device):
    source = """
    __global__ void k(unsigned* x, unsigned* old) {
      *old++ = atomicSub(x++, 5u);
      *old++ = atomicExch(x++, 5u);
      *old++ = atomicMin(x++, 5u);
      *old++ = atomicMax(x++, 50u);
      *old++ = atomicAnd(x++, 5u);
      *old++ = atomicOr(x++, 5u);
      *old++ = atomicXor(x++, 5u);
      *old++ = atomicInc(x++, 12u);
      *old++ = atomicInc(x++, 50u);
      *old++ = atomicDec(x++, 5u);
      *old++ = atomicDec(x++, 50u);
      *old++ = atomicCAS(x++, 12u, 5u);
      *old++ = atomicCAS(x++, 11u, 5u);
    }"""
    x, old = np.full(13, 12, np.uint32), np.zeros(13, np.uint32)
    run(any_device, source, 1, 1, x, old)
    assert x.tolist() == [7, 5, 5, 50, 4, 13, 9, 0, 13, 5, 11, 5, 12]
    assert old.tolist() == [12] * 13


def test_math_functions(any_device):
    source = """
    __global__ void k(float x, double y, double* out) {
      *out++ = expf(x), *out++ = log(x), *out++ = rsqrtf(x), *out++ = powf(x, 3.0f);
      *out++ = max(__int_as_float(0x7fc00000), x), *out++ = min(x, __int_as_float(0x7fc00000));
      *out++ = sizeof(exp(x)), *out++ = exp(y), *out++ = abs(-y);
    }"""
    out = np.zeros(9)
    run(any_device, source, 1, 1, np.float32(2), 0.1, out)
    assert_allclose(out[:7], [np.exp(2), np.log(2), 0.5**0.5, 8, 2, 2, 4], rtol=1e-6)
    assert_allclose(out[7:], [np.exp(0.1), 0.1], rtol=1e-14)


def test_bit_functions(any_device):
    source = """
    __global__ void k(int x, int* out) {
      long long wide = (long long)x << 32;
      *out++ = __popc(x), *out++ = __ffs(x), *out++ = __clz(x);
      *out++ = __popcll(wide), *out++ = __ffsll(wide), *out++ = __clzll(wide);
    }"""
    out = np.zeros(6, np.int32)
    run(any_device, source, 1, 1, np.int32(0b101100), out)
    assert out.tolist() == [3, 3, 26, 3, 35, 26]
    run(any_device, source, 1, 1, np.int32(0), out)
    assert out.tolist() == [0, 0, 32, 0, 0, 64]


def test_long_loops_keep_their_meaning_while_threads_take_turns(any_device):
    source = """
    constexpr __device__ int count(int n) {
      int total = 0;
      for (int i = 0; i < n; ++i) ++total;
      return total;
    }
    __global__ void k(int* out) {
      constexpr int n = count(1000);
      __shared__ int sums[64];
      int sum = 0;
      if (threadIdx.x % 2)
    #pragma unroll 2
        for (int i = 0;; ++i) {
          if (i == n + threadIdx.x) break;
          if (i % 2) continue;
          sum += threadIdx.x;
        }
      else
        sum = -1;
      sums[threadIdx.x] = sum;
      __syncthreads();
      out[blockIdx.x * 64 + threadIdx.x] = sums[63 - threadIdx.x];
    }"""
    out = np.zeros((3, 64), np.int32)
    run(any_device, source, 3, 64, out)
    sums = [(1001 + thread) // 2 * thread if thread % 2 else -1 for thread in range(64)]
    assert out.tolist() == [sums[::-1]] * 3
