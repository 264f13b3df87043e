"""max_pool3d leaves the end of its result unwritten past 2^32 elements."""

import torch

n = 71_582_859
x = torch.ones(1, 2, n, 6, 5, dtype=torch.bfloat16, device="cuda")
y = torch.nn.functional.max_pool3d(x, 3, 2, ceil_mode=True)
assert y.min() == y.max() == 1
