"""rotary_embedding puts the batch in grid.y, which cannot pass 65,535."""

import torch
from fla.modules.rotary import rotary_embedding

x, half = torch.ones(2**16, 2, 4, 32, device="cuda"), torch.full((2, 16), 0.5, device="cuda")
y = rotary_embedding(x, half, half)
assert torch.equal(y[-1], y[0])
