"""Saved reproducers that need Triton or a GPU. The environment chooses the bug or its fix."""

import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.triton,
    pytest.mark.slow,
    pytest.mark.skipif(not (find_spec("torch") and find_spec("triton")), reason="needs Triton"),
]

KERNELS = """
import os, torch, triton, triton.language as tl

def is_fixed():
    return "FIXED" in os.environ

@triton.jit
def add_kernel(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)

def tuned(**options):
    configs = [triton.Config({"BLOCK": each}) for each in (64, 32)]
    bench = lambda launch, **_: (launch(), [0] * 3)[1]
    return triton.autotune(configs, ["n"], do_bench=bench, **options)(add_kernel)

restoring, forgetting = tuned(restore_value=["y"]), tuned()

def fixed_grid(x):
    y = torch.zeros_like(x)
    restoring[lambda meta: (128 // (meta["BLOCK"] if is_fixed() else 64),)](x, y, 128)
    return y

def update(x):
    y = torch.zeros_like(x)
    (restoring if is_fixed() else forgetting)[lambda meta: (128 // meta["BLOCK"],)](x, y, 128)
    return y

@triton.jit
def copy_kernel(x, y, readable, n):
    i = tl.arange(0, 256)
    tl.store(y + i, tl.load(x + i, i < readable), i < n)

def copy(x, readable):
    y = torch.empty_like(x)
    copy_kernel[(1,)](x, y, 128 if is_fixed() else readable, 128)
    return y

def reads_past_x(x):
    return copy(x, 256)

def reads_past_a_temporary(x):
    return copy(x + torch.zeros_like(x), 132)

def on_default_stream(x):
    y = torch.empty_like(x)
    with torch.cuda.stream(None if is_fixed() else torch.cuda.default_stream()):
        y.copy_(x)
    return 2 * y

def stale_in_a_graph(x):
    is_stale = torch.cuda.is_current_stream_capturing() and not is_fixed()
    return x * (3 if is_stale else 2)
"""

CHECKS = """
import pytest, torch, kernels

@pytest.mark.parametrize(("name", "probe"), {cases})
def test_op(gpu_check, gpu_device, name, probe):
    x = torch.randn(128, device=gpu_device.torch_device, requires_grad=probe == "modes")
    gpu_check.limits(getattr(kernels, name), x, only=probe)
"""

RUN_ALL = """
import glob, os, runpy, sys, torch
sys.modules["pytest_gpulimits"] = None

def run(path):
    if torch.cuda.is_available():
        torch.cuda.set_stream(torch.cuda.default_stream())
    runpy.run_path(path)

for path in glob.glob(".pytest_cache/d/gpulimits/*/*.py"):
    os.environ["FIXED"] = "1"
    run(path)
    del os.environ["FIXED"]
    try:
        run(path)
    except AssertionError:
        print("fails for the bug alone")
"""

CONFIGS = [("fixed_grid", "configs"), ("update", "configs")]


def assert_saved_scripts_fail(pytester, cases, *options):
    pytester.makepyfile(kernels=KERNELS, test_ops=CHECKS.format(cases=cases))
    pytester.runpytest_subprocess(*options).assert_outcomes(failed=len(cases))
    result = pytester.runpython_c(RUN_ALL)
    assert (result.ret, result.outlines) == (0, ["fails for the bug alone"] * len(cases))


def test_it_steers_the_autotuners(pytester, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert_saved_scripts_fail(pytester, CONFIGS, "--gpu-emulate=sm_90")


@pytest.mark.needs_real_gpu
@pytest.mark.vram("1 GiB")
def test_on_a_gpu(pytester):
    cases = [*CONFIGS, ("on_default_stream", "stream"), ("stale_in_a_graph", "modes")]
    assert_saved_scripts_fail(pytester, cases)


def saved_script(pytester, name, *options):
    pytester.makepyfile(kernels=KERNELS, test_ops=CHECKS.format(cases=[(name, "bounds")]))
    pytester.runpytest_subprocess(*options).assert_outcomes(failed=1)
    return next(pytester.path.glob(".pytest_cache/d/gpulimits/*/*.py"))


# What makes a script for a GPU run on the host, over the stand-in for libcuda.
ON_THE_HOST = {
    ', device="cuda"': "",
    "torch.cuda.synchronize()": "pass",
    "torch.cuda.current_device()": "0",
    "tensor.is_cuda and ": "",
    "__cuda_array_interface__": "__array_interface__",
    "torch.as_tensor(": "(lambda pages: torch.from_numpy(numpy.asarray(pages)))(",
    '"cuMemsetD8_v2", start, 255, size': '"cuMemsetD8Async", start, 255, 0, 0',
}


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc")
@pytest.mark.parametrize("name", ["reads_past_x", "reads_past_a_temporary"])
def test_a_read_whose_value_goes_unused_faults(pytester, monkeypatch, name):
    path = saved_script(pytester, name, "--gpu-dry-run")
    text = path.read_text()
    for old, new in ON_THE_HOST.items():
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)
    source = Path(__file__).parents[1] / "integration/fake_gpu/fence.c"
    subprocess.run(["cc", "-w", "-shared", "-fPIC", "-o", "libcuda.so.1", source], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(pytester.path))
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert pytester.runpython(path).ret == -signal.SIGSEGV
    monkeypatch.setenv("FIXED", "1")
    assert pytester.runpython(path).ret == 0


@pytest.mark.needs_real_gpu
@pytest.mark.vram("1 GiB")
def test_on_a_gpu_a_read_whose_value_goes_unused_faults(pytester, monkeypatch):
    path = saved_script(pytester, "reads_past_x")
    assert "illegal memory access" in pytester.runpython(path).stderr.str()
    monkeypatch.setenv("FIXED", "1")
    assert pytester.runpython(path).ret == 0
