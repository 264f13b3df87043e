"""group_norm takes channels that its groups do not divide, and gives the last ones no gradient."""

import torch
from liger_kernel.transformers.functional import liger_group_norm

x = torch.randn(3, 9, 1024, device="cuda", requires_grad=True)
weight, bias = torch.ones(2, 9, device="cuda")
y = liger_group_norm(x, weight, bias, 9, 8, 1e-6)
poison = [torch.full_like(x, torch.nan) for _ in range(8)]
gradient = torch.ones_like(y)
del poison  # The next arrays start as NaN.
assert torch.autograd.grad(y, x, gradient)[0].isfinite().all()
