"""cross_entropy copies strided logits, and then gives that copy as their gradient."""

import torch
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction

logits = torch.ones(512, 6, device="cuda").T.requires_grad_()
labels = torch.zeros(6, dtype=torch.int64, device="cuda")
LigerCrossEntropyFunction.apply(logits, labels, None)[0].backward()
assert logits.grad.sum().abs() < 1e-3  # Each row's gradient sums to 0.
