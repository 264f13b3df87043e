"""The gradient of conv_transpose3d is wrong past 2^31 elements of the op's result."""

import torch

n = 5_478_285
x = torch.ones(1, 4, n, 5, 5, dtype=torch.bfloat16, device="cuda", requires_grad=True)
y = torch.nn.functional.conv_transpose3d(
    x, torch.ones(4, 8, 3, 3, 3, dtype=torch.bfloat16, device="cuda")
)
gradient = torch.autograd.grad(y, x, torch.ones_like(y))[0]
assert gradient.min() == gradient.max() == 8 * 27
