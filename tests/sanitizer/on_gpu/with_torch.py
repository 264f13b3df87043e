"""A user's tests of a torch extension and of torch's own ops, which test_real_gpu.py runs."""

import torch
from torch.utils.cpp_extension import load_inline

# It includes none of torch's headers, which take nvcc a minute.
SOURCE = """
__global__ void copy_rows(const char* x, char* y, int width) {
  int i = blockIdx.x * width + threadIdx.x;  // Negative past 2^31, and so outside the arrays.
  y[i] = x[i];
}
void launch(long long x, long long y, long long rows) {
  copy_rows<<<rows, 1024>>>((const char*)x, (char*)y, 1024);
}"""
BINDING = """
#include <pybind11/pybind11.h>
void launch(long long x, long long y, long long rows);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("launch", launch); }
"""


def test_overflow(gpu_check):
    flags = ["-lineinfo"]
    module = load_inline("rows", BINDING, SOURCE, extra_cuda_cflags=flags, no_implicit_headers=True)

    def copy(x):
        y = torch.empty_like(x)
        module.launch(x.data_ptr(), y.data_ptr(), len(x))
        return y

    x = torch.randint(100, (6, 1024), dtype=torch.int8, device="cuda")
    gpu_check.limits(copy, x, only="axes", axes=["rows _"])


def test_vendors(gpu_check):
    def op(x, weight):
        sums = x.new_zeros(4, 256).index_add(0, x.new_zeros(len(x), dtype=torch.long), x)
        return (x @ weight).softmax(1), x.sort(1).values, sums

    x, weight = (torch.randn(n, 256, device="cuda", requires_grad=True) for n in (6, 256))
    result = gpu_check.limits(op, x, weight, only="races", axes=["rows _", "_ _"])
    assert [trial.verdict for trial in result.trials] == ["passed"] * 2


def test_attention(gpu_check):
    arrays = torch.randn(3, 3, 2, 48, 32, device="cuda", dtype=torch.half)
    q, k, v = (each.clone().requires_grad_() for each in arrays)
    for _ in range(2):
        gpu_check.limits(torch.nn.functional.scaled_dot_product_attention, q, k, v, only="races")
