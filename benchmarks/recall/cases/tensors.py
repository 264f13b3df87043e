"""Tensors for the examples. They are on the CPU if there is no GPU, as in a dry run."""

import torch
from torch import Tensor
from torch.nn import functional

DEVICE = "cuda" if torch.version.cuda else "cpu"

torch.manual_seed(0)  # A process builds one case, so its example is the same on both wheels.


def placed(values: Tensor, dtype: torch.dtype = torch.float32, grad: bool = True) -> Tensor:
    return values.to(DEVICE, dtype).requires_grad_(grad)


def singles(*shape: int, scale: float = 1, grad: bool = True) -> Tensor:
    return placed(torch.randn(shape) * scale, grad=grad)


def halves(*shape: int, scale: float = 1, grad: bool = True) -> Tensor:
    return placed(torch.randn(shape) * scale, torch.bfloat16, grad)


def unit_rows(*shape: int, dtype: torch.dtype = torch.bfloat16, grad: bool = True) -> Tensor:
    return placed(functional.normalize(torch.randn(shape), dim=-1), dtype, grad)


def rates(*shape: int, dtype: torch.dtype = torch.bfloat16, grad: bool = True) -> Tensor:
    """Return values between 0 and 1."""
    return placed(torch.randn(shape).sigmoid(), dtype, grad)


def log_decays(*shape: int) -> Tensor:
    """Return the logarithms of factors a little under 1."""
    return placed(functional.logsigmoid(torch.randn(shape)) / 16, grad=False)


def labels(count: int, classes: int) -> Tensor:
    return torch.randint(classes, (count,)).to(DEVICE)


def offsets(*lengths: int, dtype: torch.dtype = torch.int64) -> Tensor:
    """Return where segments of these lengths start, and where the last one ends."""
    return torch.tensor([0, *lengths]).cumsum(0).to(DEVICE, dtype)


def rotary_tables(*shape: int, dtype: torch.dtype) -> list[Tensor]:
    """Return cosines and sines, whose two halves along the last axis are equal."""
    angles = torch.randn(*shape[:-1], shape[-1] // 2).tile(2)
    return [placed(table, dtype, grad=False) for table in (angles.cos(), angles.sin())]
