"""token_shift leaves its new cache unwritten if there are no tokens."""

import torch
from fla.modules.token_shift import token_shift

cache = torch.ones(4, 512, device="cuda")
_, after = token_shift(torch.ones(4, 0, 512, device="cuda"), cache=cache, output_cache=True)
assert torch.equal(after, cache)
