"""Ops whose Triton kernels suit some cards and not others."""

import torch
import triton
import triton.language as tl


@triton.jit
def product(a, b, c, K, BM: tl.constexpr, BK: tl.constexpr):
    """c = a @ b.T, where a and b have BM rows."""
    rows, columns = tl.arange(0, BM), tl.arange(0, BK)
    total = tl.zeros((BM, BM), tl.float32)
    for start in range(0, K, BK):
        x = tl.load(a + rows[:, None] * K + start + columns[None])
        y = tl.load(b + rows[None] * K + start + columns[:, None])
        total = tl.dot(x, y, total)
    tl.store(c + rows[:, None] * BM + rows[None], total)


def tuned(*stages):
    configs = [triton.Config({"BK": 128}, num_stages=each) for each in stages]
    return triton.autotune(configs, key=["K"])(product)


def multiply(a, b, kernel=product, **settings):
    c = a.new_empty(len(a), len(b), dtype=torch.float32)
    kernel[(1,)](a, b, c, a.shape[1], BM=len(a), **settings)
    return c


def matrices(device):
    """With BK=128, each stage of `product` takes 32 KiB of shared memory."""
    return [torch.randn(64, 1024, device=device).half() for _ in "ab"]


@triton.jit
def copy(x, y, ASSEMBLY: tl.constexpr = None):
    value = tl.load(x + tl.program_id(0))
    if ASSEMBLY is not None:
        value = tl.inline_asm_elementwise(ASSEMBLY, "=r,r", [value], tl.int32, False, 1)
    tl.store(y + tl.program_id(0), value)


def copied(x, **settings):
    y = torch.empty_like(x)
    copy[(len(x),)](x, y, **settings)
    return y


NEEDS_HOPPER = "mov.u32 $0, %cluster_ctarank;"
