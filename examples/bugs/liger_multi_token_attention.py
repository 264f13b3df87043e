"""multi_token_attention puts batch times heads in grid.z, which cannot pass 65,535."""

import torch
from liger_kernel.transformers.functional import liger_multi_token_attention

n = 2**14
scores, weight = (
    torch.ones(n, 4, 48, 48, dtype=torch.bfloat16, device="cuda"),
    torch.ones(4, 4, 1, 1, dtype=torch.bfloat16, device="cuda"),
)
y = liger_multi_token_attention(scores, weight)
assert torch.equal(y[-1], y[0])
