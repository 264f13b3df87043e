"""What the emulator will not compile, and the misbehaviour that it catches."""

import numpy as np
import pytest

from pytest_gpulimits import KernelError, LaunchLimitError

from .running import run

FAULTS = """
__global__ void k(int fault, int* threads) {
  int t = threadIdx.x;
  if (fault == 1) t < 10 ? __syncthreads() : __syncwarp();
  if (fault == 2) __syncwarp(t == 0 ? 3 : t == 1 ? 6 : t == 2 ? 5 : 1ull << t);
  if (fault == 3) __shfl_sync(0xffffffff, t, 0);
  if (fault == 4) __shfl_sync(~0ull, t, 0, 24);
  __syncthreads();
  assert(fault != 5 || t != 7 || blockIdx.x != 2);
  if (fault == 6) __trap();
  atomicAdd(threads, 1);
}"""


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (1, r"deadlock: 10 threads wait at __syncthreads\(\), and 54 in a wave intrinsic"),
        (2, "deadlock: 61 threads wait .* and 3 in a wave intrinsic"),
        (3, "lane 32 is not in its own mask 0xffffffff, on a wave of 64"),
        (4, "width must be a power of two"),
        (5, r"k, thread 7 of block \(2, 0, 0\): assert\(fault != 5 .*\) failed"),
        (6, r"__trap\(\)"),
    ],
)
def test_a_fault_raises_and_the_next_launch_is_sound(device, fault, message):
    with pytest.raises(KernelError, match=message):
        run(device, FAULTS, 40, 64, fault, np.zeros(1, np.int32))
    threads = np.zeros(1, np.int32)
    run(device, FAULTS, 40, 64, 0, threads)
    assert threads[0] == 40 * 64


def test_dynamic_shared_memory_ends_at_48_kib(device):
    threads = np.zeros(1, np.int32)
    run(device, FAULTS, 1, 1, 0, threads, shared_mem=49152)
    with pytest.raises(LaunchLimitError, match="49,153 is past the limit, 49,152 bytes"):
        run(device, FAULTS, 1, 1, 0, threads, shared_mem=49153)
    assert threads[0] == 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("__global__ void k(int* x) { *x = __activemask(); }", "does not cover __activemask"),
        ("__global__ void k(int* x) { *x = __shfl(1, 0); }", "does not cover __shfl"),
        ("#include <cooperative_groups.h>\n__global__ void k() {}", "cooperative_groups.h"),
        ("#include <cstdint>\n__global__ void k() {}", "no system headers"),
        ('__global__ void k(int* x) { asm("mov.u32 %0, %%laneid;" : "=r"(*x)); }', "inline PTX"),
    ],
)
def test_what_is_not_covered_points_to_a_real_gpu(device, source, message):
    with pytest.raises(KernelError, match=message) as caught:
        device.kernel(source, "k")
    assert "needs_real_gpu" in str(caught.value)


@pytest.mark.parametrize(
    "source",
    [
        "__global__ void other() {}",
        "template <class T> __global__ void k(T*) {}",
        "__global__ int k() { return 1; }",
    ],
)
def test_a_name_that_is_no_kernel(device, source):
    with pytest.raises(KernelError, match="has no kernel of that name"):
        device.kernel(source, "k")


def test_an_error_in_the_source_is_not_followed_by_its_echoes(device):
    with pytest.raises(KernelError, match="flaot") as caught:
        device.kernel("__global__ void k(flaot* x) {}", "k")
    assert "main.cpp" not in str(caught.value)


def test_a_function_that_is_never_defined_is_named(device):
    with pytest.raises(KernelError, match="absent"):
        device.kernel("__device__ int absent(); __global__ void k(int* x) { *x = absent(); }", "k")


@pytest.mark.parametrize("name", ["kernel", "block", "shuffle"])
def test_the_emulator_s_own_names_are_free_for_the_user(device, name):
    source = f"#define first 7\n__global__ void {name}(int* x) {{ *x = first; }}"
    x = np.zeros(1, np.int32)
    device.kernel(source, name)(1, 1, (x,))
    assert x[0] == 7
