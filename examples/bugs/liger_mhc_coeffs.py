"""mhc_coeffs computes a token's offset in its history of Sinkhorn steps in 32 bits."""

import torch
from liger_kernel.transformers.functional import liger_mhc_coeffs

streams, width, steps = 4, 16, 20
tokens = 2**31 // (steps * streams**2) + 2**16
x = torch.ones(1, tokens, streams, width, dtype=torch.bfloat16, device="cuda")
phi = torch.ones(streams * width, streams * (streams + 2), dtype=torch.bfloat16, device="cuda")
bias = torch.zeros(phi.shape[1], device="cuda", requires_grad=True)
scale = torch.tensor(0.01, device="cuda")
mix = liger_mhc_coeffs(x, phi, bias, scale, scale, scale, tmax=steps)[2]
assert torch.equal(mix[0, -1], mix[0, 0])
