"""The choice of blocks for some rows of a long axis."""

from hypothesis import given
from hypothesis import strategies as st

from pytest_gpulimits.launch.planner import as_launch
from pytest_gpulimits.launch.sampling import BlockSample


@given(st.integers(2**20, 2**30), st.integers(1, 256), st.integers(0, 2), st.booleans(), st.data())
def test_the_blocks_of_a_row_are_chosen(length, tile, axis, is_reversed, data):
    row = data.draw(st.integers(0, length - 1))
    grid, index = [3, 2, 5], [2, 0, 3]
    grid[axis] = -(-length // tile)
    index[axis] = (length - 1 - row if is_reversed else row) // tile
    blocks = BlockSample(length, (range(row, row + 1),)).blocks(as_launch(tuple(grid), 1))
    linear = index[0] + grid[0] * (index[1] + grid[1] * index[2])
    assert any(linear in each for each in blocks)
    assert sum(map(len, blocks)) < 1200


def test_a_small_grid_runs_whole():
    assert BlockSample(2**30, (range(8),)).blocks(as_launch(1000, 1)) == [range(1000)]


@given(st.integers(2**17, 2**23), st.sampled_from([65535, 2**24 - 1]), st.data())
def test_the_blocks_of_a_row_are_chosen_where_they_stride(length, grid, data):
    row, width = data.draw(st.integers(0, length - 1)), data.draw(st.integers(1, 4096))
    grid = min(grid, -(-length * width // 256))
    sample = BlockSample(length, (range(row, row + 1),), elements=length * width)
    blocks = sample.blocks(as_launch(grid, 256))
    for element in (row * width, (row + 1) * width - 1):
        assert any(element // 256 % grid in each for each in blocks)
    assert sum(map(len, blocks)) < 1200
