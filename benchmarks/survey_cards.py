"""Compile the kernels of liger-kernel's and fla-core's ops for several cards, with no GPU.

pytest benchmarks/survey_cards.py --gpu-dry-run --gpu-emulate=sm_80,sm_89,sm_120,gfx942,gfx1151
"""

from typing import Any

import pytest
import torch

from .triton_ops import NAME2OP

# An op's long and wide forms have the same kernels.
NAMES = [name for name in NAME2OP if not name.endswith(".time")]


def shortened(argument: Any) -> Any:
    """Return a tensor with 256 tokens in place of 1,024 to 8,192. Its width stays as it is."""
    if not isinstance(argument, torch.Tensor):
        return argument
    shape = list(argument.shape)
    for axis in range(argument.ndim - 1 if argument.is_floating_point() else argument.ndim):
        if 1024 <= shape[axis] <= 8192:
            shape[axis] = 256
    return argument.new_zeros(shape).requires_grad_(argument.requires_grad)


@pytest.mark.parametrize("name", NAMES)
def test_op(gpu_check: Any, name: str) -> None:
    op = NAME2OP[name]
    pytest.importorskip(op.path.partition(".")[0])
    gpu_check.limits(op.load(), *map(shortened, op.arguments(1)), only="resources")
