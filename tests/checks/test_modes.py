"""The probes `modes`, `gradient` and `strides` on torch ops: each wrong op beside its twin."""

import numpy as np
import pytest

from .small import MARKS, by_verdict, failure, limits, normal

torch = pytest.importorskip("torch")

pytestmark = [*MARKS, pytest.mark.usefixtures("no_forks")]


def tensor(*shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator).to(dtype).requires_grad_()


class Linear(torch.autograd.Function):
    """x @ w, with the bug that `bug` names."""

    @staticmethod
    def forward(context, x, w, bug):
        if x.requires_grad or w.requires_grad or bug != "unbound":
            saved = x, w
        context.save_for_backward(x if bug != "unsaved" or x.requires_grad else None, saved[1])
        context.bug = bug
        if bug == "own check" and not x.requires_grad:
            raise RuntimeError("for training only")
        y = x @ w
        return y + torch.zeros_like(x) @ w if bug is None else y

    @staticmethod
    def backward(context, dy):
        (x, w), bug = context.saved_tensors, context.bug
        if bug != "mixed dtypes":
            dy = dy.to(w.dtype)
        if bug == "first value":
            dy = dy[:1].expand_as(dy)
        if bug == "broadcast gradient" and not any(dy.stride()):
            dy = dy / dy.numel()
        dw = x.T @ dy
        if bug == "one row" and len(x) == 1:
            dw = 2 * dw
        return dy @ w.T, dw * (1.3 if bug == "scale" else 1), None


def linear(bug, dtype=torch.float32):
    return Linear.apply, tensor(8, 16, dtype=dtype), tensor(16, 4, dtype=dtype), bug


@pytest.mark.parametrize(
    ("bug", "probe", "what", "words"),
    [
        ("unbound", "modes", "with no argument that needs a gradient", "UnboundLocalError"),
        ("unsaved", "modes", "with x frozen", "AttributeError"),
        ("mixed dtypes", "modes", "under autocast to bfloat16", "dtype"),
        ("first value", "gradient", "against central differences", "x.grad is not the derivative"),
        ("scale", "gradient", "against central differences", "w.grad is not the derivative"),
        ("one row", "shapes", "axis 0 of x at length 1", "w.grad"),
        (
            "broadcast gradient",
            "strides",
            "the result's gradient, with strides of 0, as that of a sum has",
            "x.grad",
        ),
    ],
)
def test_a_wrong_op_fails_and_its_twin_passes(bug, probe, what, words):
    message = failure(*linear(bug), only=probe)
    assert f"{probe}: {what}\n" in message
    assert words in message
    assert f"{probe}: {what}" in by_verdict(limits(*linear(None), only=probe), "passed")


def test_the_ops_own_error_is_a_refusal_with_frozen_arguments():
    refused = by_verdict(limits(*linear("own check"), only="modes"), "refused")
    assert refused == ["modes: with no argument that needs a gradient", "modes: with x frozen"]


def test_a_gradient_in_bfloat16_is_judged_in_float32():
    assert "w.grad is not" in failure(*linear("scale", torch.bfloat16), only="gradient")


def test_a_gradient_that_is_wrong_only_for_short_sequences_is_found():
    class Last(torch.autograd.Function):
        @staticmethod
        def forward(context, x, state):
            context.length = len(x)
            return torch.cat([state, x])[-3:].clone()

        @staticmethod
        def backward(context, dy):
            both = torch.cat([dy.new_zeros(context.length, 5), dy])
            return both[3:], torch.zeros_like(dy)

    message = failure(Last.apply, tensor(16, 5), tensor(3, 5), axes=["t _", "_ _"], only="shapes")
    assert "at length 1\n  state.grad is not the derivative" in message


def test_a_flat_op_has_no_gradient_to_check():
    (trial,) = limits(torch.round, tensor(8, 4), only="gradient").trials
    assert trial.verdict == "not checked"


def reinterpreting(known):
    """Return an op that takes every dtype but the `known` ones for float32."""

    def op(x):
        if x.dtype.name in known:
            return 2 * x
        words = np.lib.stride_tricks.as_strided(x.reshape(-1).view("uint8"), (4 * x.size,))
        return (2 * words.view("float32")).reshape(x.shape).astype(x.dtype)

    return op


def test_a_dtype_fails_only_if_the_op_takes_another():
    x = normal(4, 8)
    message = failure(reinterpreting(["float16"]), x, only="modes")
    assert "modes: with float64 in the place of float32" in message
    assert (
        len(by_verdict(limits(reinterpreting(["float16", "float64"]), x, only="modes"), "passed"))
        == 2
    )
    assert not limits(reinterpreting([]), x, only="modes").trials


def as_dense(x):
    return np.lib.stride_tricks.as_strided(x, strides=np.empty(x.shape, x.dtype).strides)


@pytest.mark.parametrize(
    ("seems_dense", "what"),
    [
        (lambda a, b: b.strides[0] == 0, "axis 0 of b, with a stride of 0"),
        (lambda a, b: b.flags.f_contiguous, "b with its last two axes swapped"),
        (lambda a, b: b.strides == (b.shape[1] * 4, -4), "axis 1 of b, with a negative stride"),
        (lambda a, b: a.strides[0] == b.strides[0] == 0, "axis 0 of a and b, with a stride of 0"),
        (lambda a, b: a.strides == b.strides, "every argument with a step of 2"),
        (
            lambda a, b: b.strides[0] == 0 and b.shape[1] % 2,
            "axis 0 of b, with a stride of 0, at ragged sizes",
        ),
    ],
)
def test_strides_tries_other_orders_zeros_and_all_arguments_at_once(seems_dense, what):
    def op(a, b, fixed):
        assert a.shape == b.shape
        return a * (as_dense(b) if not fixed and seems_dense(a, b) else b)

    arguments = op, normal(4, 8), 1 + normal(4, 8)
    assert f"strides: {what}\n" in failure(*arguments, False, only="strides")
    assert f"strides: {what}" in by_verdict(limits(*arguments, True, only="strides"), "passed")


def test_a_write_past_an_array_of_zeros_is_seen():
    def op(x):
        y = torch.zeros_like(x)
        padded = np.lib.stride_tricks.as_strided(y.numpy(), (-(-len(x) // 4) * 4,))
        padded[:] = 1
        return y + x

    assert "writes up to 12 bytes past the end" in failure(op, torch.randn(8), only="shapes")
