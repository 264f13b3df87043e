"""The gradient of avg_pool1d launches an empty grid just below 2^32 elements."""

import torch

n = 2**32 // 27 - 4
x = torch.ones(n, 3, 9, dtype=torch.bfloat16, device="cuda", requires_grad=True)
y = torch.nn.functional.avg_pool1d(x, 3)
assert torch.autograd.grad(y, x, y.detach())[0][-1].min() > 0
