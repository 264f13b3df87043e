"""prepare_block_csr reads its indices as if they were contiguous."""

import torch
from fla.ops.utils import prepare_block_csr

torch.manual_seed(0)
indices = torch.randint(7, (4, 100, 2, 4), device="cuda")[::2]
options = 4, None, None, 7, 16
offsets = prepare_block_csr(indices, *options)[1]
assert torch.equal(offsets, prepare_block_csr(indices.contiguous(), *options)[1])
