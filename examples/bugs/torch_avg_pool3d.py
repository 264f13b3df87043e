"""avg_pool3d puts the height in grid.y, which cannot pass 65,535."""

import torch

n = 2**20 + 2**11
x = torch.ones(2, 3, 3, n, 4, dtype=torch.bfloat16, device="cuda")
assert torch.nn.functional.avg_pool3d(x, 2).min() == 1
