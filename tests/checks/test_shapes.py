"""The probe `shapes`, and `sizes=`: ops that are wrong near the example, and their twins."""

import numpy as np
import pytest

from pytest_gpulimits.exceptions import InputError

from .small import MARKS, by_verdict, failure, limits, normal

pytestmark = [*MARKS, pytest.mark.usefixtures("no_forks", "no_shrinking")]


def beyond(x, count):
    """Return the first `count` elements from where `x` starts, whether or not it has that many."""
    return np.lib.stride_tricks.as_strided(x, (count,), (x.itemsize,))


def double(x, fixed):
    y, width = np.empty(x.shape, x.dtype), x.shape[1] if fixed else x.shape[1] // 4 * 4
    y[:, :width] = 2 * x[:, :width]
    return y


def row_sum(x, fixed):
    return x[:, : None if fixed else max(1, x.shape[1] // 4 * 4)].sum(1)


def capped_sum(x, fixed):
    return x[:, : None if fixed else 256].sum(1)


def unmasked_sum(x, fixed):
    rows, width = x.shape
    read = width if fixed else -(-width // 4) * 4
    flat = beyond(x, rows * width + 4)
    return np.array([flat[row * width :][:read].sum() for row in range(rows)])


def normalise_in_tiles(x, fixed):
    return normalise(x, fixed, lambda width: -(-width // 16) * 16)


def normalise(x, fixed, padded_width=lambda width: 1 << (width - 1).bit_length()):
    """The padding, up to a power of 2, enters the variance."""
    width = x.shape[1]
    padded = np.pad(x, [(0, 0), (0, 0 if fixed else padded_width(width) - width)])
    mean = x.mean(1, keepdims=True)
    return (x - mean) / np.sqrt(((padded - mean) ** 2).sum(1, keepdims=True) / width + 1e-6)


def scan(x, fixed):
    """A last tile that is not full starts without the total of those before it."""
    y, start = x.cumsum(1), x.shape[1] // 16 * 16
    if not fixed:
        y[:, start:] = x[:, start:].cumsum(1)
    return y


def later_tiles(x, fixed):
    """Every tile of 128 reads the first one's data."""
    return 2 * x[:, np.arange(x.shape[1]) % (x.shape[1] if fixed else 128)]


def one_tile(x, fixed):
    y = np.empty(x.shape, x.dtype)
    y[:, : None if fixed else 64] = 2 * x[:, : None if fixed else 64]
    return y


@pytest.mark.parametrize(
    ("op", "length", "words"),
    [
        (double, 65, "is poison"),
        (row_sum, 65, "the same slices in another order"),
        (capped_sum, 257, "a NaN there does not reach result"),
        (unmasked_sum, 65, "is poison"),
        (normalise, 80, "5 repeats of 16 slices, made positive"),
        (normalise_in_tiles, 68, "17 repeats of 4 slices, made positive"),
        (scan, 65, "the first of those at length 128"),
        (later_tiles, 257, "the same slices in the example"),
        (one_tile, 65, "is poison"),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_a_wrong_op_fails_and_its_twin_passes(op, length, words):
    x = normal(1, 64)
    message = failure(op, x, False, axes=None, only="shapes")
    assert f"shapes: axis 1 of x at length {length}\n" in message
    assert words in message
    assert "raise an error for it, or give the lengths that it promises in sizes=" in message
    twin = limits(op, x, True, only="shapes")
    assert "shapes: axis 1 of x at length 65" in by_verdict(twin, "passed")


def test_a_length_that_the_op_raises_for_is_refused():
    def op(x):
        if x.shape[1] % 4:
            raise ValueError("a multiple of 4")
        return double(x, fixed=False)

    result = limits(op, normal(1, 64), only="shapes")
    assert "shapes: axis 1 of x at length 65" in by_verdict(result, "refused")
    assert "shapes: axis 1 of x at length 56" in by_verdict(result, "passed")


@pytest.mark.parametrize("promised", [range(4, 201, 4), [8, 64, 200], {200, 64, 8}])
def test_no_probe_leaves_the_sizes_and_they_are_tried_to_their_ends(promised, tmp_path):
    def op(x):
        with (tmp_path / "widths").open("a") as file:
            print(x.shape[1], file=file)
        return double(x, fixed=False)

    result = limits(op, normal(2, 64), axes=["_ d"], sizes={"d": promised})
    widths = set(map(int, (tmp_path / "widths").read_text().split()))
    assert {min(promised), max(promised)} <= widths <= set(promised)
    assert not by_verdict(result, "not checked")


def test_an_axis_grows_to_near_its_promised_end():
    def op(x):
        return 2 * x[np.arange(len(x)) % 65_536]

    x = normal(3, 2)
    sound = limits(op, x, axes=["n _"], sizes={"n": range(1, 65_537)}, only="axes")
    assert by_verdict(sound, "passed") == [
        "axes: axis 0 of x, at length 65,535, near the most that it may have"
    ]
    assert "expected" in failure(op, x, axes=["n _"], sizes={"n": range(1, 70_000)}, only="axes")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sizes": {"d": [64]}}, "sizes names 'd', and axes does not"),
        ({"axes": ["b dim"], "sizes": {"dims": [64]}}, "did you mean"),
        ({"axes": ["b d"], "sizes": {"d": [128]}}, "whose length in the example is 64"),
        ({"axes": ["b d"], "sizes": {"d": "64"}}, "give a range or a list of lengths"),
        ({"axes": ["b d"], "sizes": {"d": range(0)}}, "give a range or a list of lengths"),
        ({"axes": ["b d"], "sizes": {"d": (64, 256)}}, r"range\(64, 257\) for all"),
        ({"axes": ["_ d"], "sizes": {"_": [2]}}, 'as in axes=\\["b d"'),
        ({"axes": ["b d"], "sizes": [64]}, "sizes is a list; give a dict"),
    ],
)
def test_bad_sizes_are_explained(options, words):
    with pytest.raises((InputError, TypeError), match=words):
        limits(np.negative, normal(2, 64), **options)


@pytest.mark.parametrize("fixed", [False, True])
def test_a_broadcast_axis_is_given_in_full(fixed):
    def rotate(x, angles):
        return x * (angles if fixed else angles[:1])[:, None]

    arguments = rotate, normal(2, 3, 5), normal(1, 5)
    what = "shapes: axis 0 of angles at length 2, and not broadcast"
    if fixed:
        assert what in by_verdict(limits(*arguments, only="shapes"), "passed")
    else:
        assert what in failure(*arguments, only="shapes")


def test_heads_keep_their_ratio():
    def grouped(q, k):
        y = np.empty(q.shape, q.dtype)
        group = len(q) // len(k)
        y[: group * len(k)] = q[: group * len(k)] * k.repeat(group, 0)
        return y

    result = limits(grouped, normal(8, 5), normal(2, 5), only="shapes")
    assert "shapes: axis 0 of q and k at length 3" in by_verdict(result, "passed")


def test_a_table_of_half_the_width_keeps_its_ratio():
    def rotary(x, table):
        half = x.shape[1] // 2
        return np.hstack([x[:, half:], x[:, :half]]) * np.tile(beyond(table, half), 2)

    result = limits(rotary, normal(3, 16), normal(8), only="shapes")
    assert not by_verdict(result, "refused")
    assert any("axis 1 of x, axis 0 of table at length 9" in each.what for each in result.trials)


def test_an_axis_that_is_equal_by_chance_is_varied_alone():
    def attend(q, k, v):
        assert q.shape[1] <= 128
        y, weights = np.empty((len(q), v.shape[1]), q.dtype), np.tanh(q @ k.T)
        y[:, :256] = weights @ v[:, :256]
        return y

    message = failure(attend, normal(3, 64), normal(5, 64), normal(5, 64), only="shapes")
    assert "shapes: axis 1 of v at length 257" in message


def test_integers_follow_their_axes():
    def launch(x, out, count, width):
        beyond(out, count)[...] = 2 * beyond(x, count)
        beyond(out, count)[count // 16 * 16 :] = width

    message = failure(launch, normal(8, 16), -normal(8, 16), 128, 16, only="shapes")
    assert "axis 1 of x and out (with count" in message


def test_an_indexed_axis_is_not_cut_below_its_indices():
    result = limits(lambda x, at: x[:, at], normal(3, 64), np.array([40, 2, 9, 17]), only="shapes")
    assert not by_verdict(result, "refused")
    assert "shapes: axis 1 of x at length 56" in [f"shapes: {each.what}" for each in result.trials]


def test_a_table_is_not_cut_short_with_an_axis_that_has_its_length_by_chance():
    def rotate(x, table):
        """`x` is (batch, time, heads, width), and `table` has a row for each time."""
        _, time, _, width = x.shape
        rows = beyond(table.reshape(-1), time * width).reshape(time, 1, width)
        return x * rows

    result = limits(rotate, normal(1, 2, 2, 8), normal(2, 8), only="shapes")
    assert "shapes: axis 2 of x at length 1" in by_verdict(result, "passed")


def test_a_table_keeps_its_ratio_to_the_axis_that_needs_it():
    def rotate(x, table):
        """`x` is (time, heads, width), and `table` has half as many columns."""
        time, _, width = x.shape
        rows = beyond(table.reshape(-1), time * width // 2).reshape(time, 1, -1)
        return np.cumsum(x[..., : width // 2] * rows, axis=1).cumsum(2)

    result = limits(rotate, normal(3, 4, 16), normal(3, 8), only="shapes")
    assert "shapes: axis 1 of x at length 1" in by_verdict(result, "passed")
