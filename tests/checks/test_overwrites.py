"""gpu_check.overwrites tells its three faults apart, in every library."""

import unittest

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_gpulimits import Checks, Device, get_device
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.machine.machine import Machine

KERNEL = """
__global__ void fill(int n, float beta, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = beta == 0 ? i : i + beta * y[i];
}
"""


def verdict(checks, op, shape, dtype):
    try:
        checks.overwrites(op, shape, dtype)
    except AssertionError as error:
        said, finding_id = str(error).split("\nfinding ")
        assert ":overwrites/" in finding_id
        return said
    return None


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("", "", None),
        (
            "beta == 0 ?",
            "i < 992 ?",  # Only the edge tile.
            "the op reads its output in 8 of 1,000 values, first at [9, 92]: "
            "a NaN in it changed the result (0 * NaN is NaN)",
        ),
        (
            "i < n",
            "i < n / 32 * 32",
            "the op leaves its output unwritten in 8 of 1,000 values, first at [9, 92]",
        ),
        (
            "i < n",
            "true",
            "the op writes up to 96 bytes past the end of out",
        ),
    ],
)
def test_emulated_kernels(old, new, said):
    device = Device(Machine(profile("sm_90")))
    kernel = device.kernel(KERNEL.replace(old, new), "fill")

    def op(out):
        kernel(4, 256, (np.int32(out.size), np.float32(0), out))

    assert verdict(Checks(device), op, (10, 100), "float32") == said


def assign(out, values, where=...):
    out[where] = values


@pytest.mark.parametrize("dtype", ["float16", "float64", "complex64", "int8", "int64", "bool"])
def test_every_kind_of_dtype(make, dtype):
    ones = make([1, 1, 1, 1], dtype)

    def said(op):
        return verdict(make.checks, op, 4, ones.dtype)

    assert said(lambda out: assign(out, ones)) is None
    assert said(lambda out: assign(out, ones[:3], slice(3))).endswith(
        "in 1 of 4 values, first at [3]"
    )
    assert said(lambda out: None).endswith("it must write into the array that it is given")
    mixed = (
        (lambda out: assign(out, ~out)) if dtype == "bool" else lambda out: assign(out, out + ones)
    )
    assert said(mixed).startswith("the op reads its output in 4 of 4 values, first at [0]: it gave")


@pytest.fixture(scope="module")
def checks():
    return Checks(Device(Machine(profile("sm_90"))))


@pytest.mark.parametrize("value", [-(2.0**100), 2.0**100, np.nan, np.inf])
def test_any_result_may_be_written(checks, value):
    assert verdict(checks, lambda out: out.fill(value), 4, "float32") is None


@pytest.mark.parametrize("op", [lambda y: np.fmax(y, 1000), lambda y: np.fmax(0 * y + 2, 0)])
def test_a_read_that_passes_over_nan_is_seen(checks, op):
    assert "reads" in verdict(checks, lambda out: assign(out, op(out)), 4, "float32")


def test_a_random_op_is_judged_by_nan_and_huge_values(checks):
    rng = np.random.default_rng(0)
    assert verdict(checks, lambda out: rng.random(out=out), 64, "float64") is None
    assert "reads" in verdict(checks, lambda out: assign(out, rng.random(64) + 0 * out), 64, "f8")
    for extreme in np.fmax, np.fmin:
        for dtype in "float16", "float64":
            said = verdict(checks, lambda out, f=extreme: f(out, rng.random(8), out=out), 8, dtype)
            assert said.startswith("the op reads its output in 8 of 8 values")


@pytest.mark.emulate_without_gpu
class TestWithoutFixtures(unittest.TestCase):
    @given(st.integers(2, 40))
    def test_under_hypothesis(self, n):
        checks = Checks(get_device())
        assert verdict(checks, lambda out: out.fill(1), n, "int32") is None
        assert f"first at [{n - 1}]" in verdict(checks, lambda out: out[:-1].fill(1), n, "int32")
