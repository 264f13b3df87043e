"""Tests that need a real GPU under --gpu-as="RTX 4090". Those named `test_bad_` must fail."""

import cupy
import pytest
import torch

from kernels import copied, matrices, multiply

SOURCE = 'extern "C" __global__ void fill(int* x) { extern __shared__ int s[]; *x = s[0] = 7; }'


def test_values():
    a, b = matrices("cuda")
    found = multiply(a, b, BK=128, num_stages=4)
    torch.testing.assert_close(found, a.float() @ b.float().T, rtol=1e-2, atol=0.1)


def test_libraries_that_choose_for_the_real_gpu():
    x = torch.ones(4096, 4096, dtype=torch.bfloat16, device="cuda", requires_grad=True)
    (x @ x).sum().backward()
    q = x.view(8, 16, 1024, 128)
    torch.nn.functional.scaled_dot_product_attention(q, q, q).sum().backward()
    assert torch.cuda.mem_get_info()[1] == 24 * 2**30


def test_cupy():
    device, runtime = cupy.cuda.Device(), cupy.cuda.runtime
    assert (device.compute_capability, device.attributes["MultiProcessorCount"]) == ("89", 128)
    assert runtime.getDeviceProperties(0)["sharedMemPerBlockOptin"] == 101_376
    assert runtime.deviceGetAttribute(runtime.cudaDevAttrMultiProcessorCount, 0) == 128
    assert runtime.deviceGetAttribute(75, 0) == 8  # The capability's major number.
    with device:
        x = cupy.arange(4) * 2
    assert isinstance(x.device, cupy.cuda.Device)
    assert x.tolist() == [0, 2, 4, 6]


def launch_with(shared_bytes):
    kernel, x = cupy.RawKernel(SOURCE, "fill"), cupy.zeros(1, cupy.int32)
    kernel.max_dynamic_shared_size_bytes = shared_bytes
    kernel((1,), (1,), (x,), shared_mem=shared_bytes)
    assert x.item() == 7


def test_all_of_the_shared_memory():
    launch_with(101_376)


def test_bad_shared_memory():
    launch_with(101_380)


@pytest.mark.only_hardware("RTX 4090")
def test_a_check(gpu_check):
    result = gpu_check.limits(copied, torch.randn(4, device="cuda"), only="resources")
    assert [trial.verdict for trial in result.trials] == ["passed"]


def test_a_note(gpu_check):
    kernel = cupy.RawKernel('extern "C" __global__ void idle() {}', "idle")

    def op(x):
        kernel((2**22,), (1024,), ())
        return x + 1

    gpu_check.limits(op, torch.randn(4, device="cuda"), only="alignment")
