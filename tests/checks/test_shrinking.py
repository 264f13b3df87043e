"""A finding names what is left of its call once that is shrunk, under an id that lasts."""

from collections import namedtuple
from importlib import import_module

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_gpulimits.checks.findings import message
from pytest_gpulimits.checks.findings.finding import findings_of
from pytest_gpulimits.checks.shrinking import search
from pytest_gpulimits.checks.shrinking.lengths import pattern

from . import test_offsets as offsets
from . import test_reference as references
from . import test_reproducers as ops
from . import test_shapes as shapes
from .small import MARKS, as_if_dense, normal, run_with

pytestmark = [*MARKS, pytest.mark.usefixtures("no_forks")]


def only_finding(op, *arguments, **options):
    (finding,) = findings_of(ops.failed_trials(op, *arguments, **options))
    return finding


def id_and_cause(op, *arguments, **options):
    finding = only_finding(op, *arguments, **options)
    return finding.id.partition(":")[2], finding.failure.cause


def test_a_transposed_weight_is_not_blamed_on_a_limit():
    def linear(x, weight):
        """Its buffer takes the order of the weight's axes, and is filled as if row-major."""
        buffer = np.empty_like(weight)
        buffer.ravel("K")[...] = weight.ravel()
        return x @ buffer

    finding = only_finding(linear, normal(4, 32), normal(32, 16), only="strides")
    assert finding.id == "linear:transposed-weight"
    assert message.title(finding) == "wrong values, for any transposed weight"
    assert "2^3" not in message.describe(finding)
    assert "weight (32, 16) with strides (1, 32)" in finding.trial.message
    assert finding.failure.is_everyday
    assert finding.failure.nbytes < 4096


@pytest.mark.parametrize(("most", "expected"), [(2**15, "strided-x"), (2**31 - 1, "far-x")])
def test_a_limit_is_named_only_if_the_smallest_failure_reaches_it(most, expected):
    def op(x):
        return x * (2 if x.strides[0] // x.itemsize > most else 1)

    finding = only_finding(op, normal(2, 4), only="strides")
    assert finding.id == f"op:{expected}"
    assert ("2^31" in message.describe(finding)) == (expected == "far-x")


def test_of_all_arguments_at_once_only_those_that_matter_are_left():
    def op(a, b, c):
        return a + b + c * (1 if a.flags.c_contiguous or c.flags.c_contiguous else 2)

    found = id_and_cause(op, normal(8), normal(8), normal(8), only="strides")
    assert found == ("strided-a,c", "a and c with gaps")


def test_only_the_ragged_sizes_that_matter_are_left():
    finding = only_finding(
        ops.ragged_stride_of_0, normal(4, 8), normal(4, 8), False, only="strides"
    )
    assert finding.id == "op:length-a.1+broadcast-b"
    assert finding.failure.cause == "b with a stride of 0, at a ragged size"
    assert "a (4, 9), b (4, 9) with strides (0, 1)" in finding.trial.message


def wrong_when(is_wrong):
    def op(x):
        y = 2 * x
        if is_wrong(x.shape[1]):
            y[:, -1] = np.empty(len(x), x.dtype)
        return y

    return op


@pytest.mark.parametrize(
    ("is_wrong", "least", "cause"),
    [
        (lambda n: n % 256, 1, "a length that is no multiple of 256"),
        (lambda n: n % 8, 1, "a length that is no multiple of 8"),
        (lambda n: n > 16 and n % 16, 17, "some lengths that are no multiple of 16"),
        (lambda n: n > 1024, 1025, "a length over 1,024"),
        (lambda n: n & (n - 1), 3, "a length that is no power of 2"),
        (lambda n: n == 1, 1, "a length of 1"),
        (lambda n: n < 4, 1, "a length under 4"),
    ],
)
def test_lengths(is_wrong, least, cause):
    finding = only_finding(wrong_when(is_wrong), normal(1, 512), axes=["_ d"], only="shapes")
    assert (finding.id, finding.failure.cause) == ("op:length-x.1", f"{cause}, along axis 1 of x")
    assert finding.trial.what == f"axis 1 of x at length {least:,}"


@given(st.dictionaries(st.integers(1, 40), st.booleans()))
def test_a_pattern_that_is_named_fits_every_length_that_was_tried(length2fails):
    length2fails = {**length2fails, 32: False, 33: True}
    *_, number = (words := pattern(length2fails) or "0").split()
    for length, fails in length2fails.items():
        if "a length over" in words:
            assert fails == (length > int(number))
        if "no power" in words:
            assert fails == (length not in (1, 2, 4, 8, 16, 32))
        if "no multiple" in words and (fails or words.startswith("a length")):
            assert fails == bool(length % int(number))


def test_a_length_that_is_refused_or_not_promised_is_no_smaller_failure():
    def op(x):
        if x.shape[1] < 5:
            raise ValueError("too narrow")
        assert x.shape[1] != 5 or not promised
        return shapes.double(x, fixed=False)

    for promised, least in (None, 5), ({"d": range(6, 200)}, 9):
        finding = only_finding(op, normal(1, 64), axes=["_ d"], sizes=promised, only="shapes")
        assert finding.trial.what == f"axis 1 of x at length {least}"


def test_another_bug_does_not_take_the_place_of_the_first():
    def op(x):
        return x.missing if x.shape[1] < 4 else shapes.double(x, fixed=False)

    finding = only_finding(op, normal(1, 64), axes=["_ d"], only="shapes")
    assert (finding.id, finding.trial.what) == ("op:length-x.1", "axis 1 of x at length 5")


def test_the_search_ends_with_its_runs(monkeypatch):
    monkeypatch.setattr(search, "_MOST_RUNS", 1)
    finding = only_finding(shapes.double, normal(1, 64), False, axes=["_ d"], only="shapes")
    assert finding.trial.what == "axis 1 of x at length 65"


@pytest.mark.parametrize("length", [16, 24])
@pytest.mark.parametrize(
    ("op", "expected", "words"),
    [
        (offsets.ragged_tail, "segments-offsets", "segments of lengths ["),
        (offsets.empty_segment, "empty-segment-offsets", "an empty segment in offsets"),
        (offsets.long_segment, "long-segment-offsets", "a segment of length "),
        (offsets.many_segments, "many-segments-offsets", "257 segments in offsets"),
    ],
)
def test_segments(op, expected, words, length):
    arguments = normal(2 * length, 3), np.array([0, length, 2 * length], "int32"), False
    found, cause = id_and_cause(op, *arguments, **ops.SEGMENTS)
    assert found == expected
    assert cause.startswith(words)


PAIR = normal(4, 8), 1 + normal(4, 8), False
VALUES = {"reference": references.softmax, "only": "values"}


# Users have these ids in their files, so they must never change.
@pytest.mark.parametrize(
    ("op", "arguments", "options", "expected"),
    [
        (ops.stride_of_0, PAIR, {"only": "strides"}, ("broadcast-b", "b with a stride of 0")),
        (
            ops.negative_stride,
            PAIR,
            {"only": "strides"},
            ("reversed-b", "b with a negative stride"),
        ),
        (
            ops.half_as_single,
            PAIR[1:],
            {"only": "modes"},
            ("dtype-float64", "arguments in float64"),
        ),
        (ops.careless_softmax, [normal(4, 32)], VALUES, ("huge-x", "x times 64")),
        (
            offsets.masked_sum,
            [normal(3, 16), np.array([16, 16, 16]), False],
            {"only": "offsets"},
            ("unused-nan-x", "NaN in the unused slots of x"),
        ),
        (
            ops.one_angle,
            [normal(2, 3, 5), normal(1, 5), False],
            {"only": "shapes"},
            ("unbroadcast-angles", "angles given in full along axis 0"),
        ),
    ],
)
def test_ids_and_causes(op, arguments, options, expected):
    assert id_and_cause(op, *arguments, **options) == expected


@pytest.mark.torch
def test_torch_ids_and_causes():
    modes = import_module(".test_modes", __package__)

    def op(x, w):
        return x @ w * (1 if w.requires_grad else 2)

    arguments = modes.tensor(8, 16), modes.tensor(16, 4)
    assert id_and_cause(op, *arguments, only="modes") == ("frozen-w", "no gradient for w")
    found = id_and_cause(*modes.linear("broadcast gradient"), only="strides")
    assert found == ("broadcast-gradient", "a gradient of the result that has strides of 0")
    wrong_scale = modes.linear("scale", modes.torch.bfloat16)
    assert id_and_cause(*wrong_scale, only="gradient") == ("gradient/values", None)


Pair = namedtuple("Pair", ["keys", "values"])


@pytest.mark.parametrize(
    ("op", "arguments", "name"),
    [
        (lambda x, *states: x + as_if_dense(states[1]), [normal(4) for _ in "abc"], "states[1]"),
        (lambda cache: as_if_dense(cache[1]), [Pair(normal(4), normal(4))], "cache.values"),
        (lambda tensors: as_if_dense(tensors[1]), [[normal(4), normal(4)]], "tensors[1]"),
    ],
)
def test_an_argument_in_a_list_goes_by_its_parameter(op, arguments, name):
    finding = only_finding(op, *arguments, only="strides")
    assert finding.failure.cause == f"{name} with gaps"
    assert finding.id.endswith(f":strided-{name.replace('[', '.').rstrip(']')}")
    with pytest.raises(AssertionError):
        run_with(finding.trial.reproducer, op=op)
