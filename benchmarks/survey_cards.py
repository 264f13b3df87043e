"""Compile the kernels of liger-kernel's and fla-core's ops for several cards, with no GPU.

pytest benchmarks/survey_cards.py --gpu-dry-run --gpu-emulate=sm_80,sm_89,sm_120,gfx942,gfx1151
"""

from typing import Any

import pytest

pytest.importorskip("torch")

from .triton_ops import NAME2OP

# An op's long and wide forms have the same kernels.
NAMES = [name for name in NAME2OP if not name.endswith(".time")]


@pytest.mark.parametrize("name", NAMES)
def test_op(gpu_check: Any, name: str) -> None:
    op = NAME2OP[name]
    pytest.importorskip(op.path.partition(".")[0])
    gpu_check.limits(op.load(), *op.arguments(1), only="resources")
