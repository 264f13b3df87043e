"""See whether a call is wrong with torch alone, so that the plugin's verdict has a control."""

import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..case import Call

_TOLERANCE = 0.03  # As a share of the expected result's norm. It allows for bfloat16.


def _results(
    op: Callable[..., Any], args: tuple[Any, ...], *, wide: bool, strided: bool
) -> dict[str, Tensor | None]:
    """Return the outputs, and the gradients for an uneven upstream gradient, by name."""

    def copy(x: Tensor) -> Tensor:
        dtype = torch.float64 if wide and x.is_floating_point() else x.dtype
        return x.detach().to(dtype, copy=True).requires_grad_(x.requires_grad)

    copies = [copy(each) if isinstance(each, Tensor) else each for each in args]
    returned = op(*copies)
    outputs = returned if isinstance(returned, tuple) else (returned,)
    results = {f"output {n}": y.detach().clone() for n, y in enumerate(outputs)}
    leaves = {n: x for n, x in enumerate(copies) if isinstance(x, Tensor) and x.requires_grad}
    if leaves:
        generator = torch.Generator().manual_seed(0)
        upstream = [(2 + 4 * torch.rand(y.shape, generator=generator)).to(y) for y in outputs]
        if strided:
            upstream = [torch.stack([each, -each], -1)[..., 0] for each in upstream]
        torch.autograd.backward(outputs, upstream)
    return results | {f"gradient of argument {n}": x.grad for n, x in leaves.items()}


def differs(call: Call, *, strided_gradient: bool = False, last: int | None = None) -> bool:
    """Whether the op differs from its reference. With `last`, compare only that end of axis 1."""
    assert call.reference
    expected = _results(call.reference, call.args, wide=True, strided=False)
    errors = []
    for name, actual in _results(call.op, call.args, wide=False, strided=strided_gradient).items():
        wanted = expected[name]
        assert wanted is not None
        actual = torch.zeros_like(wanted) if actual is None else actual
        if last:
            actual, wanted = actual[:, -last:], wanted[:, -last:]
        errors.append(float((actual - wanted).norm() / wanted.norm()))
        print(f"{name}: a relative error of {errors[-1]:.2g}")
    return not all(error < _TOLERANCE for error in errors)


def raises(error: type[Exception], call: Call, *, autocast: bool = False) -> bool:
    """Whether the op raises `error`. Any other error goes up to the caller."""
    try:
        with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
            call.op(*call.args)
    except error:
        traceback.print_exc()
        return True
    return False


def followed_by(x: Tensor, value: float) -> tuple[Tensor, Tensor]:
    """Return a copy of `x`, and the 4,096 elements of `value` that come next in memory."""
    buffer = torch.cat([x.detach().flatten(), x.new_full((4096,), value)])
    return buffer[: x.numel()].view_as(x), buffer[x.numel() :]
