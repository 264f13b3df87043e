"""Tests of jagged_softmax: softmax down each column of a segment's first max_length rows."""

import itertools

import numpy as np
import pytest

from gpulimits_kernels import jagged_softmax_backward, jagged_softmax_forward
from pytest_gpulimits import CapPolicy, LaunchLimitError, assert_close

from .support.far import FAR, LAST, SIZE, far_case
from .support.large import large
from .support.launches import assert_clamped_on_rocm, has_rocm_limits
from .support.patterns import Pattern, u, v
from .support.small import all_nan
from .support.sums import small_terms_last

pytestmark = pytest.mark.emulate_without_gpu

both_directions = pytest.mark.parametrize("direction", ["forward", "backward"])


@pytest.mark.quick
@both_directions
@pytest.mark.parametrize(("max_length", "index_dtype"), [(400, "int32"), (130, "int64")])
def test_matches_reference(small, direction, max_length, index_dtype):
    offsets = np.cumsum([0, 2, 0, 300, 128, 5, 131])
    shape = offsets[-1], 7
    # exp overflows at these values, unless the maximum is subtracted.
    x, dy = small.uniform(shape, "float32", 198, 202), small.uniform(shape, "float32", -2, 2)
    y, dx, used = np.ones(shape), np.ones(shape), np.zeros(shape[0], bool)
    for start, stop in itertools.pairwise(offsets):
        rows = slice(start, min(stop, start + max_length))
        used[rows] = True
        y[rows] = (np.exp(x[rows]) / np.exp(x[rows]).sum(axis=0)).astype("float32")
        dx[rows] = y[rows] * (dy[rows] - (dy[rows] * y[rows]).sum(axis=0))

    operator, inputs, expected = {
        "forward": (jagged_softmax_forward, [x], y),
        "backward": (jagged_softmax_backward, [y, dy], dx),
    }[direction]
    arrays = *(small.put(each, "float32") for each in inputs), small.put(offsets, index_dtype)
    out = small.poisoned(shape, "float32")
    operator(small.device, *arrays, out, max_length=max_length)
    written = small.put(used, "bool")
    assert_close(out[written], expected[used], atol=1e-7)
    assert all_nan(out[~written]), "it wrote past max_length"
    small.assert_variant_ran()


@pytest.mark.quick
@both_directions
def test_a_long_sum_keeps_its_precision(small, direction):
    x = small_terms_last()[:, None]
    offsets, out = small.put(np.array([0, len(x)]), "int32"), small.poisoned(x.shape, "float32")
    if direction == "forward":
        operator, inputs, expected = jagged_softmax_forward, [x], np.exp(x) / np.exp(x).sum()
    else:
        y, dy = np.exp(x) / 256, np.ones(x.shape)  # The sum is about 1/2, which is far from dy.
        operator, inputs, expected = jagged_softmax_backward, [y, dy], y * (dy - y.sum())
    arrays = (small.put(each, "float32") for each in inputs)
    operator(small.device, *arrays, offsets, out, max_length=len(x))
    assert_close(out, expected, rtol=1e-5, atol=0)


# A grid of D x B blocks of 128 has 5.24e9 threads. Segment b has 2 + b % 3 rows.
D, B, MAX_LENGTH = 20_000, 2047, 4
LEGAL = (2**32 - 1) // (128 * B)


first_row = Pattern(3, lambda b: 3 * b - (b % 3 != 0))


def segment_of(i):
    row = i // D
    return row // 9 * 3 + (row % 9 >= 2) + (row % 9 >= 5)


R = first_row(B)
# What a twin checks: in the first two and last two segments, both ends of each row, and the
# columns where a clamped grid begins its second stride.
SPOTS = [
    slice(row * D + start, row * D + start + 128)
    for row in (*range(first_row(2)), *range(first_row(B - 2), R))
    for start in (0, LEGAL - 64, D - 128)
]


def owners(launch, i):
    return i % D % launch.grid[0] + launch.grid[0] * segment_of(i)


def segment_sums(big, term):
    def in_row(i, r):
        b = segment_of(i)
        row = first_row(b) + r
        return term(row.clip(0, R - 1) * D + i % D) * (row < first_row(b + 1))

    return big.summed(MAX_LENGTH, in_row)


def matrices(*names):
    return lambda **_: {"offsets": ((B + 1,), "int64"), **dict.fromkeys(names, ((R, D), "float32"))}


def assert_grid(device, launch):
    assert (launch.grid[1:], launch.block) == ((B, 1), (128, 1, 1))
    assert_clamped_on_rocm(device, launch, asked=D, legal=LEGAL)


@large(matrices("x", "y"), real=["offsets"])
def test_forward_large_grid(big):
    xp, offsets = big.xp, big.input("offsets", first_row)
    x, y = big.input("x", u.then(lambda x: x / 2048)), big.output("y")
    arguments = big.device, x.array, offsets.array, y
    if has_rocm_limits(big.device):
        with pytest.raises(LaunchLimitError, match="5,240,320,000 threads"):
            jagged_softmax_forward(*arguments, max_length=MAX_LENGTH, policy=CapPolicy.NEVER)
    with big.running(SPOTS, owners) as launches:
        jagged_softmax_forward(*arguments, max_length=MAX_LENGTH)
    sums = segment_sums(big, lambda i: xp.exp(x.at(i)))
    big.check(y, lambda i: xp.exp(x.at(i)) / sums(i), SPOTS, rtol=1e-5)
    assert_grid(big.device, *launches)


@large(matrices("y", "dy", "dx"), real=["offsets"])
def test_backward_large_grid(big):
    # y is so small that the sum stays well below every dy, and no result comes near zero.
    y = big.input("y", u.then(lambda y: y / 2**18))
    dy = big.input("dy", v.then(lambda dy: 1 + dy / 2048))
    offsets, dx = big.input("offsets", first_row), big.output("dx")
    with big.running(SPOTS, owners) as launches:
        jagged_softmax_backward(
            big.device, y.array, dy.array, offsets.array, dx, max_length=MAX_LENGTH
        )
    sums = segment_sums(big, lambda i: dy.at(i) * y.at(i))
    big.check(dx, lambda i: y.at(i) * (dy.at(i) - sums(i)), SPOTS, rtol=1e-5)
    assert_grid(big.device, *launches)


def far_shapes(rows, columns, segments, index_dtype="int64"):
    values = dict.fromkeys(["in", "dy", "out"], ((rows, columns), "float32"))
    return {"offsets": ((segments + 1,), index_dtype), **values}


def far_call(far, direction, offsets, pairs, max_length, others=None):
    """Make the arrays, and return the call. Each of `pairs` is a column's two flat indices."""

    def entries(*values):
        return {i: value for pair in pairs for i, value in zip(pair, values, strict=True)}

    if direction == "forward":
        # The pairs are 100 apart, so exp overflows if a maximum is taken from an earlier one.
        x = far.input("in", {pair[k]: 100 * n + k for n, pair in enumerate(pairs) for k in (0, 1)})
        y = far.output("out", entries(1 / (1 + np.e), np.e / (1 + np.e)))
        return lambda: jagged_softmax_forward(far.device, x, offsets, y, max_length=max_length)
    y, dy = far.input("in", entries(0.25, 0.75), others), far.input("dy", entries(8, 4), others)
    dx = far.output("out", entries(0.75, -0.75))
    return lambda: jagged_softmax_backward(far.device, y, dy, offsets, dx, max_length=max_length)


@both_directions
@far_case(far_shapes(FAR + 7, 1, segments=2))
def test_far_rows(far, direction):
    """The first segment has 2^32 + 1 rows, of which two count. The second starts past 2^32."""
    offsets = far.input("offsets", {0: [4, FAR + 5, FAR + 7]})
    far.check(far_call(far, direction, offsets, [(4, 5), (FAR + 5, FAR + 6)], max_length=2))


@both_directions
@far_case(far_shapes(2, SIZE, segments=1), pytest.mark.extra)
def test_far_column(far, direction):
    offsets = far.input("offsets", {0: [0, 2]})
    call = far_call(far, direction, offsets, [(LAST, SIZE + LAST)], max_length=FAR + 1)
    far.check(call, lambda launch: [LAST % launch.grid[0]])


@both_directions
@far_case(far_shapes(4, 1, segments=FAR + 2, index_dtype="int32"), pytest.mark.nightly)
def test_far_segment(far, direction):
    """All segments but the last two are empty."""
    offsets = far.input("offsets", {FAR + 1: [2, 4]}, others=0)
    call = far_call(far, direction, offsets, [(2, 3)], max_length=2)
    far.check(call, lambda launch: [(FAR + 1) % launch.grid[1]])


@pytest.mark.needs_real_gpu
@far_case(far_shapes(FAR + 9, 1, segments=1), pytest.mark.extra)
def test_far_end_of_a_segment(far):
    """One block walks over 2^32 rows."""
    offsets = far.input("offsets", {0: [0, FAR + 9]})
    far.check(far_call(far, "backward", offsets, [(1, FAR + 8)], max_length=2 * FAR, others=0))
