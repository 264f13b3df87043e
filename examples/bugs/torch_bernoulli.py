"""bernoulli leaves values unwritten past 2^31 elements."""

import torch

n = 2**31 // 12 + 344
assert torch.bernoulli(torch.ones(n, 3, 4, dtype=torch.bfloat16, device="cuda")).min() == 1
