"""matrix_exp faults once a temporary passes 2^31 elements."""

import torch

n = 825
x = torch.rand(n, n, n, dtype=torch.bfloat16, device="cuda") / n
y = torch.matrix_exp(x)
assert torch.allclose(y[-1], torch.matrix_exp(x[-2:])[-1], atol=0.05)
