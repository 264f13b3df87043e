"""The gradient of adaptive_max_pool3d faults between 2^31 and 2^32 elements."""

import torch

n = 14_913_075
x = torch.ones(n, 3, 4, 4, 6, dtype=torch.bfloat16, device="cuda", requires_grad=True)
y = torch.nn.functional.adaptive_max_pool3d(x, (2, 3, None))
gradient = torch.autograd.grad(y, x, y.detach())[0]
assert torch.equal(gradient[-1], gradient[0])
