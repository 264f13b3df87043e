"""What the ops should compute, in plain torch. Sequences are (batch, time, ...)."""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional


def segments(cu_seqlens: Tensor) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(cu_seqlens.tolist())]


def causal_conv1d(x: Tensor, weight: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return the result, and the final state: the last inputs, as (batch, width, taps)."""
    taps = weight.shape[1]
    x = x.transpose(1, 2)
    history = functional.pad(x, (taps, 0)) if state is None else torch.cat([state, x], 2)
    windows = history.unfold(2, taps, 1)[:, :, 1:]
    return (windows * weight[:, None]).sum(3).transpose(1, 2), history[..., -taps:]


def linear_cross_entropy(
    x: Tensor, weight: Tensor, target: Tensor, bias: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    return functional.cross_entropy(functional.linear(x, weight, bias), target, reduction=reduction)


def normalized_linear_attention(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens: Tensor | None = None
) -> Tensor:
    if cu_seqlens is not None:
        parts = [(q[:, each], k[:, each], v[:, each]) for each in segments(cu_seqlens)]
        return torch.cat([normalized_linear_attention(*part) for part in parts], 1)
    scores = torch.einsum("bthd,bshd->bhts", q, k).tril() * q.shape[-1] ** -0.5
    return torch.einsum("bhts,bshd->bthd", scores / (scores.sum(3, keepdim=True) + 1e-10), v)


def delta_rule(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, log_decay: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the result and the final state. A step's `log_decay` broadcasts against the state."""
    state = q.new_zeros(len(q), *k.shape[2:], v.shape[3])
    rows = []
    for t in range(q.shape[1]):
        key = k[:, t, :, :, None]
        state = state * log_decay[:, t].exp()
        error = (v[:, t] - (key * state).sum(2)) * beta[:, t, :, None]
        state = state + key * error[:, :, None]
        rows.append((q[:, t, :, :, None] * state).sum(2))
    return torch.stack(rows, 1) * q.shape[3] ** -0.5, state


def rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    """Rotate (batch, head, time, width) by tables of (batch, time, width)."""

    def rotated(x: Tensor) -> Tensor:
        low, high = x.chunk(2, -1)
        return x * cos[:, None] + torch.cat([-high, low], -1) * sin[:, None]

    return rotated(q), rotated(k)
