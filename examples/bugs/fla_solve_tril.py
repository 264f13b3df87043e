"""solve_tril puts batch times heads in grid.y, which cannot pass 65,535."""

import torch
from fla.ops.utils import solve_tril

y = solve_tril(torch.zeros(2**11, 16, 32, 16, device="cuda"))
assert torch.equal(y[-1], y[0])
