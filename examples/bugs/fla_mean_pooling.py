"""mean_pooling puts batch times heads in grid.y, which cannot pass 65,535."""

import torch
from fla.ops.utils import mean_pooling

n = 2**15
assert mean_pooling(torch.ones(n, 80, 2, 32, dtype=torch.bfloat16, device="cuda"), 16).min() == 1
