"""group_norm launches an empty grid for an input with no channels."""

import torch

x = torch.ones(5, 0, 5, dtype=torch.bfloat16, device="cuda", requires_grad=True)
weight = torch.ones(0, dtype=torch.bfloat16, device="cuda", requires_grad=True)
torch.nn.functional.group_norm(x, 1, weight, weight).sum().backward()
assert x.grad.shape == x.shape
