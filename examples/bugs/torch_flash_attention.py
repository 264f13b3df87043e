"""Flash attention puts the batch in a dimension of the grid that cannot pass 65,535."""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

n = 2**16
x = torch.ones(n, 4, 11, 8, dtype=torch.bfloat16, device="cuda")
with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
    assert torch.allclose(torch.nn.functional.scaled_dot_product_attention(x, x, x), x)
