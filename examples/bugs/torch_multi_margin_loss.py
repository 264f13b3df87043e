"""The gradient of multi_margin_loss faults past 2^31 elements."""

import torch

n = 2**31 // 10 + 421
x = torch.ones(n, 10, dtype=torch.bfloat16, device="cuda", requires_grad=True)
labels = torch.zeros(n, dtype=torch.int64, device="cuda")
torch.nn.functional.multi_margin_loss(x, labels).backward()
assert torch.equal(x.grad[-1], x.grad[0])
