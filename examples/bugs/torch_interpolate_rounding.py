"""Linear interpolation rounds a position to float32, and past 2^24 takes the wrong element."""

import torch

x = torch.zeros(1, 1, 2**24 + 2, device="cuda")
x[..., -1] = 1
assert torch.nn.functional.interpolate(x, 3, mode="linear", align_corners=True)[..., -1] == 1
