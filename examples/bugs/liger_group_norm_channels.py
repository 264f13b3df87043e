"""group_norm takes channels that its groups do not divide, and gives the last ones no gradient."""

import torch
from liger_kernel.transformers.functional import liger_group_norm

torch.use_deterministic_algorithms(True)  # New arrays then start as NaN.
x = torch.randn(3, 9, 1024, device="cuda", requires_grad=True)
weight, bias = torch.ones(2, 9, device="cuda")
liger_group_norm(x, weight, bias, 9, 8, 1e-6).square().sum().backward()
assert x.grad.isfinite().all()
