"""mhc_pre puts the width in grid.y, which cannot pass 65,535."""

import torch
from liger_kernel.transformers.functional import liger_mhc_pre

n = 2**23 + 2**19
x = torch.ones(3, 5, 4, n, dtype=torch.bfloat16, device="cuda")
assert liger_mhc_pre(x, torch.ones(3, 5, 4, device="cuda")).min() == 4
