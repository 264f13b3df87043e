"""Neighborhood attention computes a sequence's offset in 32 bits."""

import torch
from liger_kernel.transformers.functional import liger_fused_neighborhood_attention

x = torch.randn(1, 4, 16, 32, dtype=torch.bfloat16, device="cuda").repeat(2**20 + 2**10, 1, 1, 1)
y = liger_fused_neighborhood_attention(x, x, x)
assert torch.equal(y[-1], y[0])
