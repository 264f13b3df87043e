"""only_blocks, on the emulator."""

import numpy as np
import pytest

SOURCE = """
__global__ void count(int* runs) {
  atomicAdd(runs + blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z), 1);
}
"""


def ran(device, grid=(5, 4, 3)):
    runs = np.zeros(np.prod(grid), np.int32)
    device.kernel(SOURCE, "count")(grid, 2, (runs,))
    assert set(runs) <= {0, 2}
    return list(runs.nonzero()[0])


@pytest.mark.parametrize(
    ("selection", "blocks"),
    [
        ([range(2), 59, range(1, 4), np.int64(20)], [0, 1, 2, 3, 20, 59]),
        (range(58, 2**40), [58, 59]),
        (7, [7]),
        (lambda launch: [launch.grid[0]], [5]),
    ],
)
def test_each_selected_block_runs_once(device, selection, blocks):
    with device.only_blocks(selection):
        assert ran(device) == blocks
    assert ran(device) == list(range(60))


def test_the_innermost_selection_holds_and_a_generator_lasts(device):
    with device.only_blocks(block for block in [1]):
        with device.only_blocks([2]):
            assert ran(device) == [2]
        assert ran(device) == ran(device) == [1]


@pytest.mark.parametrize("selection", [[], [60], lambda launch: []])
def test_a_launch_that_would_run_nothing_is_refused(device, selection):
    with device.only_blocks(selection), pytest.raises(ValueError, match="none of the 60 blocks"):
        ran(device)


@pytest.mark.parametrize("selection", [[-1], [(0, 4)], "3", range(0, 9, 2), None])
def test_bad_selections(device, selection):
    with pytest.raises(TypeError, match="give linear block numbers"), device.only_blocks(selection):
        pass
