"""The library's own tests, which know nothing of the plugin."""

import pytest
import tinykernels
import torch
from tinykernels.ops import naive_double, scale_dense


@pytest.mark.parametrize("shape", [(4096, 512), (3, 100), (1, 100), (64, 100), (65, 100)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_double(shape, dtype):
    x = torch.randn(shape, dtype=dtype, device="cuda")
    assert torch.equal(naive_double(x), tinykernels.double(x))


def test_refusal():
    with pytest.raises(ValueError, match="matrix"):
        tinykernels.double(torch.zeros(3, 4, 5, device="cuda"))


def test_take_rows():
    table = torch.randn(7, 100).cuda()
    rows = torch.tensor([6, 0, 3], dtype=torch.int32, device="cuda")
    torch.testing.assert_close(tinykernels.take_rows(table, rows=rows), table[rows])


def test_module_after_a_backward_pass():
    x = torch.randn(100, 3, device="cuda").t().requires_grad_()
    tinykernels.ScaleFunction.apply(x, 0.5).sum().backward()
    assert x.grad.shape == x.shape
    module = tinykernels.Scale(100).to("cuda", torch.bfloat16).eval()
    module.factor = 4.0
    with torch.autocast("cuda", dtype=torch.bfloat16):
        module(x.bfloat16())


def test_operator_and_inner_function():
    x = torch.ones(5, 100, device="cuda")
    scale_dense(torch.ops.tinykernels.triple(x), 0.25)
