"""Replicate padding launches an empty grid, if negative padding leaves an axis no elements."""

import torch

x = torch.ones(5, 6, 1, 4, device="cuda")
torch.nn.functional.pad(x, (5, -4, -4, 3), "replicate")
