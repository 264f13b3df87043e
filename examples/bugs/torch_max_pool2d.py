"""max_pool2d all but hangs once its output has just over 2^32 elements."""

import faulthandler

import torch

x = torch.ones(2**19 + 3, 8, 64, 64, dtype=torch.float16, device="cuda")
torch.nn.functional.max_pool2d(x[:-4], 2)[-1].cpu()
torch.cuda.empty_cache()
print("just below 2^32 it ends")
faulthandler.dump_traceback_later(10, exit=True)
torch.nn.functional.max_pool2d(x, 2)[-1].cpu()
