"""The gradient of trace runs on past the diagonal of a matrix with more rows than columns."""

import torch

x = torch.ones(5, 2, device="cuda", requires_grad=True)
x.trace().backward()
assert x.grad.sum() == 2
