"""max_unpool1d goes wrong once its input has over 2^31 elements."""

import torch

n = 357_913_935
x = torch.ones(n, 2, 4, dtype=torch.bfloat16, device="cuda")
indices = torch.tensor([0, 2, 3, 5], device="cuda").repeat(n, 2, 1)
y = torch.nn.functional.max_unpool1d(x, indices, 3, 2, 1, output_size=(6,))
assert torch.equal(y[-1], y[0])
