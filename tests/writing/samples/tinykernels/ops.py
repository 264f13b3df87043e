import torch
import triton
import triton.language as tl


@triton.jit
def scale_kernel(x, y, count, factor, BLOCK: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + offsets, factor * tl.load(x + offsets, offsets < count), offsets < count)


@triton.jit
def take_kernel(table, rows, y, width, BLOCK: tl.constexpr):
    columns, place = tl.arange(0, BLOCK), tl.program_id(0).to(tl.int64)
    start = tl.load(rows + place) * width
    values = tl.load(table + start + columns, columns < width)
    tl.store(y + place * width + columns, values, columns < width)


def scale_dense(x, factor):
    y = torch.empty_like(x)
    scale_kernel[(triton.cdiv(x.numel(), 1024),)](x, y, x.numel(), factor, 1024)
    return y


def double(x):
    if x.ndim != 2:
        raise ValueError("x must be a matrix")
    assert x.is_cuda
    return scale_dense(x.contiguous(), 2.0)


def naive_double(x):
    return x + x


def take_rows(table, *, rows):
    y = table.new_empty(len(rows), table.shape[1])
    take_kernel[(len(rows),)](table.contiguous(), rows.contiguous(), y, table.shape[1], 128)
    return y


class ScaleFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return scale_dense(x.contiguous(), factor)

    @staticmethod
    def backward(ctx, gradient):
        return scale_dense(gradient.contiguous(), ctx.factor), None


class Scale(torch.nn.Module):
    def __init__(self, width, factor=1.0):
        super().__init__()
        self.bias, self.factor = torch.nn.Parameter(torch.zeros(width)), factor

    def forward(self, x):
        return ScaleFunction.apply(x, self.factor) + self.bias


@torch.library.custom_op("tinykernels::triple", mutates_args=())
def triple(x: torch.Tensor) -> torch.Tensor:
    return scale_dense(x.contiguous(), 3.0)
