"""Given cu_seqlens, rotary_embedding takes a batch of over 1, and returns zeros for the rest."""

import torch
from fla.modules.rotary import rotary_embedding

x, cos = torch.ones(2, 64, 2, 32, device="cuda"), torch.ones(64, 16, device="cuda")
y = rotary_embedding(x, cos, 0 * cos, cu_seqlens=torch.tensor([0, 64], device="cuda"))
assert (y == 1).all()
