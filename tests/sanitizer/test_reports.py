"""Reading compute-sanitizer's log, and telling the user's kernels from vendors'."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_gpulimits.launch.origins import OwnKernel, is_own
from pytest_gpulimits.sanitizer import reports
from pytest_gpulimits.sources import short_path

SOURCE = """
extern "C" __global__ void k(float* y, int width) {
  int start = blockIdx.x * width;
  y[start] = 1;
}"""

FAULT = """\
========= COMPUTE-SANITIZER
========= Invalid __global__ write of size 4 bytes
=========     at {place}
=========     by thread ({thread},0,0) in block (2,0,0)
=========     Access to 0x7e0000000000 is out of bounds
=========     and is 4 bytes before the nearest allocation at 0x7e0000000004 of size 512 bytes
=========
"""
END = """\
========= Error: process didn't terminate successfully
========= Error: couldn't find exit code.
========= Target application returned an error
========= ERROR SUMMARY: 2 errors
"""


def described(place, source=None):
    log = "".join(FAULT.format(place=place, thread=thread) for thread in (0, 1)) + END
    assert reports.complaint(log) is None
    return reports.describe(log, "memcheck", [OwnKernel("k", source)])


@pytest.mark.parametrize(
    "place",
    ["k+0x70 in /a b/kernel.cu:4", "0x70 in kernel.cu:4:k", "k+0x70 in /tmp/gone/3f.cubin.cu:4"],
)
def test_a_fault_is_reported_once_at_the_line_of_the_users_file(place):
    assert described(place, SOURCE).splitlines()[:5] == [
        "compute-sanitizer's memcheck reports:",
        "  Invalid __global__ write of size 4 bytes",
        f"    at {short_path(__file__)}:14, in k",
        "      y[start] = 1;",
        "    by thread (0,0,0) in block (2,0,0)",
    ]
    assert "(1,0,0)" not in described(place, SOURCE)
    assert "-lineinfo" not in described(place, SOURCE)


@pytest.mark.parametrize("place", ["_Z5scalePf+0x70", "0x70 in _Z5scalePf"])
def test_with_no_line_it_names_the_flag(place):
    assert "    at scale(float*)\n" in described(place)
    assert "Compile it with -lineinfo" in described(place)


def test_a_misused_barrier_is_a_finding_and_a_summary_is_none():
    log = (
        "========= Barrier error detected. Divergent thread(s) in warp.\n=========     at k+0xa0\n"
    )
    assert "Divergent thread(s)" in reports.describe(log, "synccheck", [OwnKernel("k")])
    clean = "========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)\n"
    assert reports.describe(clean + END, "racecheck", [OwnKernel("k")]) is None


def test_an_illegal_instruction_has_its_line():
    log = "========= Illegal instruction\n=========     at k+0x140 in /tmp/kernel.cu:4\n"
    assert "y[start] = 1;" in reports.describe(log, "memcheck", [OwnKernel("k", SOURCE)])


@given(st.text())
def test_any_text_in_a_report_can_be_read(place):
    assert described(place).startswith("compute-sanitizer's memcheck reports:\n  Invalid")


CUPY_DRIVER = "/site/cupy_backends/cuda/api/driver.cpython-312-x86_64-linux-gnu.so"
CUPY_RAW = "/site/cupy/_core/raw.cpython-312-x86_64-linux-gnu.so"
TORCH = "/site/torch/lib/libtorch_cuda.so"


@pytest.mark.parametrize(
    ("symbol", "libraries", "package", "expected"),
    [
        ("_Z5scalePf", ["/cache/scale/scale.so", TORCH], "torch", True),
        ("k", [CUPY_DRIVER, CUPY_RAW], "test_it", True),
        ("k", [CUPY_DRIVER, CUPY_RAW], "cupyx", False),
        ("bsum_shfl", [CUPY_DRIVER], "test_it", False),
        ("gemv2T_kernel", ["/site/nvidia/cu13/lib/libcublasLt.so.13", TORCH], "test_it", False),
        ("_Z6reducePf", [TORCH], "test_it", False),
        ("_ZN3cub6ReduceEv", ["/cache/scale/scale.so"], "test_it", False),
        ("rms_norm", ["/cache/AB/__triton_launcher.cpython-312.so"], "triton", False),
        ("fusion", ["/site/jax_plugins/xla_cuda13/xla_cuda_plugin.so"], "jax", False),
    ],
)
def test_whose_kernel_it_is(symbol, libraries, package, expected):
    assert is_own(symbol, libraries, package) == expected
