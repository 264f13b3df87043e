"""avg_pool2d with padding has another gradient in channels_last."""

import torch


def gradient(x):
    y = torch.nn.functional.avg_pool2d(x.requires_grad_(), 3, 1, 1, True, False, 2)
    return torch.autograd.grad(y, x, torch.arange(y.numel(), device="cuda").view(y.shape) % 7.0)[0]


x = torch.ones(2, 3, 9, 9, device="cuda")
assert torch.allclose(gradient(x.to(memory_format=torch.channels_last)), gradient(x))
