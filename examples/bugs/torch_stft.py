"""The gradient of stft is wrong when a stride takes its input past 2^32 elements."""

import torch


def gradient(x):
    y = torch.stft(x.requires_grad_(), 16, 4, center=False, return_complex=True)
    return torch.autograd.grad(y, x, y.detach())[0]


n = 477_219_940
x = torch.rand(9 * n + 100, device="cuda").as_strided((10, 100), (n, 1))
assert torch.allclose(gradient(x.contiguous()), gradient(x), atol=0.01)
