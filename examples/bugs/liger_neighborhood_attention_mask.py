"""Neighborhood attention computes the offset of its mask's row in 32 bits."""

import torch
from liger_kernel.transformers.functional import liger_fused_neighborhood_attention

x = torch.ones(1, 1, 47_104, 32, dtype=torch.bfloat16, device="cuda")
y = liger_fused_neighborhood_attention(x, x, x)
assert torch.equal(y[0, 0, -100], y[0, 0, 100])
