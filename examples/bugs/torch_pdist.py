"""The gradient of pdist puts the width in grid.y, which cannot pass 65,535."""

import torch

n = 2**25 + 2**18
x = torch.rand(5, n, device="cuda", requires_grad=True)
torch.pdist(x).sum().backward()
assert x.grad.isfinite().all()
