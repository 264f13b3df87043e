"""Wave intrinsics, on waves of 32 and 64."""

import numpy as np
import pytest

from .running import run


@pytest.mark.parametrize("groups", [1, 4])
def test_shuffles(any_device, groups):
    source = """
    __global__ void k(int width, long long* out) {
      unsigned long long all = ~0ull;
      int t = threadIdx.y * blockDim.x + threadIdx.x;
      long long mine = (1ll << 40) + t;
      out += 5 * t;
      out[0] = __shfl_sync(all, mine, width + 3, width);
      out[1] = __shfl_up_sync(all, mine, 2, width);
      out[2] = __shfl_down_sync(all, mine, 3, width);
      out[3] = __shfl_xor_sync(all, mine, 5, width);
      out[4] = __shfl_xor_sync(all, mine, 16, width);
    }"""
    width = any_device.wave_size // groups
    out = np.zeros((128, 5), np.int64)
    run(any_device, source, 1, (16, 8), np.int32(width), out)
    assert (out - 2**40).tolist() == [
        [
            t // width * width + 3,
            t - 2 if t % width >= 2 else t,
            t + 3 if t % width + 3 < width else t,
            t ^ 5,
            t ^ 16 if (t ^ 16) // width <= t // width else t,
        ]
        for t in range(128)
    ]


def test_a_butterfly_sums_each_wave(any_device):
    source = """
    __global__ void k(float* x) {
      unsigned long long all = ~0ull;
      float* mine = x + blockIdx.x * blockDim.x + threadIdx.x;
      for (int flip = warpSize / 2; flip; flip /= 2) *mine += __shfl_xor_sync(all, *mine, flip);
    }"""
    x = np.arange(3 * 1024, dtype=np.float32).reshape(-1, any_device.wave_size)
    sums = x.sum(axis=1, keepdims=True)
    run(any_device, source, 3, 1024, x)
    assert (x == sums).all()


@pytest.mark.parametrize(
    "split", [0x5555_5555_5555_5555, 0x0000_0100_0000_007F], ids=["even and odd", "uneven"]
)
def test_groups_in_divergent_branches_keep_apart(any_device, split):
    source = """
    using u64 = unsigned long long;
    __device__ void group(u64 mask, int lane, u64* out) {
      int leader = __ffsll((long long)mask) - 1;
      __syncwarp(mask);
      out[0] = __ballot_sync(mask, lane % 3);
      out[1] = __any_sync(mask, lane == 0) != 0;
      out[2] = __all_sync(mask, lane != 0) != 0;
      out[3] = __shfl_sync(mask, threadIdx.x, leader);
    }
    __global__ void k(u64 left, u64 right, u64* out) {
      int lane = threadIdx.x % warpSize;
      out += 4 * threadIdx.x;
      if (left >> lane & 1) {
        group(left, lane, out);
      } else {
        __syncwarp(right);
        group(right, lane, out);
      }
    }"""
    size = any_device.wave_size
    left, right = split % 2**size, ~split % 2**size
    out = np.full((2, size, 4), 99, np.uint64)
    run(any_device, source, 1, 2 * size, np.uint64(left), np.uint64(right), out)
    for wave, lane in np.ndindex(2, size):
        group = [n for n in range(size) if split >> n & 1 == split >> lane & 1]
        ballot = sum(1 << n for n in group if n % 3)
        leader = wave * size + group[0]
        assert out[wave, lane].tolist() == [ballot, 0 in group, 0 not in group, leader]


def test_lanes_that_returned_or_do_not_exist_are_not_waited_for(device):
    source = """
    __global__ void k(unsigned long long* out) {
      if (threadIdx.x % 2) out[threadIdx.x] = __ballot_sync(~0ull, 1);
    }"""
    out = np.zeros(69, np.uint64)
    run(device, source, 1, 69, out)
    assert out[1::2].tolist() == [0xAAAA_AAAA_AAAA_AAAA] * 32 + [0b1010] * 2


def test_reading_an_absent_lane_gives_nan(device):
    source = """
    __global__ void k(float* x) { x[threadIdx.x] = __shfl_down_sync(~0ull, x[threadIdx.x], 1); }"""
    x = np.array([1, 2, 3], np.float32)
    run(device, source, 1, 3, x)
    np.testing.assert_array_equal(x, [2, 3, np.nan])
