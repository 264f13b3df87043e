"""gpu_check.rows on emulated kernels: each kind of bug is caught and named, and its fix passes."""

import numpy as np
import pytest

from pytest_gpulimits import Checks, Device, GpuLimitsWarning, SizeRefusedError
from pytest_gpulimits.exceptions import UnsupportedError
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.launch import current
from pytest_gpulimits.machine.machine import Machine

# Too little to confirm a failure on real memory, which is slow to fill on the host.
pytestmark = [pytest.mark.emulate_without_gpu, pytest.mark.vram("1 GiB")]

# A thread takes a row, and touches only its ends. That keeps 2^32 elements quick on a CPU.
WIDTH = 2**16 + 1
SOUND = """
using i64 = long long;
template <class T> __global__ void ends(i64 rows, i64 width, const T* x, T* y) {
  const i64 step = (i64)gridDim.x * blockDim.x;
  for (i64 row = (i64)blockIdx.x * blockDim.x + threadIdx.x; row < rows; row += step) {
    const i64 at = row * width;
    for (i64 k = 0; k < 16; ++k) y[row * 16 + k] = x[at + k * (width / 16)];
  }
}
"""


@pytest.fixture(scope="module")
def device():
    return Device(Machine(profile("sm_90")))


def ends(device, old="", new="", count=lambda x: len(x), grid=lambda x: 64):
    assert old in SOUND

    def op(x):
        y = device.xp.empty((len(x), 16), x.dtype)
        kernel = device.kernel(
            SOUND.replace(old, new), f"ends<{ {1: 'char', 4: 'int'}[x.itemsize] }>"
        )
        kernel(grid(x), 32, (count(x), x.shape[1], x, y))
        return y

    return op


def failure(device, op, dtype="int8", kind=AssertionError):
    with pytest.raises((kind, UnsupportedError)) as caught:  # The last would skip this test.
        Checks(device).rows(op, (WIDTH,), dtype)
    assert isinstance(caught.value, kind)
    return str(caught.value)


def must_pass(device, *args, **options):
    try:
        Checks(device).rows(*args, **options)
    except UnsupportedError as error:  # It would only skip this test.
        pytest.fail(str(error))


@pytest.mark.parametrize("dtype", ["int8", "int32"])
def test_the_fixed_kernel_passes(device, dtype):
    must_pass(device, ends(device), (WIDTH,), dtype)


def test_a_signed_product(device):
    text = failure(device, ends(device, "const i64 at", "const int at"))
    assert text.startswith("rows: axis 0 of x, past 2^31 elements of x\n  the op faults:")
    assert "illegal address" in text
    assert (
        "  smallest seen to fail: x (32770, 65537)\n"
        "  length 32,767 passes, just below the limit: look for a 32-bit integer\n"
        "  seen on hollow memory alone; 3 GiB of real memory would confirm it"
    ) in text


def test_an_unsigned_wrap(device):
    text = failure(device, ends(device, "const i64 at", "const unsigned at"))
    assert text.startswith("rows: axis 0 of x, past 2^32 elements of x\n  result[65536, 0] is ")
    # With rows of this width both limits lie between the two lengths, so neither is ruled out.
    assert "look for a 32-bit integer (or else it fails once x.shape[0] passes 65,535" in text


def test_a_byte_offset(device):
    op = ends(device, "= row * width", "= unsigned(row * width * sizeof(T)) / sizeof(T)")
    text = failure(device, op, "int32")
    assert text.startswith("rows: axis 0 of x, past 2^32 bytes of x\n  result[16384, 0] is ")


@pytest.mark.parametrize(("narrow", "power"), [(np.int32, 31), (np.uint32, 32)])
def test_a_count_narrowed_on_the_host(device, narrow, power):
    op = ends(device, count=lambda x: int(np.array(x.size).astype(narrow)) // WIDTH)
    assert failure(device, op).startswith(f"rows: axis 0 of x, past 2^{power} elements of x")


def test_an_overflow_in_a_temporary(device):
    narrow = ends(device, "const i64 at", "const int at")

    def op(x):
        wide = np.empty((len(x), WIDTH), x.dtype)
        wide[:, : WIDTH - 1 : WIDTH // 16] = x
        return narrow(wide)

    with pytest.raises(AssertionError, match=r"^rows: axis 0 of x, past 2\^31 elements of a temp"):
        Checks(device).rows(op, (16,), "int8")


def test_a_read_out_of_bounds(device):
    kernel = device.kernel(SOUND.replace("= x[at", "= 0 * x[at + width] + x[at"), "ends<float>")

    def op(x):
        y = np.empty((len(x), 16), x.dtype)
        kernel(64, 32, (len(x), x.shape[1], x, y))
        return y

    with pytest.raises(AssertionError, match="the op reads outside x"):
        Checks(device).rows(op, (64,), "float32")


LOOP = "row < rows; row += step) {"


def test_a_signed_stride_counter_fails_below_the_limit(device):
    op = ends(
        device,
        LOOP,
        "int(row * width) < rows * width; row += step) { row = int(row * width) / width;",
    )
    text = failure(device, op)
    assert text.startswith("rows: axis 0 of x, just below 2^31 elements of x\n  the op faults:")


def test_an_unsigned_one_hangs(device, monkeypatch):
    monkeypatch.setattr(current, "timeout", lambda: 3)
    op = ends(device, LOOP, "row < rows; row = unsigned((row + step) * width) / width) {")
    text = failure(device, op)
    assert text.startswith("rows: axis 0 of x, just below 2^32 elements of x\n  the op hangs")


def test_a_grid_y_that_is_too_large(device):
    op = ends(
        device,
        "  const i64 step",
        "  if (blockIdx.y) return;\n  const i64 step",
        grid=lambda x: (1, len(x)),
    )
    with pytest.raises(SizeRefusedError, match=r"grid\.y is past the limit of 65,535") as caught:
        Checks(device).rows(op, (16,), "int8")
    assert "it fails once x.shape[0] passes 65,535, the limit of grid.y" in str(caught.value)
    assert "32-bit" not in str(caught.value)


def test_a_launch_past_hips_limit():
    device = Device(Machine(profile("gfx942")))
    sound = ends(device, grid=lambda x: -(-x.size // 32))

    def op(x):
        with device.only_blocks(range(len(x) // 32 + 1)):
            return sound(x)

    text = failure(device, op, kind=SizeRefusedError)
    assert text.startswith("rows: axis 0 of x, just below 2^32 elements of x\n")
    assert "threads are past ROCm's limit" in text


def test_an_ops_own_refusal(device):
    def op(x):
        if x.size >= 2**31:
            raise RuntimeError("the input must fit 32-bit index math")
        return x[:, :4]

    assert failure(device, op, kind=SizeRefusedError) == (
        "the op itself refuses axis 0 of x, past 2^31 elements of x:\n"
        "  RuntimeError: the input must fit 32-bit index math"
    )


def test_the_limits_of_each_output_count_and_so_does_a_write_to_the_head(device):
    def op(x):
        y = np.empty((len(x), 2**16), "int8")
        y[:64] = -1  # As the large runs' poison is.
        y.reshape(-1)[np.arange(len(x)) * 2**16 % 2**32] = x[:, 0]
        return x[:, 0], y

    with pytest.raises(AssertionError, match=r"past 2\^32 elements of result\[1\]"):
        Checks(device).rows(op, (16,), "int8")


def test_several_inputs_with_valid_values(device):
    def pick(x, labels):
        return x[np.arange(len(x)), labels]

    shapes, dtypes = [(WIDTH,), ()], ["float16", "int64"]
    must_pass(device, pick, shapes, dtypes, values=[None, range(100, WIDTH)])
    must_pass(
        device,
        lambda x: np.log(-x[:, :2]),
        WIDTH,
        "float16",
        values=lambda rng, shape: -1 - rng.random(shape),
    )


def test_none_and_a_dict_among_the_results(device):
    narrow = ends(device, "const i64 at", "const unsigned at")
    assert "result[0]['y'][65536, 0] is " in failure(device, lambda x: ({"y": narrow(x)}, None))


def with_a_workspace(x):
    """Row-wise, by way of an array that has no rows. It is small enough to be real at first."""
    between = np.empty((4096, len(x)), x.dtype)
    between[...] = x[:, 0]
    return between[::256].T


def test_a_fault_of_hollow_memory_is_no_failure_and_gives_the_least_memory(device):
    text = failure(device, with_a_workspace, kind=UnsupportedError)
    assert "past 2^31 elements of x was not checked: hollow memory cannot judge this op" in text
    assert text.endswith("3 GiB of real memory would check it, and this test may take 1 GiB")


@pytest.mark.vram("3 GiB")
def test_with_that_memory_the_doubt_is_settled(device):
    text = failure(device, with_a_workspace, kind=UnsupportedError)
    assert text.startswith("axis 0 of x, past 2^32 elements of x was not checked")


@pytest.mark.vram("3 GiB")
def test_and_a_failure_is_confirmed(device):
    assert "hollow" not in failure(device, ends(device, "const i64 at", "const int at"))


def test_an_allocator_that_cannot_be_swapped_needs_real_memory(device):
    text = failure(device, lambda x: x + 1, kind=UnsupportedError)
    assert "the op takes memory from an allocator that cannot be swapped; 5 GiB of real" in text


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (lambda x: x - x.mean(0), "not row-wise: a row's result changes"),
        (lambda x: x.cumsum(0), "not row-wise: a row's result changes"),
        (lambda x: x[::-1], "not row-wise: a row's result changes"),
        (lambda x: x.sum(), r"given 61 rows, it returned shape \(\)"),
        (lambda x: x @ x.T, "not row-wise: its rows have shape"),
        (lambda x: x * np.random.default_rng().random(x.shape), "the op is random"),
        (lambda x: x * np.nan, "gives NaN even on a few rows"),
        (lambda x: None, "the op returns no array"),
        (3, "op is a int"),
    ],
)
def test_an_op_that_does_not_suit_is_a_usage_error(device, op, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Checks(device).rows(op, (1024,), "float32")


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "message"),
    [
        ((4,), ["int8", "int8"], {}, "lists of one length"),
        ((0,), "int8", {}, "a row must hold something"),
        ((2**29,), "int8", {}, "256 MiB or less"),
        ((4,), "int8", {"values": [1, 2]}, "give a range"),
        ((4,), "int8", {"values": lambda rng, shape: 1}, r"was asked for \(61, 4\)"),
        ((4,), "int8", {"rtol": -1}, "rtol is -1"),
    ],
)
def test_bad_arguments(device, shape, dtype, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Checks(device).rows(lambda x: x, shape, dtype, **options)


def test_tolerances_can_be_set(device):
    def op(x):
        return x[:, :8] * (1 + 1e-3 * (len(x) > 1000))

    must_pass(device, op, (WIDTH,), "float16")
    with pytest.raises(AssertionError, match="compared values are wrong"):
        Checks(device).rows(op, (WIDTH,), "float16", rtol=1e-5)


def wrapped_read(result):
    def op(x):
        starts = np.arange(len(x)) * WIDTH % 2**32
        return result(x.reshape(-1)[starts[:, None] + np.arange(8)] * 1.0)

    return op


def test_a_masked_value_excuses_no_other(device):
    op = wrapped_read(lambda y: np.where(np.arange(8) < 5, -1e9, y).astype("float32"))
    assert "result[65536, " in failure(device, op)


@pytest.mark.parametrize("result", [lambda y: y > 0, lambda y: (1e6 + y).astype("float32")])
def test_rows_that_cannot_be_told_apart_are_warned_of_and_do_not_pass(device, result):
    with pytest.warns(GpuLimitsWarning, match="a read of the wrong row would pass") as warned:
        reason = failure(device, wrapped_read(result), kind=UnsupportedError)
    assert reason.startswith("telling the rows apart was not checked")
    assert warned[0].filename == __file__
