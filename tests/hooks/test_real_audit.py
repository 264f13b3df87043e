"""--gpu-audit over the real CUPTI, with the libraries that users have."""

from importlib.util import find_spec

import pytest

pytestmark = [
    pytest.mark.needs_real_gpu,
    pytest.mark.only_hardware("nvidia"),
    pytest.mark.vram("12 GiB"),
    pytest.mark.skipif(not all(map(find_spec, ["torch", "triton"])), reason="needs torch, Triton"),
]

SOURCE = """
import cupy, pytest, torch, triton

pytestmark = pytest.mark.needs_real_gpu
E = 2**32 + 512

def rows(dtype=torch.float64): return torch.ones(2**26, 4, dtype=dtype, device="cuda")

@triton.jit
def nothing(x): pass

class Backward(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, g: nothing[(2**25,)](g) and g)

def test_layer_norm():
    torch.layer_norm(rows(), (4,))

def test_elementwise():
    cupy.negative(cupy.empty(E, "int8"))

def test_triton():
    nothing[(2**25,)](torch.ones(1, device="cuda"))

def test_backward():
    Backward.apply(torch.ones(1, device="cuda", requires_grad=True)).backward()

def test_capture():
    x = rows()
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        torch.layer_norm(x, (4,))

def test_float32():
    torch.layer_norm(rows(torch.float32), (4,))

def test_softmax():
    rows().softmax(1), rows(torch.float32).softmax(1)

def test_profiler():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]):
        torch.ones(8, device="cuda").sum().item()

def test_after_the_profiler():
    torch.layer_norm(rows(), (4,))
"""


def test_every_library_is_seen(pytester):
    pytester.makepyfile(test_it=SOURCE)
    result = pytester.runpytest_subprocess("-p", "gpulimits", "--gpu-audit=rocm", "-rp")
    for kernel, line in [
        ("at::native::*Moments*", "torch.layer_norm(rows(), (4,))"),
        ("cupy_negative*", "cupy.negative(*"),
        ("nothing", "nothing*torch.ones*"),
        ("nothing", "backward = *"),
        ("at::native::*Moments*", "torch.layer_norm(x, (4,))"),
    ]:
        lines = [
            f"LaunchLimitError: *{kernel} was launched with *",
            f"  at *test_it.py:*: {line}",
        ]
        result.stdout.fnmatch_lines(lines)
    result.stdout.fnmatch_lines(["*torch.profiler*", "PASSED test_it.py::test_softmax"])
    result.stdout.fnmatch_lines(["*a wave of 64*", "PASSED test_it.py::test_float32"])
    output = result.stdout.str()
    passed = "PASSED test_it.py::test_after_the_profiler" in output
    assert passed == ("did not watch all of test_it.py::test_after_the_profiler" in output)
