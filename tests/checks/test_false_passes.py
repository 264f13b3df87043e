"""A bug that a check sees never passes, and nor does a check that could not have seen one."""

import itertools
import random
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import pytest

from pytest_gpulimits.checks.probes.axes import ladder, resizing, rungs
from pytest_gpulimits.checks.run.launches import WatchedLaunches
from pytest_gpulimits.frameworks.toolkits import Toolkit

from .small import MARKS, as_if_dense, by_verdict, checks, failure, limits, normal, skip_reason

pytestmark = MARKS

X = np.arange(1, 13, dtype="float32").reshape(3, 4)


@pytest.fixture
def _unforked(monkeypatch):
    """A fork for each of many runs is slow, and would hide the op's state from the test."""
    monkeypatch.setattr(Toolkit, "survives_fork", False)


@pytest.fixture
def _low_limits(monkeypatch, _unforked):
    for module in rungs, ladder, resizing:
        monkeypatch.setattr(module, "POWERS", (20, 21))


@pytest.mark.parametrize("axes", [None, ["_ w"]], ids=["guessed", "named"])
@pytest.mark.parametrize(("start", "said"), [(np.empty, "is poison"), (np.zeros, "is 0, expected")])
def test_columns_past_a_cap_are_not_called_drift(axes, start, said):
    def op(x):
        y = getattr(np, start.__name__)(x.shape, x.dtype)
        y[:, :1024] = 2 * x[:, :1024]
        return y

    text = failure(op, normal(3, 100), axes=axes, only="axes")
    assert text.startswith("axes: axis 1 of x, at length 1,300\n")
    assert said in text


def test_a_sum_that_stops_early_fails_where_it_starts_to():
    text = failure(lambda x: x[:5000].sum(0), abs(normal(3, 2)), axes=["n _"], only="axes")
    assert text.startswith("axes: axis 0 of x, at length 5,")


def lasting(seconds):
    """Make each run seem to take what that function gives, as on a slow or a busy machine."""
    return mock.patch.object(
        WatchedLaunches, "explain", lambda watched, outcome: replace(outcome, seconds=seconds())
    )


@pytest.mark.usefixtures("_low_limits")
@pytest.mark.parametrize("busy", [0, 1, 9])
@pytest.mark.parametrize("wraps_at", [2**16, 2**19])
def test_the_clock_changes_no_verdict(busy, wraps_at):
    lengths = []

    def mean(x):
        lengths.append(len(x))
        return x.sum(0) / (len(x) % wraps_at)

    with lasting(lambda: busy * (1 + lengths[-1] / 2**16)):
        text = failure(mean, abs(normal(3, 2)), axes=["n _"], only="axes")
    assert ("past 65,535" if wraps_at == 2**16 else "2^20 elements") in text.partition("\n")[0]


@pytest.mark.usefixtures("_low_limits")
def test_only_the_time_limit_ends_an_axis_and_then_it_is_not_checked():
    lengths = []

    def op(x):
        lengths.append(len(x))
        return -x

    with lasting(lambda: lengths[-1] / 1000):
        trials = limits(op, normal(3, 2), axes=["n _"], only="axes").trials
    assert [each.verdict for each in trials[:2]] == ["passed", "not checked"]
    assert "and the limit is 120 s; raise it with --gpu-timeout" in trials[1].reason
    assert max(lengths) < 120_000


def test_values_that_vary_fail_whichever_probes_are_asked_for():
    calls = itertools.count()

    def op(x):
        return x + next(calls)

    assert failure(op, X, only="strides").startswith("races: the example, called again\n")
    reason = skip_reason(op, X, only="strides", skip="races")
    assert "the values of result: not checked (they change from run to run)" in reason


@pytest.mark.usefixtures("_unforked")
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_lost_updates_fail_and_sums_in_any_order_pass(dtype):
    x, rng = normal(8, 64, dtype=dtype), np.random.default_rng(0)
    assert failure(lambda x: x[rng.random(8) < 0.8].sum(0), x, only="races").startswith("races: ")
    for each in x, x - x.mean(0):
        result = limits(lambda x: (x, sum(x[rng.permutation(8)])), each, only="races")
        assert by_verdict(result, "passed") == ["races: the example, called again"]


@pytest.mark.usefixtures("_unforked")
def test_values_in_any_order_are_not_checked_and_a_lost_one_fails():
    x, rng = np.arange(1, 65), np.random.default_rng(0)
    result = limits(lambda x: (x.sum(), rng.permutation(x)), x, only="races")
    (repeat,) = (each for each in result.trials if each.what == "the example, called again")
    assert repeat.verdict == "not checked"
    assert "result[1] differs, but it has the same values in another order" in repeat.reason
    text = failure(
        lambda x: (x.sum(), rng.permutation(x * (rng.random(64) < 0.9))), x, only="races"
    )
    assert text.startswith("races: the example, called again\n")


def test_a_result_that_varies_does_not_blind_the_check_to_the_others():
    def op(x):
        return np.random.default_rng().random(3), as_if_dense(x)

    assert "result[1][1, 0] is nan" in failure(op, X, only="strides", skip="races")


@pytest.mark.parametrize(
    "draw",
    [
        lambda x, rng: np.random.random(x.shape),
        lambda x, rng: random.random(),
        lambda x, rng: rng.random(x.shape),
    ],
    ids=["NumPy's generator", "Python's", "one in the arguments"],
)
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_random_op_is_compared_too(draw, dtype):
    x, rng, before = X.astype(dtype), np.random.default_rng(), np.random.get_state()[1].copy()
    result = limits(lambda x, rng: x * draw(x, rng), x, rng, only=["races", "strides"])
    assert len(by_verdict(result, "passed")) == len(result.trials) > 7
    text = failure(lambda x, rng: as_if_dense(x) * draw(x, rng), x, rng, only="strides")
    assert text.startswith("strides: axis 0 of x, with a step of 2\n")
    assert (np.random.get_state()[1] == before).all()


def test_a_random_op_may_draw_otherwise_for_another_layout():
    def op(x):
        return x * np.random.random(x.shape)[:: 1 if x.flags.c_contiguous else -1]

    assert "the op is random, and may draw otherwise" in skip_reason(op, X, only="strides")


@pytest.mark.parametrize(
    "op",
    [lambda x: x * np.nan, lambda x: np.zeros_like(x), lambda x: np.full(x.shape, np.inf)],
    ids=["NaN", "zeros", "infinities"],
)
def test_an_example_that_cannot_tell_right_from_wrong_passes_no_trial(op):
    result = limits(op, X)
    assert not by_verdict(result, "passed")
    assert any("cannot tell right from wrong" in each.reason for each in result.trials)


def test_a_few_values_at_a_jump_excuse_no_others():
    x = np.float32([[1, 2.5, 3.5, 4.5], [5.5, 6.5, 7.5, 8.5]])
    text = failure(lambda x: np.floor(x) + (not x.flags.c_contiguous), x, only="strides")
    assert text.startswith("strides: axis 0 of x, with a step of 2\n")


def clears_a_view(x):
    y = 2 * x
    if not x.flags.c_contiguous:
        x[0] = 0
    return y


def checks_for_nan(x):
    y = as_if_dense(x)
    if np.isnan(y).any():
        raise ValueError("x holds NaN")
    return y


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("op", "x", "said"),
    [
        (as_if_dense, np.zeros((3, 4), "int32"), "result[1, 0] is 1, expected 0"),
        (lambda x: as_if_dense(x).astype("int32"), X, "result[1, 0] is -2147483648"),
        (lambda x: x if x.flags.c_contiguous else None, X, "result is missing"),
        (clears_a_view, X, "the op changes x, and on the example does not"),
        (lambda result: result * (2 + result.flags.c_contiguous), X, "result[0, 0] is 2"),
        (lambda x: x if x.flags.c_contiguous else x.contiguous(), X, "raises AttributeError"),
        (checks_for_nan, X, "the op reads poison: it raises ValueError: x holds NaN"),
    ],
)
def test_each_of_these_fails_for_a_view(op, x, said):
    assert said in failure(op, x, only="strides")


def test_a_copy_that_overruns_both_its_arrays():
    def copy(x, out):
        longer = [np.lib.stride_tricks.as_strided(each, (len(each) + 1,)) for each in (x, out)]
        longer[1][...] = longer[0]

    text = failure(copy, normal(5), np.zeros(5, "float32"), only="bounds")
    assert "the op writes up to 1 bytes past the end of out" in text


def segment_sums(x, offsets):
    return np.stack([x[a:b].sum(0) for a, b in itertools.pairwise(offsets.tolist())])


def copy_flat(x, out, size):
    out.reshape(-1)[:size] = x.reshape(-1)[:size]


ONES = np.ones((7, 1001), "float32")


def copy_rows(x, out, rows):
    out[:rows] = x[:rows]


@pytest.mark.parametrize(
    ("op", "args", "axes"),
    [
        (lambda x: segment_sums(x, np.array([0, 2, 7])), [normal(7, 1001)], ["n _"]),
        (partial(copy_rows, rows=7), [normal(7, 1001), ONES], ["n _", "n _"]),
        (partial(copy_flat, size=7007), [normal(7, 1001), ONES], ["_ n", "_ n"]),
    ],
    ids=["offsets", "a size", "a size, along an inner axis"],
)
def test_an_op_that_hidden_sizes_keep_small_is_not_taken_past_a_limit(op, args, axes):
    with pytest.raises(Exception, match="no axis got past 2\\^31 elements") as caught:
        checks.limits(op, *args, axes=axes, only=["axes", "alignment"])
    along_axes = [each for each in caught.value.trials if each.probe == "axes"]
    assert {(each.verdict, each.elements) for each in along_axes} == {("not checked", None)}
    assert "no access is known to go that far" in along_axes[0].reason


@pytest.mark.usefixtures("_low_limits")
@pytest.mark.parametrize("op", [lambda x: x.max(0), lambda x: abs(x).min(0), lambda x: x.mean(0)])
def test_a_reduction_does_go_far(op):
    passed = by_verdict(limits(op, normal(3, 5), axes=["n _"], only="axes"), "passed")
    assert "axes: axis 0 of x, past 2^21 elements of x" in passed


def test_too_little_memory_skips_but_an_ops_own_bound_passes():
    def bounded(x):
        assert len(x) < 100_000, "too long"
        return -x, x.cumsum(0)

    assert "GiB of real memory would check it" in skip_reason(np.negative, X, axes=["n _"])
    assert by_verdict(checks.limits(bounded, X, axes=["n _"]), "refused")


@pytest.mark.usefixtures("_low_limits")
def test_axes_that_are_each_bounded_grow_together():
    def op(x, wraps):
        if max(x.shape) > 2000:
            raise ValueError("unsupported shape")
        return x.reshape(-1)[np.arange(x.size) % wraps].reshape(x.shape)

    x = normal(3, 5)
    passed = by_verdict(limits(op, x, 2**40, only="axes"), "passed")
    assert any(" with axis " in each and "past 2^21 elements" in each for each in passed)
    assert "past 2^20 elements of x" in failure(op, x, 2**20, only="axes").partition("\n")[0]


@pytest.mark.usefixtures("_low_limits")
def test_other_axes_shrink_so_that_a_wide_one_passes_65535():
    def op(x):
        y = -x
        y[65_535:] = 0
        return y

    text = failure(op, normal(3, 101), only="axes")
    assert text.startswith("axes: axis 0 of x, with axis 1 of x at length 1, past 65,535\n")


@pytest.mark.usefixtures("_low_limits")
def test_repeats_that_tie_are_no_failure():
    def op(x):
        last = len(x) - 1 - x[::-1].argmax(0)
        return x.max(0), x.argmax(0) if len(x) < 1000 else last

    trials = limits(op, normal(3, 5), axes=["n _"], only="axes").trials
    assert "the repeats tie" in trials[0].reason


def ties(x, last):
    return 2 - x[:, ::-1].argmax(1) if last else x.argmax(1)


@pytest.mark.usefixtures("_low_limits")
@pytest.mark.parametrize(
    "method",
    [lambda x, long: np.linalg.qr(x[:, :, None])[0] * (-1) ** long, ties],
    ids=["signs", "ties"],
)
def test_another_right_answer_from_some_length_on_is_no_failure(method):
    x = np.float32([[1, 2, 2], [5, 5, 3], [4, 6, 7]])
    trials = limits(lambda x: method(x, len(x) > 999), x, axes=["n _"], only="axes").trials
    assert "passed" not in {each.verdict for each in trials}


@pytest.mark.usefixtures("_low_limits")
def test_but_another_answer_is():
    text = failure(lambda x: x * (1 + (len(x) > 999)), X, axes=["n _"], only="axes")
    assert text.startswith("axes: axis 0 of x, at length 1,0")


@pytest.mark.usefixtures("_low_limits")
def test_and_so_is_another_sign_at_a_limit():
    text = failure(lambda x: x * (1 if x.size < 2**20 else -1), X, axes=["n _"], only="axes")
    assert text.startswith("axes: axis 0 of x, past 2^20 elements")


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 8])
def test_a_row_number_that_wraps_never_finds_a_repeat_of_the_right_row(rows):
    def op(x):
        return x[np.arange(len(x)).astype("uint16")]

    text = failure(op, normal(rows, 3), axes=["n _"], only="axes")
    assert text.startswith("axes: axis 0 of x, past 65,535\n")


def test_zeros_at_small_lengths_are_no_law():
    def op(x):
        return -x, np.float32(0 if len(x) < 1000 else 1e-30)

    trials = limits(op, X, axes=["n _"], only="axes").trials
    assert trials[0].reason.startswith("result[1] differs, but it is all 0 or infinite at small")
