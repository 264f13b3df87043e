"""The gradient of max_pool1d asks for too many blocks just below 2^32 elements."""

import torch

n = 2**31 - 5
x = torch.ones(1, 2, n, dtype=torch.bfloat16, device="cuda", requires_grad=True)
y, _ = torch.nn.functional.max_pool1d(x, 3, 2, ceil_mode=True, return_indices=True)
assert torch.autograd.grad(y, x, y.detach())[0][..., -9:].max() > 0
