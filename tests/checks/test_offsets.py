"""The probe `offsets`, and the roles of integer arguments in `axes` and `tables`."""

import itertools

import numpy as np
import pytest

from .small import MARKS, by_verdict, failure, limits, normal

pytestmark = [*MARKS, pytest.mark.usefixtures("no_forks", "no_shrinking")]

OFFSETS = np.array([0, 16, 32], "int32")


def ragged_tail(x, offsets, fixed):
    """A segment's last tile of 8 takes rows of the next."""
    ends = offsets[1:] if fixed else offsets[:-1] + -(-np.diff(offsets) // 8) * 8
    return np.stack([x[start:end].sum(0) for start, end in zip(offsets, ends, strict=False)])


def empty_segment(x, offsets, fixed):
    y = np.empty((len(offsets) - 1, x.shape[1]), x.dtype)
    for number, (start, end) in enumerate(itertools.pairwise(offsets)):
        if fixed or end > start:
            y[number] = x[start:end].sum(0)
    return y


def long_segment(x, offsets, fixed):
    """The last tile of a segment of over 32 rows is left out, unless it is full."""
    y = np.empty(x.shape, x.dtype)
    for start, end in itertools.pairwise(offsets):
        if not fixed and end - start > 32:
            end -= (end - start) % 32
        y[start:end] = x[start:end].cumsum(0)
    return y


def many_segments(x, offsets, fixed):
    y = np.empty(x.shape, x.dtype)
    for start, end in itertools.pairwise(offsets[: None if fixed else 257]):
        y[start:end] = x[start:end].cumsum(0)
    return y


@pytest.mark.parametrize(
    ("op", "words"),
    [
        (ragged_tail, "of lengths [15, 1, 9, 2, 16]: ragged"),
        (empty_segment, "some empty"),
        (long_segment, "of lengths [65, 3]: a long one"),
        (many_segments, "300 short ones"),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_a_wrong_op_fails_and_its_twin_passes(op, words):
    options = {"axes": ["t _", "_"], "sizes": {"t": range(1, 1000)}, "only": "offsets"}
    assert words in failure(op, normal(32, 3), OFFSETS, False, **options)
    twin = limits(op, normal(32, 3), OFFSETS, True, **options)
    assert any(words in each for each in by_verdict(twin, "passed"))


def checked_sum(x, offsets, states, longest):
    """It raises an error that fails the check, for any call that is not valid."""
    steps = np.diff(offsets)
    is_valid = offsets[0] == 0 and offsets[-1] == len(x) and (steps >= 0).all()
    if not (is_valid and len(states) == len(steps) and steps.max(initial=0) <= longest):
        raise NameError("an invalid call")
    totals = np.concatenate([np.zeros((1, x.shape[1])), x.cumsum(0, "float64")])
    return (states + np.diff(totals[offsets], axis=0)).astype(x.dtype)


def test_no_probe_makes_an_invalid_call_from_offsets():
    result = limits(checked_sum, normal(32, 3), OFFSETS, normal(2, 3), 16)
    assert not [each for each in result.trials if "invalid call" in str(each)]
    passed = by_verdict(result, "passed")
    assert "axes: axis 0 of x and states (with offsets), past 65,535" in passed
    assert any(each.endswith("a long one") for each in passed)


@pytest.mark.parametrize("probe", ["axes", "offsets"])
def test_offsets_grow_with_the_data(probe):
    def op(x, offsets):
        return x[offsets[:-1].astype("uint16")]

    message = failure(op, normal(30, 2), np.array([0, 10, 30]), only=probe)
    assert f"{probe}: axis 0 of x (with offsets), at length 66," in message


def test_a_size_argument_grows_with_its_axis():
    def launch(x, out, rows):
        out[:rows] = x[np.arange(rows).astype("uint16")]

    message = failure(launch, normal(7, 2), -normal(7, 2), 7, only="axes")
    assert "axes: axis 0 of x and out (with rows), " in message


def masked_sum(x, lengths, fixed):
    mask = np.arange(x.shape[1]) < lengths[:, None]
    return (np.where(mask, x, 0) if fixed else x * mask).sum(1)


def paged_sum(cache, table, lengths, fixed):
    return masked_sum(cache[table].reshape(len(table), -1), lengths, fixed)


@pytest.mark.parametrize(
    ("op", "arguments", "name"),
    [
        (masked_sum, (normal(3, 16), np.array([16, 16, 16])), "x"),
        (masked_sum, (normal(2, 16), np.array([8, 8])), "x"),  # Their sum is a length by chance.
        (paged_sum, (normal(9, 4), np.array([[7, 1, 4], [0, 8, 2]]), np.array([12, 12])), "cache"),
    ],
)
def test_nan_in_an_unused_slot_must_not_reach_the_result(op, arguments, name):
    what = (
        f"offsets: lengths a little shorter, with NaN in the slots of {name} that it leaves unused"
    )
    assert what in failure(op, *arguments, False, only="offsets")
    assert what in by_verdict(limits(op, *arguments, True, only="offsets"), "passed")


def test_labels_are_not_taken_for_lengths():
    def pick(x, labels):
        return (x * (np.arange(x.shape[1]) == labels[:, None])).sum(1)

    assert not limits(pick, normal(3, 16), np.array([9, 4, 15]), only="offsets").trials


def raw(array, offsets):
    """Read an array at flat offsets, as a kernel does."""
    rows = np.lib.stride_tricks.as_strided(array, (array.size,), (array.itemsize,))
    return rows[offsets]


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_tables_takes_indices_into_an_inner_axis(dtype):
    def gather(cache, pages):
        return raw(cache[1], pages.astype(dtype)[:, None] * 1024 + np.arange(1024, dtype=dtype))

    arguments = gather, normal(2, 8, 1024, dtype="float16"), np.array([5, 1, 2], "int32")
    what = "tables: pages into axis 1 of cache, past 2^31 elements along that axis of cache"
    if dtype == "int32":
        assert what in failure(*arguments, only="tables")
    else:
        assert what in by_verdict(limits(*arguments, only="tables"), "passed")


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_tables_takes_slots_that_count_through_two_axes(dtype):
    def store(rows, cache, slots):
        flat = np.lib.stride_tricks.as_strided(cache, (cache.size,), (cache.itemsize,))
        flat[slots.astype(dtype)[:, None] * 64 + np.arange(64, dtype=dtype)] = rows

    slots = np.array([3, 77, 200, 401, 510], "int32")
    arguments = store, normal(5, 64, dtype="float16"), normal(32, 16, 64, dtype="float16"), slots
    what = "tables: slots into cache, 16 to a row, past 2^31 elements of cache"
    if dtype == "int32":
        assert what in failure(*arguments, only="tables")
    else:
        assert what in by_verdict(limits(*arguments, only="tables"), "passed")


@pytest.mark.parametrize("fixed", [False, True])
def test_counts_mark_out_segments_too(fixed):
    def op(x, counts):
        if counts.sum() != len(x):
            raise NameError("an invalid call")
        return empty_segment(x, np.cumsum([0, *counts]), fixed)

    arguments, options = (op, normal(10, 3), np.array([1, 2, 3, 2, 2])), {"skip": "axes"}
    options.update(axes=["t _", "_"], sizes={"t": range(999)})
    if fixed:
        assert "invalid call" not in str(limits(*arguments, **options))
    else:
        assert "some empty" in failure(*arguments, **options)


def test_data_are_never_cut_short_of_their_offsets_if_the_op_refuses_more():
    def op(x, table, offsets):
        if offsets[-1] != len(x) and len(x) < 40:
            raise NameError("an invalid call")
        assert len(x) < 40
        return x * np.tile(table, 2)

    result = limits(op, normal(32, 8), normal(4), OFFSETS)
    assert "invalid call" not in str(result)
    assert any("some empty" in each for each in by_verdict(result, "passed"))


def shift_within_segments(x, offsets, kind):
    y = np.zeros_like(x)
    for start, end in itertools.pairwise([0, len(x)] if kind == "leaking" else offsets):
        y[start + 1 : end] = x[start : max(start, end - 1)]
    return y - x.mean(0) if kind == "centred on the batch" else y


def test_a_segment_that_reads_its_neighbour_fails_even_if_all_are_round():
    arguments, options = (shift_within_segments, normal(32, 3), OFFSETS), {"skip": "axes"}
    message = failure(*arguments, "leaking", **options)
    assert "the expected values are those of the same segment among others" in message
    for kind in "sound", "centred on the batch":
        assert not [
            each for each in limits(*arguments, kind, **options).trials if "65,535" in each.what
        ]
