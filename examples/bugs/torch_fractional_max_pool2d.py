"""fractional_max_pool2d puts the batch in grid.z, which cannot pass 65,535."""

import torch

n = 2**16
x = torch.ones(n, 3, 9, 9, dtype=torch.bfloat16, device="cuda")
assert torch.nn.functional.fractional_max_pool2d(x, 3, output_size=2).min() == 1
