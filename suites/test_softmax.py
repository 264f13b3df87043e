"""Tests of softmax: y = alpha * f(x) + beta * y, and dx = alpha * f'(y, dy) + beta * dx."""

from contextlib import nullcontext
from functools import partial
from unittest import mock

import numpy as np
import pytest

from gpulimits_kernels import softmax_backward, softmax_forward
from pytest_gpulimits import assert_close

from .support.far import LAST, SIZE, blocks_with, far_case
from .support.large import large
from .support.patterns import Pattern, near_limits, u
from .support.small import all_nan
from .support.sums import cancelling_terms, slowly_rising, small_terms_last

pytestmark = pytest.mark.emulate_without_gpu

ALGORITHMS = ["FAST", "ACCURATE", "LOG"]
SIDE = 1024  # C, H and W of the large cases' images, which have 2^30 elements each.
TILE = 32  # The pixels of such an image that one block takes, in NCHW.

both_directions = pytest.mark.parametrize("direction", ["forward", "backward"])
every_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)
both_modes = pytest.mark.parametrize("mode", ["CHANNEL", "INSTANCE"])


def forward_reference(x, algorithm, axes):
    shifted = x - x.max(axes, keepdims=True)
    log = shifted - np.log(np.exp(shifted).sum(axes, keepdims=True))
    return log if algorithm == "LOG" else np.exp(log)


def backward_reference(y, dy, algorithm, axes):
    if algorithm == "LOG":
        return dy - np.exp(y) * dy.sum(axes, keepdims=True)
    return y * (dy - (dy * y).sum(axes, keepdims=True))


def prepare(small, direction, shape, dtype, algorithm, mode, layout="NCHW", offset=0):
    """Return the operator with its inputs bound, and the expected result in float64."""
    axes = (1, 2, 3) if mode == "INSTANCE" else layout.index("C")
    options = {"algorithm": algorithm, "mode": mode, "layout": layout}
    x = small.uniform(shape, dtype, offset - 2, offset + 2)
    y = forward_reference(x, algorithm, axes)
    if direction == "forward":
        return partial(softmax_forward, small.device, small.put(x, dtype), **options), y
    y, dy = y.astype(dtype).astype(np.float64), small.uniform(shape, dtype, -2, 2)
    inputs = small.put(y, dtype), small.put(dy, dtype)
    dx = backward_reference(y, dy, algorithm, axes)
    return partial(softmax_backward, small.device, *inputs, **options), dx


def check(out, expected):
    # A small result may be the difference of two large values, and has their rounding error.
    atol = 1e-6 * abs(expected).max() + float(np.finfo(out.dtype).smallest_subnormal)
    assert_close(out, expected, atol=atol)


@pytest.mark.quick
@both_directions
@every_algorithm
@both_modes
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_matches_reference(small, direction, algorithm, mode, layout, dtype):
    shape = 5, 7, 13, 17
    run, result = prepare(small, direction, shape, dtype, algorithm, mode, layout)
    old = (result * small.uniform(shape, dtype)).astype(dtype).astype(np.float64)
    out = small.put(old, dtype)
    run(out, alpha=1.5, beta=0.5)
    check(out, 1.5 * result + 0.5 * old)
    small.assert_variant_ran()


@pytest.mark.quick
@both_directions
@every_algorithm
def test_long_rows_are_shared_among_blocks(small, direction, algorithm):
    shape = 2, 3, 211, 223
    run, result = prepare(small, direction, shape, "float32", algorithm, "INSTANCE")
    out = small.poisoned(shape, "float32")
    run(out)
    check(out, result)
    assert len(small.launches) == 2
    small.assert_variant_ran()


@pytest.mark.quick
@both_directions
@every_algorithm
@pytest.mark.parametrize("shape", [(3, 40, 11, 13), (3, 1100, 5, 7)], ids=["40", "1100"])
def test_many_channels_are_shared_among_threads(small, direction, algorithm, shape):
    """The last block has fewer pixels than the others, and some blocks span two images."""
    run, result = prepare(small, direction, shape, "float32", algorithm, "CHANNEL")
    out = small.poisoned(shape, "float32")
    run(out)
    check(out, result)
    small.assert_variant_ran()


@pytest.mark.quick
@both_modes
@pytest.mark.parametrize("algorithm", ["ACCURATE", "LOG"])
@pytest.mark.parametrize("offset", [200, -200])
def test_maximum_is_subtracted(small, algorithm, mode, offset):
    shape = 4, 3, 15, 15
    run, result = prepare(small, "forward", shape, "float32", algorithm, mode, offset=offset)
    out = small.poisoned(shape, "float32")
    run(out)
    check(out, result)


@pytest.mark.quick
@both_directions
@every_algorithm
@both_modes
def test_beta_zero_never_reads_the_output(small, direction, algorithm, mode):
    shape = 2, 8, 4, 4
    run, result = prepare(small, direction, shape, "float32", algorithm, mode)
    out, control = small.poisoned(shape, "float32"), small.poisoned(shape, "float32")
    run(out, beta=0)
    check(out, result)
    run(control, beta=0.5)
    assert all_nan(control)


@pytest.mark.quick
@pytest.mark.parametrize("row", [small_terms_last, slowly_rising], ids=lambda row: row.__name__)
def test_a_long_sum_keeps_its_precision(small, row):
    """In NCHW at most 32 threads share a row, so each adds up many terms."""
    x = np.repeat(row(), 2).reshape(1, -1, 1, 2)
    y = small.poisoned(x.shape, "float32")
    softmax_forward(small.device, small.put(x, "float32"), y)
    assert_close(y, forward_reference(x, "ACCURATE", 1), rtol=1e-5, atol=0)


@pytest.mark.quick
def test_terms_that_cancel_leave_the_rest_of_the_sum(small):
    y, dy = (each.reshape(1, -1, 1, 1) for each in cancelling_terms())
    dx = small.poisoned(y.shape, "float32")
    softmax_backward(small.device, small.put(y, "float32"), small.put(dy, "float32"), dx)
    assert_close(dx, backward_reference(y, dy, "ACCURATE", 1), rtol=1e-5, atol=0)


def images(*names):
    return lambda n, **_: dict.fromkeys(names, ((n, SIDE, SIDE, SIDE), "float32"))


def row_sums(big, layout, term):
    """Return a function of flat indices: the sum of `term` over the channels of each pixel."""
    inner = SIDE**2 if layout == "NCHW" else 1
    from_first = big.summed(SIDE, lambda first, c: term(first + c * inner))
    if big.whole:  # The inputs repeat, so rows that start whole periods apart have the same sum.
        table = from_first(big.xp.arange(u.period))
        return lambda i: table[(i - i // inner % SIDE * inner) % u.period]
    return lambda i: from_first(i - i // inner % SIDE * inner)


def owners(layout):
    if layout == "NHWC":  # One block handles each row.
        return lambda launch, i: i // SIDE % launch.grid[0]
    return lambda launch, i: (i // SIDE**3 * SIDE**2 + i % SIDE**2) // TILE % launch.grid[0]


# At N = 2 the last offset is 2^31 - 1, which still fits in an int32. N = 3 is past 2^31, and
# N = 5 past 2^32.
@pytest.mark.parametrize(
    ("n", "algorithm", "layout"),
    [
        *((2, algorithm, "NCHW") for algorithm in ALGORITHMS),
        (3, "ACCURATE", "NCHW"),
        (5, "ACCURATE", "NCHW"),
        (5, "ACCURATE", "NHWC"),
    ],
)
@large(images("x", "y"))
def test_forward_large_numel(big, n, algorithm, layout):
    xp = big.xp
    x, y = big.input("x", u.then(lambda x: x / 2048)), big.output("y")
    spots = near_limits(y.size, 64)  # Narrow, as each element depends on 1024 others.
    with big.running(spots, owners(layout)):
        softmax_forward(big.device, x.array, y, algorithm=algorithm, layout=layout)
    sums = row_sums(big, layout, lambda i: xp.exp(x.at(i)))

    def expected(i):
        return x.at(i) - xp.log(sums(i)) if algorithm == "LOG" else xp.exp(x.at(i)) / sums(i)

    big.check(y, expected, spots, rtol=1e-5)


LONG, PIECES = 2**18, 4  # The elements of a long row, and the blocks that share it.


@large(lambda **_: dict.fromkeys("xy", ((5 * 2**12, 4, 256, 256), "float32")))
def test_forward_long_rows(big):
    xp = big.xp
    x, y = big.input("x", u.then(lambda x: x / 2048)), big.output("y")
    spots = near_limits(y.size, 512)

    def blocks(launch, i):
        return (i[:, None] // LONG * PIECES + np.arange(PIECES)) % launch.grid[0]

    def expected(i):
        first, last = int(i[0]) // LONG, int(i[-1]) // LONG
        rows = xp.exp(x.at(xp.arange(first * LONG, (last + 1) * LONG))).reshape(-1, LONG)
        return xp.exp(x.at(i)) / rows.sum(axis=1)[i // LONG - first]

    with big.running(spots, blocks) as launches:
        softmax_forward(big.device, x.array, y, mode="INSTANCE")
    big.check(y, expected, spots, rtol=1e-5)
    assert [launch.grid[0] for launch in launches] == [len(y) * PIECES] * 2


@pytest.mark.parametrize("n", [5])
@large(images("y", "dy", "dx"))
def test_backward_large_numel(big, n):
    # y is so small that the sum stays well below every dy, and no result comes near zero.
    y = big.input("y", u.then(lambda y: y / 2**26))
    dy, dx = big.input("dy", Pattern(u.period, lambda i: 1 + u(3 * i) / 2048)), big.output("dx")
    spots = near_limits(dx.size, 64)
    with big.running(spots, owners("NCHW")):
        softmax_backward(big.device, y.array, dy.array, dx)
    sums = row_sums(big, "NCHW", lambda i: dy.at(i) * y.at(i))
    big.check(dx, lambda i: y.at(i) * (dy.at(i) - sums(i)), spots, rtol=1e-5)


def far_images(*shape):
    return dict.fromkeys(["in", "dy", "out"], (shape, "float32"))


def far_call(far, direction, pair, others=None, **options):
    """Make the arrays for a row with two terms, at the flat indices `pair`. Return the call."""

    def entries(*values):
        return dict(zip(pair, values, strict=True))

    if direction == "forward":
        x, y = (
            far.input("in", entries(0, np.log(3)), others),
            far.output("out", entries(0.25, 0.75)),
        )
        return partial(softmax_forward, far.device, x, y, **options)
    y, dy = far.input("in", entries(0.25, 0.75), others), far.input("dy", entries(8, 4), others)
    dx = far.output("out", entries(0.75, -0.75))
    return partial(softmax_backward, far.device, y, dy, dx, **options)


@both_directions
@far_case(far_images(2, 2, 1, SIZE))
def test_far_pixel(far, direction):
    """A channel has over 2^32 pixels, so that is also the step from one channel to the next."""
    call = far_call(far, direction, (2 * SIZE + LAST, 3 * SIZE + LAST))
    far.check(call, blocks_with(SIZE + LAST))


@both_directions
@far_case(far_images(2, 1, 1, SIZE))
def test_far_end_of_a_row(far, direction):
    """The last two pieces of the row have a term each, so pieces that overlap count one twice."""
    others = -1000 if direction == "forward" else 0  # They add nothing to the row's total.
    call = far_call(far, direction, (2 * SIZE - 2**20, 2 * SIZE - 1), others, mode="INSTANCE")
    # The emulator runs only those pieces, so the other pieces' totals must start as zero.
    xp = far.device.xp
    with mock.patch.object(xp, "empty", xp.zeros) if far.device.emulated else nullcontext():
        far.check(call, lambda launch: [launch.grid[0] - 2, launch.grid[0] - 1])


@far_case(far_images(SIZE, 1, 1, 2), pytest.mark.nightly)
def test_far_row(far):
    call = far_call(far, "backward", (2 * LAST, 2 * LAST + 1), layout="NHWC")
    far.check(call, lambda launch: [LAST % launch.grid[0]])
