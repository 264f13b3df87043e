"""Efficient attention misreads the mask of a last tile of one query, if heads share their keys."""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

q, mask = (torch.randn(2, 4, 129, n, device="cuda") for n in (64, 129))
k = torch.randn(2, 1, 129, 64, device="cuda").expand_as(q)
attend = torch.nn.functional.scaled_dot_product_attention
with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
    shared, dense = attend(q, k, k, mask), attend(q, k.contiguous(), k.contiguous(), mask)
assert torch.allclose(shared, dense, atol=0.02)
