"""Flash attention's own operator divides by the number of heads, which kills the process at 0."""

import faulthandler

import torch

faulthandler.enable()
x = torch.ones(4, 11, 0, 8, dtype=torch.bfloat16, device="cuda")
torch.ops.aten._flash_attention_forward(x, x, x, None, None, 11, 11, 0.0, False, False)
