"""The gradient of softmax over an outer axis is not written from element 2^32 on."""

import torch

n = 2**32 // 24 + 175
halves = torch.full((2, 3, 4, n), 0.5, device="cuda")
gradient = torch.ops.aten._softmax_backward_data(halves, halves, 2, halves.dtype)
assert gradient[-1, -1, -1, -1] == 0.5 * (0.5 - 1)
