"""What is kept from a sound launch hides no bug in a later one that is nearly the same."""

import pytest

from .watches import assert_sound

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = triton.language

pytestmark = pytest.mark.triton


@pytest.fixture
def launch(dry_run):
    def run(kernel, grid, *args, **kwargs):
        with dry_run.watching() as watch:
            kernel[grid](*args, **kwargs)
        return watch

    return run


@triton.jit
def scatter(x, ids, shift, COUNT: tl.constexpr):
    at = tl.load(ids + tl.arange(0, COUNT)) + tl.program_id(0) + shift
    tl.store(x + at, 1.0)


def floats(count=100):
    return torch.empty(count)


def indices(*values):
    return torch.tensor(values or (0, 98, 50, 100), dtype=torch.int32)


CHANGES = {
    "a smaller storage": lambda: {"x": floats(99)},
    "a later start": lambda: {"x": floats()[1:]},
    "wider elements": lambda: {"x": floats().view(torch.float64)},
    "a larger index": lambda: {"ids": indices(0, 99, 50, 100)},
    "a smaller index": lambda: {"ids": indices(-1, 98, 50, 100)},
    "a scalar": lambda: {"shift": 2},
    "a constexpr": lambda: {"COUNT": 4},
    "the grid": lambda: {"grid": (3,)},
}


@pytest.mark.parametrize("change", CHANGES)
def test_one_change_to_a_sound_launch(launch, change):
    sound = {"grid": (2,), "x": floats(), "ids": indices(), "shift": 0, "COUNT": 2}
    assert_sound(launch(scatter, **sound))
    assert "whose storage has" in launch(scatter, **sound | CHANGES[change]()).fault
    assert_sound(launch(scatter, **sound))


@pytest.mark.parametrize("count", [2, 2**21])
def test_indices_that_change_in_place(launch, count):
    x, ids = floats(), torch.zeros(count, dtype=torch.int32)
    assert_sound(launch(scatter, (1,), x, ids, 0, 2))
    ids[1] = -1
    assert launch(scatter, (1,), x, ids, 0, 2).fault


def test_a_larger_storage_cures_a_stray_access(launch):
    assert launch(scatter, (7,), floats(100), indices(), 0, 2).fault
    assert_sound(launch(scatter, (7,), floats(200), indices(), 0, 2))


@triton.jit
def wraps_to_zero(x, width):
    tl.store(x + (tl.program_id(0) + width) * width, 1.0)


def test_a_wrap_that_seems_meant_is_a_bug_once_the_storage_is_large_enough(launch):
    from pytest_gpulimits.triton.capture.tensors import untouched

    assert_sound(launch(wraps_to_zero, (1,), untouched(16), 2**16))
    assert "wraps to 0" in launch(wraps_to_zero, (1,), untouched(2**32 + 16), 2**16).fault


@triton.jit
def by_warps(x, num_warps: tl.constexpr):
    tl.store(x + tl.arange(0, 32 * num_warps), 1.0)


@triton.jit
def by_block(x, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), 1.0)


@pytest.mark.parametrize("way", ["a parameter", "a heuristic"])
def test_configurations_that_differ_in_warps_which_the_kernel_depends_on(launch, way):
    block = triton.heuristics({"BLOCK": lambda named: 32 * named["num_warps"]})
    kernel = by_warps if way == "a parameter" else block(by_block)
    tuned = triton.autotune([triton.Config({}, warps) for warps in (2, 4)], [])(kernel)
    assert_sound(launch(tuned, (1,), floats(128)))
    assert launch(tuned, (1,), floats(64)).fault


@pytest.mark.parametrize("arch", ["gfx942"])
def test_configurations_that_differ_in_warps_have_their_own_limits_and_options(launch):
    configs = [triton.Config({"BLOCK": 64}, warps, stages) for warps, stages in [(1, 2), (8, 3)]]
    tuned = triton.autotune(configs, [])(by_block)
    ((_, inputs),) = launch(tuned, (1,), floats()).compiler_inputs
    assert [(e.options["num_warps"], e.options["num_stages"]) for e in inputs] == [(1, 2), (8, 3)]
    assert "and 8 warps" in launch(tuned, (2**24,), floats()).illegal_launch


def test_torch_gives_each_call_its_own_shape_strides_and_dtype(dry_run):
    with dry_run.watching():
        x = torch.empty(2**10, 2**12, dtype=torch.int64).repeat(8, 1)
        square = torch.empty(2**10, 2**10)
        results = [x + 1, x + 1.0, x.sum(0), x.sum(1), square + 1, square.T + 1]
        assert square.add_(1) is square
    assert [(each.dtype, each.stride(), len(each)) for each in results] == [
        (torch.int64, (2**12, 1), 2**13),
        (torch.float32, (2**12, 1), 2**13),
        (torch.int64, (1,), 2**12),
        (torch.int64, (1,), 2**13),
        (torch.float32, (2**10, 1), 2**10),
        (torch.float32, (1, 2**10), 2**10),
    ]
