"""soft_margin_loss overflows float16 on the way to a small result."""

import torch

x = torch.full((4,), 12, dtype=torch.float16, device="cuda")
assert torch.nn.functional.soft_margin_loss(x, -torch.ones_like(x)) < 13
