"""RoPE rotates a contiguous transpose in place. That is a copy for some calls, and q for others."""

import torch
from liger_kernel.transformers.rope import liger_rotary_pos_emb

# (batch, heads, time, width), as attention layers make it.
q, k = (torch.ones(2, 10, 4, 64, device="cuda").transpose(1, 2) for _ in "qk")
half = torch.full((1, 10, 64), 0.5, device="cuda")
liger_rotary_pos_emb(q, k, half, half)
assert (q == 1).all()
