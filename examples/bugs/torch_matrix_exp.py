"""The gradient of matrix_exp faults once a temporary passes 2^31 elements."""

import torch

torch.manual_seed(0)
block = 18 * torch.rand(5, 5, 5, dtype=torch.bfloat16, device="cuda") - 9
x = block.tile(165, 165, 165).requires_grad_()
y = torch.matrix_exp(x)
torch.autograd.grad(y, x, y.detach())
torch.cuda.synchronize()
