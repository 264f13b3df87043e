"""max_unpool1d counts a gradient twice where overlapping windows chose one element."""

import torch

x = torch.ones(1, 1, 2, dtype=torch.float64, device="cuda", requires_grad=True)
y = torch.nn.functional.max_unpool1d(x, torch.tensor([[[1, 1]]], device="cuda"), 2, 1)
y.sum().backward()
assert x.grad.sum() == y.sum()  # The op is linear, and x is all ones.
