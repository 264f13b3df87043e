"""The gradient of batch_norm faults when a stride takes its input past 2^31 elements."""

import torch

n = 2**29 + 281
x = (
    torch.rand(4 * n + 25, dtype=torch.bfloat16, device="cuda")
    .as_strided((5, 5, 5), (n, 5, 1))
    .requires_grad_()
)
weight = torch.ones(5, dtype=torch.bfloat16, device="cuda")
y = torch.nn.functional.batch_norm(x, None, None, weight, weight, training=True)
assert torch.autograd.grad(y, x, y.detach())[0].isfinite().all()
