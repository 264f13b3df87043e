"""token_shift puts the batch in grid.z, which cannot pass 65,535."""

import torch
from fla.modules.token_shift import token_shift

n = 2**16
assert token_shift(torch.ones(n, 10, 512, dtype=torch.bfloat16, device="cuda")).min() == -1
