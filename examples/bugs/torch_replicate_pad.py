"""Replicate padding reads outside its input, if a negative pad is longer than the axis."""

import torch

x = torch.ones(5, 6, 1, 4, device="cuda")
buffer = torch.full((3, *x.shape), torch.nan, device="cuda")
buffer[1] = x
assert (torch.nn.functional.pad(buffer[1], (0, 0, -4, 4), "replicate") == 1).all()
