"""Large runs with a sample of the emulator's blocks give the verdicts that all blocks give."""

import numpy as np
import pytest

from pytest_gpulimits import Checks, Device
from pytest_gpulimits.checks.probes.axes import variations
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.machine.machine import Machine

pytestmark = [pytest.mark.emulate_without_gpu, pytest.mark.vram("1 GiB"), pytest.mark.slow]

DEVICE = Device(Machine(profile("sm_90")))
WIDTH = 2**14 + 1  # A block touches only 16 values of its row, so running them all is quick too.
SOURCE = """
using i64 = long long;
__global__ void k(i64 rows, i64 width, const char* x, char* y, i64* state) {{
  i64 row = blockIdx.x, at;
  {before};
  at = row * width;
  {after};
  for (int k = 0; k < 16; ++k) y[row * 16 + k] = x[at + k * (width / 16)];
}}"""
FAR = "rows * width > 1ll << 32"


def check(*kernels):
    """Check an op that launches each in turn. They share a zero for each row, and one more."""
    compiled = [DEVICE.kernel(each, "k") for each in kernels]

    def op(x):
        y, state = np.empty((len(x), 16), x.dtype), np.zeros(len(x) + 1, "int64")
        for each in compiled:
            each(len(x), 1, (len(x), x.shape[1], x, y, state))
        return y

    x = np.random.default_rng(0).integers(1, 99, (3, WIDTH), "int8")
    return Checks(DEVICE).limits(op, x, only="axes", axes=["rows _"])


def kernel(before="", after=""):
    return SOURCE.format(before=before, after=after)


NAME2SOUND = {
    "in order": [kernel()],
    "reversed": [kernel("row = rows - 1 - row")],
    "permuted": [kernel("row = row * 1000003 % rows")],
    "in the order of arrival": [kernel("row = atomicAdd(state + rows, 1)")],
    "after the block before": [
        kernel("volatile i64* done = state; while (row && !done[row - 1]); done[row] = 1")
    ],
    "by a table from a first kernel": [
        kernel("state[(row + rows / 2) % rows] = (row + rows / 2) % rows; return"),
        kernel("row = state[row]"),
    ],
    "with a loop that a first kernel ends": [
        kernel("state[(row + rows / 2) % rows] = 1; return"),
        kernel("while (!state[row]) __syncthreads()"),
    ],
}


@pytest.mark.parametrize("name", NAME2SOUND)
def test_a_sound_op_passes_every_limit_however_its_blocks_take_the_rows(monkeypatch, name):
    monkeypatch.setattr(variations, "_SAMPLE_SECONDS", 1)
    trials = check(*NAME2SOUND[name]).trials
    assert {each.verdict for each in trials} == {"passed"}
    assert "past 2^32 elements" in trials[-1].what


@pytest.mark.parametrize(
    ("source", "symptom"),
    [
        (kernel(after="at = (int)at"), r"past 2\^31 elements(.|\n)*illegal address"),
        (kernel(after="at = (unsigned)at"), r"past 2\^32 elements.*\n.*expected"),
        (kernel("row = row * 1000003 % rows", "at = (unsigned)at"), r"past 2\^32 elements"),
        (kernel(f"if ({FAR} && row == rows - 1) return"), "is -1, expected"),
        (kernel(f"if ({FAR} && row / 1000 == 100) y[0] = 0"), r"result\[0, 0\] is 0"),
        (kernel(f"if ({FAR} && row == 32768) y[0] = 0"), r"result\[0, 0\] is 0"),
        (
            kernel(f"if ({FAR} && atomicAdd(state + rows, 1) == 200000) y[0] = 0"),
            r"result\[0, 0\] is 0",
        ),
    ],
    ids=["signed", "unsigned", "permuted", "last", "band", "power of 2", "counter"],
)
def test_a_bug_is_found(source, symptom):
    with pytest.raises(AssertionError, match=symptom):
        check(source)
