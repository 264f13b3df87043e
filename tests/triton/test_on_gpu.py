"""What comes before a launch on a GPU. Here the launch itself is only recorded."""

import pytest

from pytest_gpulimits.hardware.specs.profiles import profile

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = triton.language

from pytest_gpulimits.triton.capture import compat, on_gpu, tensors  # noqa: E402
from pytest_gpulimits.triton.capture.tuning import steering  # noqa: E402
from pytest_gpulimits.triton.dry import pretend  # noqa: E402

pytestmark = pytest.mark.triton

DEVICE = profile("sm_90")
WIDTH, ROWS = 4096, 2**19 + 3


@pytest.fixture
def launched(monkeypatch):
    """The keyword arguments of each launch that would have reached the GPU."""
    made = []

    def run(kernel, *args, grid, warmup, **kwargs):
        if kwargs.get("KIND") == 0:
            raise triton.OutOfResources(2, 1, "shared memory")
        made.append(kwargs)

    monkeypatch.setattr(triton.JITFunction, "run", run)
    with compat.patched([compat.stand_in_driver(DEVICE, 2**16), *pretend.cuda_queries(DEVICE)]):
        yield made


@triton.jit
def fill(x, width, WRONG: tl.constexpr, KIND: tl.constexpr):
    row = tl.program_id(0)
    tl.store(x + (row if KIND == WRONG else row.to(tl.int64)) * width, 1)


def launch(kernel, rows, **kwargs):
    with steering(), on_gpu.previewing(DEVICE, 2**30) as preview:
        kernel[(rows,)](tensors.untouched(rows * WIDTH), WIDTH, **kwargs)
    return preview


def tuned():
    """Of its configurations the first does not fit the GPU, and the last is the fastest."""
    times = iter([3, 2, 1] * 9)

    def benchmark(call, quantiles):
        time = next(times)
        call()
        return [time] * 3

    configs = [triton.Config({"KIND": kind}) for kind in range(3)]
    return triton.autotune(configs, ["width"], do_bench=benchmark)(fill)


def test_a_launch_that_overflows_is_not_made(launched):
    assert "524290 * 4096 = 2147491840 wraps" in launch(fill, ROWS, WRONG=1, KIND=1).fault
    assert launched == []
    assert launch(fill, ROWS, WRONG=2, KIND=1).accesses == 1
    assert launched == [{"WRONG": 2, "KIND": 1}]


def test_an_access_just_past_the_end_is_left_to_the_bounds_probe(launched):
    for beyond, is_finding in (1, False), (1000, True):
        with steering(), on_gpu.previewing(DEVICE, 2**30) as preview:
            fill[(ROWS + beyond,)](tensors.untouched(ROWS * WIDTH), WIDTH, WRONG=2, KIND=1)
        assert bool(preview.fault) == is_finding


def test_a_small_launch_is_only_made(launched):
    assert launch(fill, 3, WRONG=1, KIND=1).launches == 0
    assert len(launched) == 1


def test_variants_differ_by_constexpr_values_alone(launched):
    def variants(rows, width, kind):
        with steering(), on_gpu.previewing(DEVICE, 2**30) as preview:
            fill[(1,)](tensors.untouched(rows * WIDTH), width, 9, KIND=kind)
        return preview.variants

    assert variants(3, 1, 1) == variants(ROWS, 2**40, 1) != variants(3, 1, 2)
    assert len(launch(tuned(), 3, WRONG=9).variants) == 2  # The first did not fit the GPU.


def test_a_configuration_that_was_not_chosen_is_evaluated_too(launched):
    kernel = tuned()
    assert "with KIND=2." in launch(kernel, ROWS, WRONG=2).fault


def test_an_autotuner_times_nothing_and_keeps_no_choice(launched):
    kernel = tuned()
    launch(kernel, ROWS, WRONG=9)
    assert [each["KIND"] for each in launched] == [1]
    assert (kernel.cache, len(kernel.configs)) == ({}, 3)
    assert kernel.best_config.kwargs == {"KIND": 1}


def test_a_triton_that_cannot_be_read_still_launches(launched, monkeypatch):
    monkeypatch.delattr("triton.runtime.jit.create_function_from_signature")
    preview = launch(triton.jit(fill.fn), ROWS, WRONG=1, KIND=1)
    assert f"cannot read Triton {triton.__version__}" in preview.obstacle
    assert (preview.fault, len(launched)) == (None, 1)


def test_with_no_memory_only_launches_on_small_tensors_are_made(launched):
    with on_gpu.evaluating_only(DEVICE, tensors.untouched) as watch:
        for rows in (3, ROWS):
            fill[(rows,)](torch.ones(rows, WIDTH, dtype=torch.int8), WIDTH, WRONG=1, KIND=1)
    assert (len(launched), "wraps" in watch.fault) == (1, True)


def test_to_name_a_stray_access_no_launch_is_made(launched):
    with on_gpu.evaluating_only(DEVICE, tensors.untouched, every_launch=True) as watch:
        fill[(4,)](torch.ones(3, WIDTH, dtype=torch.int8), WIDTH, WRONG=2, KIND=1)
    assert "the store reaches element 12,288 of x" in watch.fault
    assert (launched, watch.site.function, watch.site.text[:9]) == ([], "fill", "tl.store(")
