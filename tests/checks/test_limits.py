"""gpu_check.limits as a whole: the calls that it takes, its verdicts, and its options."""

import collections
import json
import unittest
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_gpulimits.checks.findings.reproducer import calling
from pytest_gpulimits.checks.probes.axes import rungs
from pytest_gpulimits.checks.run import errors
from pytest_gpulimits.checks.run.journal import Journal
from pytest_gpulimits.checks.run.launches import WatchedLaunches
from pytest_gpulimits.checks.run.outcome import TritonKernels
from pytest_gpulimits.frameworks.toolkits import Toolkit
from pytest_gpulimits.hardware.specs.records import DeviceError

from .small import (
    MARKS,
    by_verdict,
    checks,
    first_reproducer,
    limits,
    normal,
    reproducer_of,
    run_with,
    skip_reason,
)

pytestmark = MARKS


def test_nested_arguments_and_results_with_none_and_scalars():
    Pair = collections.namedtuple("Pair", "x scale")

    def op(batch, pair, flag):
        assert flag is None
        return {"y": [batch["x"] * pair.scale + pair.x, None], "n": batch["x"].shape[1]}

    result = limits(op, {"x": normal(3, 5)}, Pair(normal(3, 5), 2.0), None, axes=["b _", "b _"])
    assert "axes: axis 0 of batch['x'] and pair.x, past 65,535" in by_verdict(result, "passed")


def test_an_op_in_place_is_judged_by_its_argument_and_the_example_is_kept():
    def double(x):
        x.reshape(-1)[...] *= 2  # For a view with gaps, that changes only a copy.

    x = normal(4, 6)
    with pytest.raises(AssertionError, match=r"with a step of 2\n  x\[0, 0\] is "):
        limits(double, x, only="strides")
    assert (x == normal(4, 6)).all()


def test_an_axis_along_which_the_op_reads_past_a_closure_is_no_failure():
    memory = np.zeros(2**17, "float32")  # The weight, then zeros, then another array.
    memory[:5], memory[10**5 :] = 2, 7

    def op(x):
        return x * np.resize(memory, len(x))

    result = limits(op, normal(5), only="axes")
    assert "axes: the values of result along axis 0 of x" in by_verdict(result, "not checked")


def test_values_that_follow_no_relation_are_not_called_checked():
    result = limits(lambda x: abs(x).cumsum(0), normal(4, 6), only="axes", axes=["b _"])
    assert "axes: the values of result along axis 0 of x" in by_verdict(result, "not checked")


def test_a_result_that_drifts_is_no_failure():
    result = limits(lambda x: x * (1 + len(x) / 1e5), normal(4, 6), only="axes", axes=["b _"])
    assert any("they drift with the length" in (each.reason or "") for each in result.trials)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("power", [1, -1], ids=["a sum", "a mean's gradient"])
def test_values_that_leave_their_dtypes_range_are_not_called_checked(power):
    def op(x):
        return (x[:1].astype("float32") * len(x) ** power).astype(x.dtype)

    result = limits(op, np.full((3, 2), 0.75, "float16"), only="axes", axes=["b _"])
    assert result.trials[-1].verdict == "not checked"
    assert result.trials[-1].reason.startswith("they leave their dtype's range")


def test_rounding_that_a_few_values_magnify_is_no_failure():
    def op(x, wrong):
        seen = x if x.flags.c_contiguous else x * np.float32(1 - 2**-23)
        result = seen - np.float32([1, 0, 0, 0, 0, 0])
        result[:, wrong] *= 1 if x.flags.c_contiguous else 1.1
        return result * np.float32([1e7, 1, 1, 1, 1, 1])

    x = np.ones((3, 6), "float32")
    assert by_verdict(limits(op, x, [], only="strides"), "passed")
    with pytest.raises(AssertionError, match="with a step of 2"):
        limits(op, x, [5], only="strides")


def test_a_large_mask_excuses_no_error_beside_it():
    def op(x, mask):
        return (x if x.flags.c_contiguous else x[::-1]) + mask

    with pytest.raises(AssertionError, match="axis 0 of x, with a step of 2"):
        limits(op, normal(4, 6), np.float32([0, -1e9] * 3), only="strides")


def test_a_nan_of_the_ops_own_is_not_taken_for_poison():
    def op(x, written):
        result = np.empty(3, x.dtype)
        result[:written] = x[:written]
        result.view("int32")[0] = -1
        return result

    assert by_verdict(limits(op, normal(3), 3, only="bounds"), "passed")
    with pytest.raises(
        AssertionError, match=r"result\[2\] is nan, expected 0 .*\n.*\n  the expected"
    ):
        limits(op, normal(3), 2, only="bounds")


def test_rows_that_mix_within_a_period_have_real_neighbours_on_hollow_memory():
    def op(x):
        assert x.shape[1] == 2**12
        y = np.empty(len(x), x.dtype)
        y[...] = x[np.arange(len(x)) // 5 * 5, 7]  # The first row of each chunk of 5.
        return y

    x = normal(15, 2**12 + 1)[:, 1:]
    passed = by_verdict(limits(op, x, only=["axes", "alignment"], axes=["b _"]), "passed")
    assert "axes: axis 0 of x, past 2^32 elements of x" in passed


def test_an_empty_result_may_have_a_long_axis():
    def op(x):
        return np.zeros((0, len(x) * 2**30), x.dtype), x[:, 0]

    result = limits(op, normal(3, 5), only="axes", axes=["b _"])
    assert "axes: axis 0 of x, past 65,535" in by_verdict(result, "passed")


def test_an_axis_that_multiplies_the_results_is_given_up():
    trials = limits(list, normal(3, 5), only="axes").trials
    assert trials[0].reason.startswith("the op returns more arrays the longer the axis is")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_reproducer_allows_the_ops_own_nan_and_asks_for_objects_that_it_cannot_write():
    def wrong(x, function, scale):
        return scale * function(x) + (not x.flags.c_contiguous)

    log = eval("lambda x: np.log(x)")  # No file has its source.
    script = reproducer_of(wrong, normal(4, 6), log, np.float64(2), only="strides")
    assert "# Supply function, as in the check." in script
    run_with(script, op=lambda x, function, scale: scale * function(x), function=np.log)
    with pytest.raises(AssertionError):
        run_with(script, op=wrong, function=np.log)


def test_a_nan_of_an_empty_call_is_not_taken_for_poison():
    def mean(x):
        return x.mean(0) if len(x) else np.full(x.shape[1], -1, "int32").view("float32")

    assert by_verdict(limits(mean, normal(4, 6), only="empty", axes=["b _"]), "passed")


def test_a_mean_whose_count_wraps_at_the_grids_limit_fails():
    with pytest.raises(AssertionError, match=r"it fails once x\.shape\[0\] passes 65,535"):
        limits(lambda x: x.sum(0) / (len(x) % 2**16), abs(normal(3, 2)), axes=["b _"], only="axes")


def test_an_overrun_at_every_stride_is_left_to_bounds():
    def op(x):
        stray = np.lib.stride_tricks.as_strided(x, (len(x) + 1,), (x.itemsize,))[-1]
        return x + (stray if x.flags.c_contiguous else 7)

    with pytest.raises(AssertionError, match=r"^bounds: every array between guard zones"):
        limits(op, normal(5), only=["strides", "bounds"])


@pytest.mark.parametrize("longest_block", [2**11, 2**40], ids=["capped", "spanning the axis"])
def test_a_kernel_that_grows_with_the_axis_is_never_compiled_very_large(monkeypatch, longest_block):
    sizes_seen = []

    def op(x):
        sizes_seen.append(64 * min(len(x), longest_block))
        return -x

    def explain(watched, outcome):
        return replace(outcome, triton=TritonKernels(name2size={"kernel": sizes_seen[-1]}))

    monkeypatch.setattr(WatchedLaunches, "explain", explain)
    monkeypatch.setattr(Toolkit, "survives_fork", False)
    trial = limits(op, normal(3, 5), only="axes", axes=["b _"]).trials[0]
    assert (trial.verdict == "passed") == (longest_block == 2**11)
    assert max(sizes_seen) < 3 * 2**18


def test_too_little_memory_gives_the_least_that_would_do():
    result = limits(np.sqrt, abs(normal(3, 5)), only="axes", axes=["b _"])
    reason = next(each.reason for each in result.trials if "2^31 bytes" in each.what)
    assert reason.endswith("5 GiB of real memory would check it, and this test may take 128 MiB")


def test_a_check_that_could_try_nothing_is_skipped():
    assert "no probe applies to this call, of tables" in skip_reason(
        np.exp, normal(3), only="tables"
    )


def test_an_ops_own_error_is_a_refusal_and_on_the_example_it_is_raised():
    def op(x):
        assert x.flags.c_contiguous, "x must be contiguous"
        return -x

    result = limits(op, normal(3, 5), only=["strides", "bounds"])
    assert result.trials[0].reason.startswith("AssertionError: x must be contiguous")
    assert len(by_verdict(result, "refused")) == 14
    with pytest.raises(ZeroDivisionError):
        limits(lambda x: 1 // 0, normal(3))


@pytest.mark.parametrize(
    "error", [pytest.fail.Exception, pytest.skip.Exception, KeyboardInterrupt, unittest.SkipTest]
)
@pytest.mark.parametrize("check", ["limits", "rows"])
def test_an_error_that_ends_a_test_comes_through_as_itself(check, error):
    def op(x):
        if len(x) > 1000:
            raise error("stop")
        return x[:, :2]

    arguments = {"limits": [normal(3, 5)], "rows": [(5,), "float32"]}[check]
    with pytest.raises(error, match="stop"):
        getattr(checks, check)(op, *arguments)


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((3,), {}, "no argument of the op is an array"),
        ((normal(3),), {"only": "stride"}, r"did you mean 'strides'"),
        ((normal(3),), {"skip": 3}, "give names of probes"),
        ((normal(3),), {"only": "axes", "skip": "axes"}, "leave no probe"),
        ((normal(3),), {"axes": ["a", "b"]}, "axes has 2 strings"),
        ((normal(3, 4),), {"axes": ["a"]}, "give a name for each axis"),
        ((normal(3, 4),), {"axes": ["a a"]}, "axes of size 3 and 4"),
        ((normal(3),), {"axes": [0]}, "one string for each array"),
        ((normal(3),), {"atol": -1}, "atol is -1"),
        ((normal(3),), {"weight": 1}, r"no argument 'weight'.* give it as kwargs=\{.weight.: "),
        ((normal(3),), {"axis": ["a"]}, "did you mean 'axes'"),
        ((normal(3),), {"kwargs": [1]}, "kwargs is a list"),
        ((normal(3),), {}, "returns no array and changes no argument"),
    ],
)
def test_bad_arguments(args, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        limits(lambda x: None, *args, **options)


def softmax(x):
    exp = np.exp(x - x.max(-1, keepdims=True, initial=-9))
    return exp / exp.sum(-1, keepdims=True)


SOUND = [
    lambda x, w: x * w,
    lambda x, w: (x.sum(0), x.mean(-1), w.max(initial=0)),
    lambda x, w: x @ w,
    lambda x, w: softmax(x),
    lambda x, w: (x - x.mean(0)).sum(0),  # Nothing but rounding errors.
    lambda x, w: np.concatenate([x, x[::-1]]),
    lambda x, w: np.diff(np.pad(x, 1), axis=0),
    lambda x, w: (x.argmax(-1), np.sort(x, 0)),
    lambda x, w: np.multiply(x, 2, out=x),
    lambda x, w: x[: len(x) // 2 * 2].reshape(2, -1).prod(0),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=30)
@given(
    st.sampled_from(SOUND),
    st.lists(st.integers(1, 9), min_size=1, max_size=3),
    st.sampled_from(["float32", "float64"]),
    st.data(),
)
def test_a_sound_op_raises_no_alarm_at_any_shape_or_layout(op, shape, dtype, data):
    order = data.draw(st.permutations(range(len(shape))))
    x = normal(*shape, 2, dtype=dtype)[..., 0].transpose(order)
    # Lower limits let every trial run on real memory, and a fork for each would be slow.
    with (
        mock.patch.object(rungs, "POWERS", (20, 21)),
        mock.patch.object(Toolkit, "survives_fork", False),
    ):
        trials = limits(op, x, normal(x.shape[-1], dtype=dtype)).trials
    # Some of these ops give only zeros, or read only the first rows, for some shapes.
    far = [each for each in trials if "past 2^21 elements" in each.what]
    assert any(each.elements or "no access is known" in each.reason for each in far)


def doubling(torch, gradient_of):
    """Return an op that doubles its argument, with `gradient_of` as its backward pass."""

    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return 2 * x

        @staticmethod
        def backward(context, gradient):
            return gradient_of(gradient)

    return lambda x: Doubled.apply(x)


def test_torch_forward_and_backward():
    torch = pytest.importorskip("torch")

    def cut_short(gradient):
        result = 2 * gradient
        result[65_535:] = 0  # As if the grid were cut short.
        return result

    wrong = doubling(torch, cut_short)
    x, w = torch.randn(3, 5, requires_grad=True), torch.randn(5, 7, requires_grad=True)
    result = limits(lambda x, w: (x @ w).tanh().mean(), x, w, axes=["b _", "_ _"])
    assert not [each for each in by_verdict(result, "not checked") if "values" in each]
    assert x.grad is w.grad is None
    limits(lambda x: x.relu_(), x * 2, skip="axes")
    with pytest.raises(AssertionError, match=r"x\.grad\[65535, 0\] is 0, expected") as caught:
        limits(wrong, x, axes=["b _"], only="axes")
    script = first_reproducer(caught.value)
    run_with(script, op=lambda x: 2 * x)
    with pytest.raises(AssertionError):
        run_with(script, op=wrong)


def test_torch_takes_only_this_worker_s_share_of_the_cores(monkeypatch, request):
    torch = pytest.importorskip("torch")
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(4)
    monkeypatch.setenv("PYTEST_XDIST_WORKER_COUNT", "1000")
    monkeypatch.setattr(Toolkit, "survives_fork", False)
    counts = set()

    def op(x):
        counts.add(torch.get_num_threads())
        return 2 * x

    limits(op, torch.randn(3, 5), only="bounds")
    assert (counts, torch.get_num_threads()) == ({1}, 4)


def test_torch_backward_must_take_a_gradient_with_gaps():
    torch = pytest.importorskip("torch")
    wrong = doubling(torch, lambda dy: 2 * dy.as_strided(dy.shape, (dy.shape[1], 1)))
    script = reproducer_of(wrong, torch.randn(3, 5, requires_grad=True), only="strides")
    run_with(script, op=lambda x: 2 * x)
    with pytest.raises(AssertionError):
        run_with(script, op=wrong)


def test_torch_may_use_a_leaf_as_scratch_space():
    torch = pytest.importorskip("torch")

    class Squared(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.x = x.detach().contiguous()
            return x * x

        @staticmethod
        def backward(context, gradient):
            return context.x.mul_(2 * gradient)  # That changes the argument, unless it had gaps.

    result = limits(Squared.apply, torch.randn(3, 5, requires_grad=True), only="strides")
    assert len(by_verdict(result, "passed")) == len(result.trials)


def test_torch_tables_and_an_op_that_puts_its_generator_back():
    torch = pytest.importorskip("torch")

    def seeded_dropout(x):
        with torch.random.fork_rng([]):
            return torch.dropout(x, 0.5, True)

    assert by_verdict(limits(seeded_dropout, torch.randn(6, 10), only="alignment"), "passed")
    ids, table = torch.tensor([1, 4, 2]), torch.randn(7, 64)
    result = limits(torch.nn.functional.embedding, ids, table, skip="axes")
    assert "tables: input into weight, past 2^32 elements of weight" in by_verdict(result, "passed")


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_torch_complex32():
    torch = pytest.importorskip("torch")
    x = torch.randn(3, 5, dtype=torch.float16)
    assert by_verdict(limits(torch.complex, x, x + 1, only="bounds"), "passed")


def test_torch_values_left_over_in_memory_are_blamed_on_no_layout():
    torch = pytest.importorskip("torch")

    def op(x):
        # This stands for memory that an operator allocates, and whose contents vary by chance.
        poisoned = torch.are_deterministic_algorithms_enabled()
        return -x, torch.tensor(-1 if poisoned else x.stride(0))

    x = torch.randn(5)
    reason = limits(op, x, only="strides").trials[0].reason
    assert reason.startswith("result[1] differs, but even the example's values are unreliable")
    with pytest.raises(AssertionError, match=r"^bounds: poison in all .*\n  result\[1\] is -1"):
        limits(op, x, only=["strides", "bounds"])


def test_torch_compile_stays_compiled():
    torch = pytest.importorskip("torch")

    def op(x):
        return x + torch.compiler.is_compiling()

    result = limits(torch.compile(op, backend="eager"), torch.randn(3, 4, 5), axes=["b _ _"])
    assert not [each for each in by_verdict(result, "not checked") if "values" in each]


@pytest.mark.torch  # That environment has JAX.
def test_jax():
    jax = pytest.importorskip("jax")
    x = jax.device_put(normal(3, 5), jax.devices("cpu")[0])
    passed = by_verdict(limits(jax.jit(lambda x: (x * 2, x.sum(0))), x, axes=["b _"]), "passed")
    assert passed[-2:] == ["axes: axis 0 of x, past 65,535", "empty: axis 0 of x at length 0"]
    with pytest.raises(AssertionError, match=r"it fails once x\.shape\[0\] passes 65,535"):
        limits(lambda x: x.at[65_535:].set(0), x, axes=["b _"], only="axes")


@pytest.mark.parametrize("rows", [3, 70_000], ids=["on the example", "along an axis"])
def test_a_fault_is_described_where_no_new_process_goes_on(monkeypatch, rows):
    """After a fault on a GPU, nothing can be read from it: not even the example's values."""
    faults = []

    def op(x):
        if len(x) >= rows:
            faults.append(DeviceError(700, "an illegal address"))
        return x + 1

    def to_host(array):
        assert not faults, "read from the GPU after its fault"
        return array

    monkeypatch.setattr(errors, "synchronize", lambda: next(iter(faults), None))
    monkeypatch.setattr(calling, "to_host", to_host)
    monkeypatch.setattr(Journal, "restart", lambda *_: None)
    monkeypatch.setattr(Toolkit, "survives_fork", False)
    with pytest.raises(AssertionError, match="the op ends in an illegal address") as caught:
        limits(op, np.arange(6, dtype="int32").reshape(3, 2), axes=["b _"])
    script = first_reproducer(caught.value)
    assert "[[0, 1], [2, 3], [4, 5]]" in script
    if rows > 3:  # In a script, the same stray access may only give wrong values.
        run_with(script, op=lambda x: x + 1)
        with pytest.raises(AssertionError):
            run_with(script, op=lambda x: x + (len(x) < rows))


TEST_FILE = """
import numpy as np

def test_sqrt(gpu_check):
    gpu_check.limits(np.sqrt, np.arange(15.0).reshape(3, 5), axes=["b _"], only=["axes", "empty"])
"""


@pytest.mark.slow
def test_the_run_reports_what_was_not_checked_and_strict_fails_it(pytester):
    pytester.makepyfile(TEST_FILE)
    options = "--gpu-emulate=sm_90", "--gpu-memory=128MiB"
    result = pytester.runpytest_subprocess(*options, "-v", "--gpu-report=run.json")
    result.assert_outcomes(skipped=1)
    result.stdout.fnmatch_lines(
        ["*axes: axis 0 of x, past 65,535: passed", "    4 not checked, as in: hollow memory*"]
    )
    (test,) = json.loads((pytester.path / "run.json").read_text())["tests"]
    assert test["reason"].count("no axis got past 2^31 elements") == 1
    assert not test["ran"]
    assert collections.Counter(each["verdict"] for each in test["trials"]) == {
        "passed": 2,
        "not checked": 4,
    }
    result = pytester.runpytest_subprocess(*options, "--gpu-strict")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E*--gpu-strict: these were not checked", "E*past 2^31 bytes*"])
