"""What the evaluator assumes of Triton's launcher, on a GPU."""

from importlib.util import find_spec

import pytest

pytestmark = [
    pytest.mark.needs_real_gpu,
    pytest.mark.only_hardware("nvidia"),
    pytest.mark.vram("1 GiB"),
    pytest.mark.skipif(not all(map(find_spec, ["torch", "triton"])), reason="needs torch, Triton"),
]

SOURCE = """
import pytest, torch, triton, triton.language as tl
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.triton.capture.on_gpu import previewing

@triton.jit
def mark(x):
    tl.store(x, 1)

@pytest.mark.parametrize(("grid", "runs"), [((4, 2), True), ((2**16, 2**15), False)])
def test_grid(grid, runs):
    x = torch.zeros(1, dtype=torch.int32, device="cuda")
    mark[grid](x)
    assert x.item() == runs
    with previewing(profile("sm_90"), 0) as preview:
        mark[grid](x)
    assert (preview.obstacle, preview.illegal_launch is None) == (None, runs)
    assert len(preview.variants) == runs

def test_an_unknown_keyword():
    with pytest.raises(KeyError, match="waves_per_eu was specified but unrecognised"):
        mark[(1,)](torch.zeros(1, dtype=torch.int32, device="cuda"), waves_per_eu=2)
"""


def test_triton_drops_and_refuses_the_launches_that_the_evaluator_says(pytester):
    pytester.makepyfile(SOURCE)
    pytester.runpytest_subprocess().assert_outcomes(passed=3)
