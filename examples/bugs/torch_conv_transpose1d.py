"""The gradient of conv_transpose1d all but hangs once its weight has nearly 2^31 elements."""

import faulthandler

import torch


def run(channels):
    x = torch.ones(1, channels, 5, dtype=torch.bfloat16, device="cuda", requires_grad=True)
    weight = x.new_ones(channels, 8, 3).requires_grad_()
    y = torch.nn.functional.conv_transpose1d(x, weight)
    y.backward(torch.ones_like(y))
    torch.cuda.synchronize()


run(80_000_000)
torch.cuda.empty_cache()
print("with a tenth fewer it ends")
faulthandler.dump_traceback_later(10, exit=True)
run(2**31 // 24 - 1)
