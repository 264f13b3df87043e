"""A bad access raises KernelError with its line and cause, and other crashes stay crashes."""

import mmap
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from pytest_gpulimits import KernelError
from pytest_gpulimits.arrays.allocation import Arrays
from pytest_gpulimits.sources import short_path

SOURCE = """
__device__ void put(char* x, long long at) { x[at] = 1; }
__device__ __noinline__ int deep(volatile int* n) { volatile int m = *n + 1; return deep(&m) + m; }
__global__ void k(char* x, int kind, int width, long long at) {
  int row = blockIdx.x, t = threadIdx.x;
  if (kind == 1 && t == 5) {
    int offset = row * width;
    x[offset] = 2;
  }
  if (kind == 2) x[int(blockIdx.x * blockDim.x + threadIdx.x)] = 3;
  if (kind == 3 && t == 7) put(x, (long long)(row * width > 0) + at);
  if (kind == 4) { __syncthreads(); if (t == 9) atomicAdd((int*)(x + at), 1); }
  if (kind == 5) *x = deep(&t);
  if (kind == 6 && t == 3) x[(long long)(blockIdx.x * blockDim.x) + at - row * width] = 4;
  if (kind == 0) x[t] = 5;
}"""
SIZE = 2**31 + 2**22


def place(text):
    """The file and line of this module at which SOURCE holds `text`."""
    lines = Path(__file__).read_text(encoding="utf-8").splitlines()
    return f"{short_path(__file__)}:{next(n for n, line in enumerate(lines, 1) if text in line)}"


@pytest.fixture
def x(device):
    with Arrays(device) as arrays:
        yield arrays.hollow(SIZE, "int8", real=slice(64)).array


def fault(device, x, kind, block, width=0, at=0):
    with device.only_blocks([block]), pytest.raises(KernelError) as caught:
        device.kernel(SOURCE, "k")(block + 1, 64, (x, kind, width, at))
    device.kernel(SOURCE, "k")(8, 64, (x, 0, 0, 0))
    assert (x[:64] == 5).all()
    return str(caught.value).splitlines()


def test_a_signed_product_is_named_with_its_operands(device, x):
    assert fault(device, x, 1, block=65539, width=32768) == [
        f"k: illegal address {x.ctypes.data - 2147385344:#x} at {place('x[offset]')}, "
        "in thread 5 of block (65539, 0, 0)",
        "    x[offset] = 2;",
        "  that is element -2,147,385,344 of argument 1, which is 2,147,581,952 as an int32",
        f"  {place('offset = row')}: 65539 * 32768 = 2147581952 wraps to -2147385344 in int32",
        "    int offset = row * width;",
        "  Without the wrap it would be in bounds. Cast an operand to long long.",
    ]


def test_the_overflow_is_named_whichever_of_two_loads_comes_first(device, x):
    source = """extern "C" __global__ void k(char* x, int width) {
        int row = blockIdx.x, at = row * width;
        x[0] = x[at] * x[at + 1] - x[at + 2];
    }"""
    with device.only_blocks([65539]), pytest.raises(KernelError, match="2147581952 wraps to"):
        device.kernel(source, "k")(65540, 1, (x, 32768))


def test_an_unsigned_product_that_is_kept_in_an_int(device, x):
    lines = fault(device, x, 2, block=2**25 + 1)
    assert lines[3].startswith(f"  {place('kind == 2')}: 33554433 * 64 = 2147483712 wraps to")


def test_an_overflow_that_does_not_explain_the_address_is_not_blamed(device, x):
    lines = fault(device, x, 3, block=65539, width=32768, at=-(2**30))
    assert f"at {place('void put')}, in thread 7 of" in lines[0]
    assert lines[2] == f"  called from {place('kind == 3')}"
    assert lines[3].endswith(f"element -1,073,741,824 of argument 1, whose size is {SIZE:,}")
    assert not any("Cast" in line for line in lines)


def test_an_unsigned_product_that_fits_is_not_called_an_overflow(device, x):
    lines = fault(device, x, 6, block=2**25 + 1, at=2**30)
    assert "in thread 3 of" in lines[0]
    assert not any("wraps" in line for line in lines)


def test_after_a_barrier_and_inside_an_intrinsic(device, x):
    lines = fault(device, x, 4, block=2, at=-(2**30))
    assert lines[0].endswith(f"at {place('kind == 4')}, in thread 9 of block (2, 0, 0)")


def test_a_stack_overflow(device, x):
    assert place("int deep") in fault(device, x, 5, block=0)[0]


def test_an_address_that_the_cpu_does_not_report(device, x):
    assert place("void put") in fault(device, x, 3, block=0, at=2**62)[0]


def test_every_worker_may_fault_time_after_time(device):
    read_only = np.frombuffer(mmap.mmap(-1, 4096, prot=mmap.PROT_READ), np.int8)
    for _ in range(3):
        with pytest.raises(KernelError, match=re.escape(place("kind == 0"))):
            device.kernel(SOURCE, "k")(4096, 64, (read_only, 0, 0, 0))


def test_line_directives_are_followed(device):
    source = '#line 40 "ops/mine.cu"\n__global__ void k(int* x) {\n  *x = 1;\n}'
    with pytest.raises(KernelError, match=r"address 0x0 at ops/mine.cu:41, .*\n    \*x = 1;"):
        device.kernel(source, "k")(1, 1, (None,))


CRASH = """
import ctypes, faulthandler, resource, threading, time
import numpy as np
from pytest_gpulimits import Device, KernelError
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.machine.machine import Machine

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
faulthandler.enable()
source = "__global__ void k(volatile int* x) { *x = 1; while (*x); }"
kernel = Device(Machine(profile("sm_90"))).kernel(source, "k")
try:
    kernel(1, 1, (None,))
except KernelError:
    print("survived", flush=True)
if %s:
    running = np.zeros(1, np.int32)
    threading.Thread(target=kernel, args=(1, 1, (running,))).start()
    while not running[0]:
        time.sleep(0.01)
ctypes.string_at(8)
"""


@pytest.mark.parametrize("during_a_launch", [False, True])
def test_a_crash_outside_a_kernel_still_reaches_faulthandler(pytester, during_a_launch):
    result = pytester.run(sys.executable, pytester.makepyfile(CRASH % during_a_launch), timeout=60)
    assert (result.ret, result.outlines) == (-signal.SIGSEGV, ["survived"])
    result.stderr.fnmatch_lines(["Fatal Python error: Segmentation fault", "*in string_at"])
