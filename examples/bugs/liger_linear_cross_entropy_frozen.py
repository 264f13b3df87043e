"""The fused linear cross entropy gives its weight no gradient if its input is frozen."""

import torch
from liger_kernel.transformers.functional import liger_fused_linear_cross_entropy

x = torch.randn(6, 64, device="cuda")
weight = torch.randn(512, 64, device="cuda", requires_grad=True)
liger_fused_linear_cross_entropy(x, weight, torch.arange(6, device="cuda")).backward()
assert weight.grad is not None
