"""Each probe catches a small wrong kernel and passes its fixed twin: emulated, or on a GPU."""

import numpy as np
import pytest

from pytest_gpulimits import Checks, Device, get_device
from pytest_gpulimits.exceptions import UnsupportedError
from pytest_gpulimits.frameworks.toolkits import Toolkit
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.machine.machine import Machine

from .small import first_reproducer, run_with

pytestmark = [pytest.mark.emulate_without_gpu, pytest.mark.vram("1 GiB")]

# A thread takes a row, and reads only its ends. That keeps 2^32 elements quick on a CPU.
WIDTH = 2**15 + 3
SAMPLE = """
using i64 = long long;
__global__ void sample(i64 rows, i64 width, i64 s0, i64 s1, const int* ids, const float* x,
                       float* y) {
  const i64 row = (i64)blockIdx.y * gridDim.x * blockDim.x + (i64)blockIdx.x * blockDim.x
                  + threadIdx.x;
  if (row >= rows) return;
  const i64 start = (ids ? ids[row] : row) * s0;
  for (i64 k = 0; k < 16; ++k) y[row * 16 + k] = x[start + k / 8 * (width - 1) * s1];
}
"""


def sampler(device, old="", new="", *, along_y=False, skips_empty=True):
    assert old in SAMPLE
    kernel = device.kernel(SAMPLE.replace(old, new), "sample")

    def sample(x, ids=None):
        rows = len(x if ids is None else ids)
        y = device.xp.empty((rows, 16), x.dtype)
        if not x.shape[1]:
            raise ValueError("a row must hold something")
        if rows or not skips_empty:
            ids = ids if ids is None else device.xp.ascontiguousarray(ids)
            strides = [stride // x.itemsize for stride in x.strides]
            grid, block = ((1, rows), 1) if along_y else (-(-rows // 64), 64)
            kernel(grid, block, (rows, x.shape[1], *strides, ids, x, y))
        return y

    return sample


@pytest.fixture(params=["emulated", pytest.param("real", marks=pytest.mark.needs_real_gpu)])
def gpu_device(request):
    return get_device() if request.param == "real" else Device(Machine(profile("sm_90")))


@pytest.fixture
def gpu_check(gpu_device):
    return Checks(gpu_device)


@pytest.fixture
def x(gpu_device):
    return gpu_device.xp.asarray(np.random.default_rng(0).normal(size=(6, WIDTH)), "float32")


@pytest.fixture
def ids(gpu_device):
    return gpu_device.xp.asarray([5, 0, 3, 3, 1], "int32")


def failure(gpu_check, *args, **options):
    with pytest.raises((AssertionError, UnsupportedError)) as caught:  # The last would skip.
        gpu_check.limits(*args, **options)
    assert caught.type is AssertionError
    return str(caught.value)


def test_the_fixed_kernel_passes_every_probe(gpu_device, gpu_check, x):
    before = x.copy()
    trials = gpu_check.limits(sampler(gpu_device), x).trials
    passed = [(each.probe, each.what) for each in trials if each.verdict == "passed"]
    assert {
        ("axes", "axis 0 of x, past 2^31 bytes of x"),
        ("axes", "axis 0 of x, past 2^32 bytes of x"),
        ("axes", "axis 0 of x, past 2^31 elements of x"),
        ("axes", "axis 0 of x, past 2^32 elements of x"),
        ("strides", "axis 1 of x, past 2^32 elements"),
        ("bounds", "x before an unmapped page"),
        ("alignment", "x, 4 bytes past an aligned address"),
        ("empty", "axis 0 of x at length 0"),
    } <= set(passed)
    refused = [(each.what, each.reason) for each in trials if each.verdict == "refused"]
    assert refused == [("axis 1 of x at length 0", "ValueError: a row must hold something")]
    assert max(each.elements for each in trials if each.probe == "axes") > 2**32
    assert (x == before).all()


@pytest.mark.parametrize(
    ("old", "new", "limit"),
    [
        ("const i64 start", "const int start", "2^31 elements"),
        ("const i64 start", "const unsigned start", "2^32 elements"),
        ("= (ids ? ids[row] : row) * s0", "= unsigned(row * s0 * 4) / 4", "2^32 bytes"),
    ],
)
def test_axes_finds_a_narrow_offset(gpu_device, gpu_check, x, old, new, limit):
    text = failure(gpu_check, sampler(gpu_device, old, new), x, only="axes", axes=["rows _"])
    assert text.startswith(f"axes: axis 0 of x, past {limit} of x\n")
    assert "passes, just below the limit: look for a 32-bit integer" in text
    assert "seen on hollow memory alone; " in text
    assert "GiB of real memory would confirm it, and this test may take 1 GiB" in text
    assert "to fix it, compute offsets and counts in 64 bits" in text


def test_axes_finds_an_axis_that_is_not_the_first(gpu_device, gpu_check, x):
    narrow = sampler(gpu_device, "const i64 start", "const unsigned start")
    text = failure(gpu_check, lambda x: narrow(x[0])[None], x[None], only="axes", axes=["_ t _"])
    assert text.startswith("axes: axis 1 of x, past 2^32 elements of x\n")


def test_axes_finds_a_grid_y_that_is_too_large(gpu_device, gpu_check, x):
    op = sampler(gpu_device, along_y=True)
    text = failure(
        gpu_check, lambda x: op(x.reshape(-1, 16)), x[:3, :64].reshape(3, 4, 16), only="axes"
    )
    assert "the op makes a launch that the driver refuses" in text
    assert text.count("also reached by axes: axis") == 2


def test_axes_finds_a_grid_that_is_cut_short(gpu_device, gpu_check, x):
    op = sampler(gpu_device, "row >= rows", "row >= rows || row >= 65535")
    text = failure(gpu_check, op, x[:, :16].copy(), only="axes", axes=["rows _"])
    assert "is poison" in text
    assert "it fails once x.shape[0] passes 65,535" in text


def test_axes_crosses_the_limits_of_a_temporary(gpu_device, gpu_check, x):
    narrow = sampler(gpu_device, "const i64 start", "const unsigned start")

    def op(x):
        wide = gpu_device.xp.empty((len(x), WIDTH), x.dtype)
        wide[:, :: WIDTH - 1] = x
        return narrow(wide)[:, ::15]

    text = failure(gpu_check, op, x[:, :2].copy(), only="axes", axes=["rows _"])
    assert text.startswith("axes: axis 0 of x, past 2^32 elements of a temporary\n")


def test_a_wrong_guess_at_an_axis_is_no_failure(gpu_device, gpu_check, x):
    """The op reads as many rows of a weight in its closure as `x` has, and checks no shape."""
    kernel = gpu_device.kernel(SAMPLE, "sample")

    def op(rows):
        y = gpu_device.xp.empty((len(rows), 16), x.dtype)
        if len(rows):
            kernel(-(-len(rows) // 64), 64, (len(rows), WIDTH, WIDTH, 1, None, x, y))
        return y

    with pytest.raises(UnsupportedError, match="the axis may be tied to another size"):
        gpu_check.limits(op, x[:, 0].copy(), only=["axes", "alignment"])


@pytest.mark.parametrize(
    ("old", "new", "what"),
    [
        (" * s1]", "]", "axis 1 of x, with a step of 2"),
        ("const i64 start", "const int start", "axis 0 of x, past 2^31 elements"),
        ("const i64 start", "const unsigned start", "axis 0 of x, past 2^32 elements"),
        (
            "k / 8 * (width - 1) * s1",
            "unsigned(k / 8 * (width - 1) * s1)",
            "axis 1 of x, past 2^32",
        ),
    ],
)
def test_strides(gpu_device, gpu_check, x, old, new, what, monkeypatch):
    monkeypatch.setattr(Toolkit, "has_negative_strides", False)  # Those fail an unsigned too.
    text = failure(gpu_check, sampler(gpu_device, old, new), x[:, :100], only="strides")
    assert text.startswith(f"strides: {what}")
    assert "smallest seen to fail: x (6, 100) with strides (" in text


@pytest.mark.parametrize(
    ("old", "new", "probe"),
    [
        (" * s1]", "]", "strides"),
        ("k / 8 * (width - 1)", "k / 8 * width", "bounds"),
        ("k < 16", "k < 15", "bounds"),
    ],
    ids=["a stride ignored", "a read outside", "a value unwritten"],
)
def test_the_reproducer_fails_by_itself_and_passes_for_the_fix(
    gpu_device, gpu_check, x, old, new, probe
):
    wrong = sampler(gpu_device, old, new)
    with pytest.raises(AssertionError) as caught:
        gpu_check.limits(wrong, x, only=probe)
    script = first_reproducer(caught.value)
    run_with(script, op=sampler(gpu_device))
    with pytest.raises(AssertionError):
        run_with(script, op=wrong)


@pytest.mark.parametrize(("narrow", "power"), [("int", 31), ("unsigned", 32)])
def test_tables(gpu_device, gpu_check, x, ids, narrow, power):
    op = sampler(gpu_device, "const i64 start", f"const {narrow} start")
    text = failure(gpu_check, op, x, ids, only="tables")
    assert text.startswith(f"tables: ids into x, past 2^{power} elements of x\n")


def test_tables_passes_the_fix_and_empty_keeps_the_indices_valid(gpu_device, gpu_check, x, ids):
    trials = gpu_check.limits(sampler(gpu_device), x, ids, only=["tables", "empty"]).trials
    assert [each.what for each in trials if each.verdict == "passed"] == [
        "ids into x, past 2^31 elements of x",
        "ids into x, past 2^32 elements of x",
        "axis 0 of ids at length 0",
    ]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("k / 8 * (width - 1)", "k / 8 * width", "the op reads outside x"),
        ("16 + k]", "16 + k + 1]", "the op writes up to 4 bytes past the end of an array of"),
        ("k < 16", "k < 15", "result[0, 15] is poison"),
        (
            "  for (i64 k",
            "  ((volatile const float*)x)[start + width + 8] + 1;\n  for (i64 k",
            "bounds: x before an unmapped page",
        ),
    ],
)
def test_bounds(gpu_device, gpu_check, x, old, new, said):
    kernel = gpu_device.kernel(SAMPLE.replace(old, new), "sample")

    def op(x):
        y = gpu_device.xp.empty((len(x), 16), x.dtype)
        kernel(1, 64, (len(x), WIDTH, WIDTH, 1, None, x, y))
        return y

    assert said in failure(gpu_check, op, x, only="bounds")


def test_a_read_out_of_bounds_fails_no_other_probe(gpu_device, gpu_check, x):
    op = sampler(gpu_device, "(width - 1) * s1]", "(width - 1) * s1] + 0 * x[rows * s0]")
    text = failure(gpu_check, op, x[:, :100].copy(), only=["bounds", "alignment", "empty"])
    assert text.startswith("bounds: every array between guard zones")
    assert "skip=" not in text


def test_alignment(gpu_device, gpu_check, x):
    op = sampler(gpu_device, "= x[start", "= ((const float*)((i64)x & ~15))[start")
    text = failure(gpu_check, op, x, only="alignment")
    assert text.startswith("alignment: x, 4 bytes past an aligned address\n")


def test_empty(gpu_device, gpu_check, x):
    text = failure(gpu_check, sampler(gpu_device, skips_empty=False), x, only="empty")
    assert text.startswith(
        "empty: axis 0 of x at length 0\n  the op makes a launch that the driver"
    )


@pytest.mark.needs_real_gpu
@pytest.mark.parametrize("gpu_device", ["real"], indirect=True)
def test_stream(gpu_device, gpu_check, x):
    sound = sampler(gpu_device)

    def on_the_default_stream(x):
        with gpu_device.xp.cuda.Stream.null:
            return sound(x)

    assert gpu_check.limits(sound, x, only="stream").trials[0].verdict == "passed"
    assert "launch every kernel on the current stream" in failure(
        gpu_check, on_the_default_stream, x, only="stream"
    )


def test_all_the_findings_come_together(gpu_device, gpu_check, x, ids):
    op = sampler(gpu_device, "const i64 start", "const int start", skips_empty=False)
    text = failure(gpu_check, op, x, ids, skip="axes")
    # The emulator sees that the other two end at one line.
    assert text.startswith(f"{2 if gpu_device.emulated else 3} findings:\n  sample@empty-grid: ")
    assert all(f"{probe}: " in text for probe in ("strides", "tables", "empty"))
    assert text.endswith('"empty"].')
