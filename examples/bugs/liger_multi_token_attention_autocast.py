"""multi_token_attention's backward pass convolves a bfloat16 gradient with a float32 weight."""

import torch
from liger_kernel.transformers.functional import liger_multi_token_attention

scores = torch.randn(2, 4, 8, 8, device="cuda", requires_grad=True)
weight = torch.randn(4, 4, 3, 3, device="cuda", requires_grad=True)
with torch.autocast("cuda", torch.bfloat16):
    y = liger_multi_token_attention(scores, weight, padding=1)
y.sum().backward()
