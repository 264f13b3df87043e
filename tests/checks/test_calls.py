"""gpu_check.limits takes a call as users make it."""

import contextlib
import dataclasses
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from pytest_gpulimits.checks.call.example import Call
from pytest_gpulimits.frameworks.toolkits import Toolkit, toolkit_for

from .small import MARKS, as_if_dense, by_verdict, failure, limits, normal, reproducer_of, run_with

pytestmark = MARKS


@dataclasses.dataclass(frozen=True)
class Box:
    y: object
    scale: float = 2
    count: int = dataclasses.field(init=False, default=3)


def fails_only_for(wrong, sound, script, **supplied):
    run_with(script, op=sound, **supplied)
    with pytest.raises(AssertionError):
        run_with(script, op=wrong, **supplied)


def test_keyword_arguments_are_probed_and_follow_the_others_in_axes():
    def wrong(x, *, weight, scale):
        return x * as_if_dense(weight) * scale

    x, kwargs = normal(3, 5), {"weight": normal(5), "scale": 2}
    passed = by_verdict(limits(wrong, x, kwargs=kwargs, axes=["_ d", "d"], only="empty"), "passed")
    assert passed == ["empty: axis 1 of x, axis 0 of weight at length 0"]
    assert failure(wrong, x, kwargs=kwargs, only="strides").startswith("strides: axis 0 of weight")
    script = reproducer_of(wrong, x, kwargs=kwargs, only="strides")
    fails_only_for(wrong, lambda x, weight, scale: x * weight * scale, script)


@pytest.mark.parametrize("holder", [Box, SimpleNamespace])
def test_dataclasses_in_arguments_and_results(holder):
    def wrong(box):
        return box.y + 1, holder(y=as_if_dense(box.y))

    def in_place(box):
        box.y[...] *= 2

    box = holder(y=normal(3, 4))
    assert "axis 0 of box.y, with a step of 2\n  result[1].y[1, 0]" in failure(
        wrong, box, only="strides"
    )
    script = reproducer_of(wrong, box, only="strides")
    fails_only_for(wrong, lambda box: (0, box), script, **{holder.__name__: holder})
    assert by_verdict(limits(in_place, box, only="alignment"), "passed")
    assert (box.y == normal(3, 4)).all()


def test_arrays_in_other_objects_are_not_called_checked():
    class Wrapper:
        def __init__(self, y):
            self.y = y

    def op(x, cache):
        return x + cache.y, Wrapper(x), "a name"

    assert by_verdict(
        limits(op, normal(3), Wrapper(normal(3)), only="alignment"), "not checked"
    ) == [
        "example: the values of result[1]",
        "example: the arrays in cache",
    ]


def test_settings_that_hold_no_array_are_passed_as_they_are():
    settings = SimpleNamespace(eps=np.float32(1e-3))
    settings.users = [settings]

    def op(x, given, xp):
        assert given is settings
        return xp.abs(x) + given.eps

    assert [t.verdict for t in limits(op, normal(3), settings, np, only="alignment").trials] == [
        "passed"
    ]


WIDE = normal(4, 12)


@pytest.mark.parametrize(
    "view",
    [WIDE[:, :6], np.broadcast_to(WIDE[:1], (4, 12)), WIDE[::-1]],
    ids=["with gaps", "broadcast", "reversed"],
)
def test_an_example_that_is_a_view_is_also_run_as_it_is(view):
    def wrong(a, b):  # It takes equal strides for dense ones.
        return as_if_dense(a) * b if a.strides == b.strides else a * b

    text = failure(wrong, view, view[:], only="alignment")
    assert text.startswith("example: the call as given, in its own layout\n")
    assert "skip=" not in text
    passed = by_verdict(limits(np.multiply, view, view[:], only="alignment"), "passed")
    assert passed[0] == "example: the call as given, in its own layout"


def test_the_reproducer_of_a_view_has_its_layout():
    def wrong(x):
        return as_if_dense(x)

    script = reproducer_of(wrong, WIDE[:, :6], only="alignment")
    fails_only_for(wrong, np.copy, script)


def test_an_op_that_takes_only_the_examples_layout():
    def op(x, bias):
        assert bias.strides[0] == 0, "bias must be broadcast"
        return x + bias

    result = limits(op, WIDE, np.broadcast_to(WIDE[:1], (4, 12)), only="alignment")
    assert [each.verdict for each in result.trials] == ["passed", "refused"]


def test_a_transposed_example_is_compared_with_a_row_major_one():
    def wrong(x):  # It takes any array with no gaps for a row-major one.
        return as_if_dense(x) if x.flags.f_contiguous else x.copy()

    assert "strides: " in failure(wrong, WIDE.T, only="strides")


def test_an_example_on_another_gpu_is_run_there():
    entered = []

    @contextlib.contextmanager
    def on_device_of(toolkit, array):
        entered.append(array)
        yield
        entered.clear()

    def op(x):
        assert entered[0] is WIDE
        return -x

    with mock.patch.object(Toolkit, "on_device_of", on_device_of):
        assert by_verdict(limits(op, WIDE, only="alignment"), "passed")


def test_torch_uses_the_gpu_of_a_tensor_and_not_the_current_one():
    torch = pytest.importorskip("torch")
    from pytest_gpulimits.frameworks.torch import Torch

    second = torch.device("cuda:1")
    with mock.patch.object(torch.cuda, "current_device", return_value=0):
        assert (Torch(second).ordinal(), Torch("cuda").ordinal()) == (1, 0)
    block = toolkit_for(Torch(second)).on_device_of(SimpleNamespace(device=second))
    assert block.idx == 1


@pytest.mark.parametrize("name", ["float8_e5m2", "float8_e4m3fn", "bfloat16"])
def test_ml_dtypes(name):
    x = normal(3, 4).astype(getattr(pytest.importorskip("ml_dtypes"), name))
    result = limits(lambda x: x.astype("float32"), x, only=["strides", "bounds", "alignment"])
    assert len(by_verdict(result, "passed")) == len(result.trials)


def gain(torch, weight_gradient):
    """Return a module that scales its input, with that function for its weight's gradient."""

    class Gain(torch.autograd.Function):
        @staticmethod
        def forward(context, x, weight):
            context.save_for_backward(x)
            return x * weight

        @staticmethod
        def backward(context, gradient):
            return None, weight_gradient(*context.saved_tensors, gradient)

    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.arange(1.0, 6))
            self.register_buffer("calls", torch.zeros(1))

        def forward(self, x):
            self.calls += 1
            return Box(Gain.apply(x, self.weight))

    return torch.nn.Sequential(Layer())


@pytest.mark.parametrize("how", ["the op", "its method", "an argument"])
def test_torch_a_modules_state_is_probed_and_its_backward_pass_checked(how):
    torch = pytest.importorskip("torch")

    def call(module):
        return {
            "the op": [module, x],
            "its method": [module.forward, x],
            "an argument": [lambda x, layer: layer(x), x, module],
        }[how]

    x, owner = torch.randn(3, 5), "layer" if how == "an argument" else "self"
    sound = gain(torch, lambda x, dy: (x * dy).sum(0))
    passed = by_verdict(limits(*call(sound), only="alignment"), "passed")
    assert f"alignment: {owner}.0.weight, 4 bytes past an aligned address" in passed
    assert f"alignment: {owner}.0.calls, 4 bytes past an aligned address" in passed
    assert (sound[0].weight.grad, sound[0].calls.item()) == (None, 0)
    wrong = gain(torch, lambda x, dy: (x.as_strided(x.shape, (5, 1)) * dy).sum(0))
    assert f"  {owner}.0.weight.grad[0] is " in failure(*call(wrong), only="strides")
    if how == "the op":
        fails_only_for(wrong, sound, reproducer_of(wrong, x, only="strides"))


def test_torch_an_op_with_no_backward_pass_is_checked_forward():
    torch = pytest.importorskip("torch")

    class Forward(torch.autograd.Function):
        @staticmethod
        def forward(context, values):
            return 2 * values

    trials = limits(Forward.apply, torch.randn(5, requires_grad=True), only="alignment").trials
    assert [(each.what, each.verdict) for each in trials] == [
        ("the backward pass", "not checked"),
        ("values, 4 bytes past an aligned address", "passed"),
    ]
    assert {each.op for each in trials} == {"Forward"}


def test_torch_names_come_from_the_op():
    torch = pytest.importorskip("torch")

    class WithSetup(torch.autograd.Function):
        @staticmethod
        def forward(query, key):
            return query * key

        @staticmethod
        def setup_context(context, inputs, output):
            pass

    def names(op):
        return [name for name, _ in Call(op, [1, [2]], {"eps": 3}).leaves()]

    assert names(WithSetup.apply) == ["query", "key[0]", "eps"]
    assert (
        names(torch.ops.aten.mm) == names(torch.ops.aten.mm.default) == ["self", "mat2[0]", "eps"]
    )


def test_torch_its_own_modules_get_no_invalid_call():
    torch = pytest.importorskip("torch")
    lstm, state = torch.nn.LSTM(4, 6), [torch.randn(1, 3, 6) for _ in "hc"]
    result = limits(lstm, torch.randn(5, 3, 4), state, only="empty")
    assert not [each for each in result.trials if "self." in each.what]


def test_an_ops_own_error_shows_none_of_our_frames(pytester):
    pytester.makepyfile(
        """
        import numpy as np

        def test_it(gpu_check):
            gpu_check.limits(lambda x: x.contiguous(), np.ones(3))
        """
    )
    result = pytester.runpytest_subprocess("--gpu-emulate=sm_90", "--tb=short")
    result.stdout.fnmatch_lines(["E   AttributeError: *contiguous*"])
    result.stdout.no_fnmatch_line("*pytest_gpulimits/checks/*")
