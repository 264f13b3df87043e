"""The gradient of adaptive_avg_pool3d faults when one plane has over 2^31 cells."""

import torch

n = 2**23 + 2**11
x = torch.ones(1, 1, 1, n, 256, dtype=torch.bfloat16, device="cuda", requires_grad=True)
y = torch.nn.functional.adaptive_avg_pool3d(x, (1, 128, 128))
assert torch.autograd.grad(y, x, y.detach())[0].min() > 0
