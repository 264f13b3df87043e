"""Each reproducer fails for the bug, and passes once the op is fixed."""

import functools
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from pytest_gpulimits.launch import current

from . import test_offsets as offsets
from . import test_reference as references
from . import test_shapes as shapes
from .small import MARKS, as_if_dense, limits, normal

pytestmark = [*MARKS, pytest.mark.usefixtures("no_forks")]

SEGMENTS = {"axes": ["t _", "_"], "sizes": {"t": range(1, 1000)}, "only": "offsets"}


def failed_trials(op, *arguments, **options):
    with pytest.raises(AssertionError) as caught:
        limits(op, *arguments, **options)
    return [each for each in caught.value.trials if each.failure]


def assert_fails_only_for(wrong, fixed, arguments, options):
    """The script imports the op, so its twin takes the op's place in that module."""
    for trial in failed_trials(wrong, *arguments, **options):
        script, module = trial.reproducer, sys.modules[wrong.__module__]
        assert "Supply" not in script
        with pytest.raises((AssertionError, NameError, AttributeError, RuntimeError)):
            exec(script, {})
        name = next(name for name, value in vars(module).items() if value is wrong)
        with mock.patch.object(module, name, fixed):
            exec(script, {})


def strided(seems_dense):
    def op(a, b, fixed):
        return a * (as_if_dense(b) if not fixed and seems_dense(a, b) else b)

    return op


stride_of_0 = strided(lambda a, b: b.strides[0] == 0)
transposed = strided(lambda a, b: b.flags.f_contiguous)
negative_stride = strided(lambda a, b: b.strides[1] < 0)
equal_strides = strided(lambda a, b: a.strides == b.strides)
ragged_stride_of_0 = strided(lambda a, b: b.strides[0] == 0 and b.shape[1] % 2)


def one_angle(x, angles, fixed):
    return x * (angles if fixed else angles[:1])[:, None]


def with_sizes(x, out, count, width, fixed):
    assert (count, width) == (x.size, x.shape[1])
    shapes.beyond(out, count)[...] = 2 * shapes.beyond(x, count)
    if not fixed:
        shapes.beyond(out, count)[count // 16 * 16 :] = 5


def short_offsets(x, offsets, fixed):
    return x[offsets[:-1].astype("int64" if fixed else "uint16")]


def half_as_single(x, fixed):
    return 2 * (x if fixed or x.itemsize < 8 else x.view("float32")[:, ::2].astype(x.dtype))


def writes_past_its_result(x, fixed):
    y = np.empty(x.shape, x.dtype)
    shapes.beyond(y, x.size + (not fixed))[...] = shapes.beyond(x, x.size + (not fixed))
    return y


def changes_a_view(x, fixed):
    if not (fixed or x.flags.c_contiguous):
        x *= 2
        return x / 2
    return x * 1


def racy(x, fixed, _rng=np.random.default_rng(0)):  # noqa: B008
    return x + (0 if fixed else _rng.normal(size=x.shape).astype(x.dtype))


def case(op, *arguments, **options):
    return pytest.param(op, arguments, options, id=op.__name__)


@pytest.mark.parametrize(
    ("op", "arguments", "options"),
    [
        *(
            case(op, normal(1, 64), only="shapes")
            for op in [
                *(shapes.double, shapes.row_sum, shapes.capped_sum, shapes.unmasked_sum),
                *(shapes.normalise, shapes.scan, shapes.later_tiles, shapes.one_tile),
            ]
        ),
        case(one_angle, normal(2, 3, 5), normal(1, 5), only="shapes"),
        case(with_sizes, normal(8, 16), -normal(8, 16), 128, 16, only="shapes"),
        *(
            case(getattr(offsets, name), normal(32, 3), offsets.OFFSETS, **SEGMENTS)
            for name in ["ragged_tail", "empty_segment", "long_segment", "many_segments"]
        ),
        case(offsets.masked_sum, normal(3, 16), np.array([16, 16, 16]), only="offsets"),
        case(short_offsets, normal(30, 2), np.array([0, 10, 30]), only="axes", axes=["t _", "_"]),
        case(half_as_single, normal(4, 8), only="modes"),
        *(
            case(op, normal(4, 8), 1 + normal(4, 8), only="strides")
            for op in [stride_of_0, transposed, negative_stride, equal_strides, ragged_stride_of_0]
        ),
        case(changes_a_view, normal(8), only="strides"),
        case(writes_past_its_result, normal(8), only="bounds"),
        case(racy, normal(8), only="races"),
    ],
)
def test_it_fails_for_the_bug_and_passes_for_its_twin(op, arguments, options):
    def fixed(*given):
        return op(*given[:-1], True)

    assert_fails_only_for(op, fixed, [*arguments, False], options)


def careless_softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def careless_variance(x):
    return (x * x).mean(1) - x.mean(1) ** 2


def careless_relu(x):
    return x * (x > 0)


def doubles_in_place(x, out):
    out[...] = 3 * x


def twice(x, out):
    return 2 * x


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("op", "reference", "is_imported"),
    [
        (careless_softmax, references.softmax, True),
        (careless_variance, references.variance, True),
        (careless_relu, lambda x: np.maximum(x, 0), False),
    ],
)
def test_the_reference_is_imported_or_else_its_values_are_saved(op, reference, is_imported):
    options = {"reference": reference, "only": "values"}
    assert_fails_only_for(op, reference, [normal(4, 32)], options)
    (trial,) = failed_trials(op, normal(4, 32), **options)
    assert ("result = reference(x)" in trial.reproducer) == is_imported


def test_a_reference_may_return_what_the_op_writes_in_place():
    options = {"reference": twice, "only": "bounds"}
    fixed = lambda x, out: np.multiply(2, x, out=out)  # noqa: E731
    assert_fails_only_for(doubles_in_place, fixed, [normal(4, 8), normal(4, 8)], options)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("bug", "probe"),
    [
        ("unbound", "modes"),
        ("unsaved", "modes"),
        ("mixed dtypes", "modes"),
        ("first value", "gradient"),
        ("scale", "gradient"),
        ("one row", "shapes"),
        ("broadcast gradient", "strides"),
    ],
)
def test_torch_it_has_the_mode_and_the_upstream_gradient(bug, probe):
    modes = import_module(".test_modes", __package__)
    for trial in failed_trials(*modes.linear(bug), only=probe):
        with pytest.raises((AssertionError, NameError, AttributeError, RuntimeError)) as caught:
            exec(trial.reproducer, {})
        assert caught.type is AssertionError or caught.type.__name__ in trial.reason
        exec(trial.reproducer.replace(repr(bug), "None"), {})


def in_place(x, fixed):
    return x.mul_(2 if fixed or x.is_contiguous() else 3)


@pytest.mark.torch
def test_torch_a_tensor_that_is_no_leaf_keeps_its_layout():
    x = 2 * pytest.importorskip("torch").ones(8, 4, requires_grad=True)
    fixed = lambda x, _, op=in_place: op(x, True)  # noqa: E731
    assert_fails_only_for(in_place, fixed, [x, False], {"only": "strides"})


def leaves_a_value_unwritten(x, fixed):
    torch = sys.modules["torch"]
    doubled = torch.compile(lambda x: torch.zeros_like(x) + 2 * x, backend="aot_eager")(x)
    y = torch.empty_like(x)
    y[not fixed :] = doubled[not fixed :]
    return y


@pytest.mark.torch
def test_torch_an_op_may_compile_while_its_arrays_are_poisoned():
    torch = pytest.importorskip("torch")
    trial = failed_trials(leaves_a_value_unwritten, torch.ones(8), False, only="bounds")[0]
    torch.compiler.reset()
    exec(trial.reproducer.replace("op(x, False)", "op(x, True)"), {})
    with pytest.raises(AssertionError, match="NaN"):
        exec(trial.reproducer, {})


def first_columns(x):
    return x[:, :4].sum(1)


def row_sums(x):
    return x.sum(1)


def test_jax():
    x = pytest.importorskip("jax.numpy").asarray(normal(2, 4))
    options = {"reference": row_sums, "axes": ["_ d"], "only": "shapes"}
    assert_fails_only_for(first_columns, row_sums, [x], options)


def scaled(x, scale, dtype, fill):
    return (scale * as_if_dense(x)).astype(dtype) + max(fill, 0)


def test_the_saved_script_runs_elsewhere_and_without_the_plugin(tmp_path):
    op = functools.partial(scaled, fill=-float("inf"))
    (trial,) = failed_trials(op, normal(8, 8), 2, np.dtype("float64"), only="strides")
    path = Path(re.search(r"the reproducer is saved as (.*)", trial.message)[1])
    assert path.parent.resolve() == current.check_log().folder().resolve()
    for each in path, path.with_suffix(".npz"):
        shutil.copy(each, tmp_path)
    assert "pytest_gpulimits" not in path.read_text()
    command = [sys.executable, tmp_path / path.name]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert re.search(r"AssertionError: \[.*\] should be \[", done.stderr)


def test_a_folder_that_cannot_be_written_loses_no_finding(monkeypatch, tmp_path):
    monkeypatch.setattr(current.check_log(), "folder", lambda: tmp_path / "missing")
    (trial,) = failed_trials(as_if_dense, normal(8, 8), only="strides")
    assert "the reproducer could not be saved (" in trial.message
