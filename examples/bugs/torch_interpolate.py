"""Linear interpolation reads out of bounds along a very long axis."""

import torch

n = 357_913_940
x = torch.ones(2, 3, n, dtype=torch.bfloat16, device="cuda")
assert torch.nn.functional.interpolate(x, 3, mode="linear", align_corners=True).min() == 1
