"""Which configurations a check gives an autotuner. No kernel is compiled."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_gpulimits.hardware.specs.profiles import profile

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

from pytest_gpulimits.triton.capture import compat  # noqa: E402
from pytest_gpulimits.triton.capture.tuning import steering, to_try  # noqa: E402

pytestmark = pytest.mark.triton

TILES, WARPS, STAGES = (128, 64, 32), (2, 4, 8), (2, 3)


def configurations(tiles=TILES, warps=WARPS, stages=STAGES):
    return [
        triton.Config({"BLOCK": tile}, num_warps=count, num_stages=depth)
        for tile, count, depth in itertools.product(tiles, warps, stages)
    ]


def tiled(x, BLOCK: triton.language.constexpr): ...


@pytest.fixture
def launch(monkeypatch):
    """Launches an autotuned kernel, and returns the tile, warps and stages of each attempt."""

    def launch(choice, fits=lambda tile, stages: True):
        attempts = []

        def run(kernel, x, *, BLOCK, num_warps, num_stages, **_):
            attempts.append((BLOCK, num_warps, num_stages))
            if not fits(BLOCK, num_stages):
                raise triton.OutOfResources(2, 1, "shared memory")

        monkeypatch.setattr(triton.JITFunction, "run", run)
        kernel = triton.autotune(configurations(), [])(triton.jit(tiled))
        with steering(choice):
            kernel[(1,)](torch.ones(1))
        return attempts

    with compat.patched([compat.stand_in_driver(profile("sm_90"), 2**16)]):
        yield launch


@given(*(st.sets(st.sampled_from([1, 2, 4, 8]), min_size=1) for _ in range(3)))
def test_each_tile_meets_each_number_of_warps_and_no_number_of_stages_is_left_out(
    tiles, warps, stages
):
    tried = to_try(configurations(tiles, warps, stages))
    pairs = {(each.kwargs["BLOCK"], each.num_warps) for each in tried}
    assert pairs == set(itertools.product(tiles, warps))
    assert {each.num_stages for each in tried} == stages
    assert len(tried) == max(len(pairs), len(stages))


def test_the_first_is_the_smallest_tile_with_the_usual_warps(launch):
    assert launch(0) == [(32, 4, 2)]


def test_the_numbers_reach_every_tile_with_all_warps(launch):
    reached = {launch(number)[0][:2] for number in range(9)}
    assert reached == set(itertools.product(TILES, WARPS))


def test_one_that_does_not_fit_gives_way_to_the_smallest(launch):
    first, second = launch(8, fits=lambda tile, stages: tile < 128)
    assert (first[0], second) == (128, (32, 4, 2))


def test_if_none_fits_no_larger_one_is_compiled_and_the_error_is_raised(launch):
    attempts = []
    with pytest.raises(triton.OutOfResources):
        launch(0, fits=lambda *sizes: attempts.append(sizes))
    assert attempts == [(32, 2)] * len(WARPS)
