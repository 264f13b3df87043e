"""--gpu-as, over stand-ins for the driver and CUPTI. The stand-in GPU is an H200."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from pytest_gpulimits.cli import main

from .test_audit import HEAD, LIBRARY

SAMPLES = Path(__file__).parents[2] / "cards/samples"

CUPY = """
import sys, types

class Device:
    compute_capability = property(lambda self: "90")
    attributes = property(lambda self: {"MultiProcessorCount": 132, "WarpSize": 32})
    mem_info = property(lambda self: (2**37, 2**37))

runtime = types.SimpleNamespace(
    memGetInfo=lambda: (2**30, 2**37),
    getDeviceProperties=lambda device: {"name": b"NVIDIA H200", "warpSize": 32},
    deviceGetAttribute=lambda attrib, device: {16: 132, 10: 32}[attrib],
    cudaDevAttrMultiProcessorCount=16,
)
cuda = types.SimpleNamespace(Device=Device, runtime=runtime)

def own_view():
    return cuda.Device().compute_capability, runtime.deviceGetAttribute(16, 0)
"""

# Triton compiles for sm_90 and checks its kernels as usual, but loads and launches nothing.
TORCH = """
import types, torch

def get_device_properties(device=None):
    return types.SimpleNamespace(name="NVIDIA H200", major=9, minor=0, warp_size=32)

torch.cuda.get_device_properties = get_device_properties
"""
TRITON = """
import types, library, torch, triton
from triton.backends import backends

class Driver(backends["nvidia"].driver):
    def __init__(self):
        self.utils = types.SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": 232448},
            load_binary=lambda *_: (1, 1, 0, 0, 1024)[: 4 if triton.__version__ < "3.4" else 5],
            unload_module=lambda module: None,
        )
        self.launcher_cls = lambda source, facts: lambda *_: launched.append(facts.target.arch)
        self.get_device_capability = torch.cuda.get_device_capability
        self.get_current_device = self.get_current_stream = lambda *_: 0

    def get_benchmarker(self):
        return lambda call, quantiles: call() or [1.0] * 3

launched = []
triton.runtime.driver.set_active(Driver())

def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"launched for {set(launched)}")
"""


@pytest.fixture(autouse=True)
def gpu(install, pytester):
    install(cuda_devices=1)
    pytester.makepyfile(library=LIBRARY)


def test_rules_and_launches_are_held_to_the_card(run, pytester, capsys):
    relay = "void relay(void (*launch)(unsigned, char *, void *, int), void *sizes) "
    pytester.makefile(".c", relay=relay + '{ launch(307, "gemm", sizes, 0); }')
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "libcublasLt.so.13", "relay.c"], check=True)
    source = """
import ctypes

def with_shared(nbytes):
    ctypes.c_uint.in_dll(load(), "fakeSharedBytes").value = nbytes

def test_fits(): with_shared(101_376); launcher((2**24, 1, 1))()
def test_too_much(): with_shared(101_377); launcher((1, 1, 1))()

def test_the_vendors_library():
    with_shared(200_000)
    ctypes.CDLL("./libcublasLt.so.13").relay(load().fakeLaunch, (ctypes.c_uint * 6)(*[1] * 6))

@pytest.mark.only_hardware("RTX 4090", memory="<25GiB")
def test_this_card(gpu_device): assert (gpu_device.arch, gpu_device.emulated) == ("sm_89", False)

@pytest.mark.only_hardware("hopper")
def test_the_real_card(): pass

@pytest.mark.vram("30 GiB")
def test_large(): pass
"""
    result = run(HEAD + source, "--gpu-as=RTX 4090", "--gpu-report=run.json")
    result.assert_outcomes(passed=3, failed=1, skipped=2, warnings=0)
    result.stdout.fnmatch_lines(
        [
            "gpulimits: NVIDIA H200 as NVIDIA GeForce RTX 4090 (sm_89), 24 GiB usable*",
            "LaunchLimitError: void scale* with 101,377 bytes of dynamic shared memory",
            "  at *test_it.py:*: def test_too_much()*",
            "  the limit on NVIDIA GeForce RTX 4090 is 101,376. *",
        ]
    )
    (machine,) = json.loads(Path("run.json").read_text(encoding="utf-8"))["machines"]
    assert (machine["arch"], machine["runs_on"]) == ("sm_89", "NVIDIA H200")
    capsys.readouterr()
    assert main(["report", "run.json", "--fail-never-ran"]) == 1
    pytest.LineMatcher(capsys.readouterr().out.splitlines()).fnmatch_lines(
        ["*6 tests never ran on real hardware*", "*ran only with --gpu-as, on NVIDIA H200"]
    )


def test_several_cards_are_each_seen_by_a_conftest_but_not_by_the_framework(pytester):
    pytester.makepyfile(cupy=CUPY)
    pytester.makeconftest("""
import cupy
device, runtime = cupy.cuda.Device(), cupy.cuda.runtime
count = device.attributes["MultiProcessorCount"]
name = runtime.getDeviceProperties(0)["name"]
assert (name, device.compute_capability, count, device.mem_info[1] >> 30) in [
    (b"NVIDIA L4", "89", 58, 24), (b"NVIDIA A100", "80", 108, 80)
]
assert [runtime.deviceGetAttribute(each, 0) for each in (16, 10)] == [count, 32]
assert runtime.memGetInfo() == (2**30, device.mem_info[1])
assert isinstance(cupy.Device(), cupy.cuda.Device)
assert cupy.own_view() == ("90", 132)
import sys; del sys.modules["cupy"]  # It has too little for the plugin's other uses.
""")
    pytester.makepyfile(
        test_it="from conftest import name\ndef test_it(): assert b'L4' in name\ndef test_b(): pass"
    )
    result = pytester.runpytest_subprocess("--gpu-as=L4,A100", "-n3")
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.re_match_lines(
        [
            r"  NVIDIA A100 \(sm_80\) +NVIDIA L4 \(sm_89\)$",
            r"  failed +passed +test_it.py::test_it$",
            "  and 1 more, each with the same outcome on every card",
        ]
    )


@pytest.mark.parametrize(
    ("devices", "error"),
    [
        (1, "--gpu-as: NVIDIA H200 (sm_90) cannot stand in for B200 (sm_100): it is newer*"),
        (0, "--gpu-as runs kernels on a GPU: no GPU found*--gpu-emulate=sm_89,sm_100"),
    ],
)
def test_a_card_that_cannot_be_presented_ends_the_run(install, run, devices, error):
    install(cuda_devices=devices)
    result = run("def test_it(): pass", "--gpu-as=L4,B200")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"ERROR: {error}"])


@pytest.mark.triton
def test_triton_runs_kernels_for_the_real_gpu_and_holds_them_to_the_card(run, pytester):
    if pytest.importorskip("torch").version.cuda or not pytest.importorskip("triton"):
        pytest.skip("needs the CPU build of torch")
    shutil.copy(SAMPLES / "kernels.py", pytester.path)
    pytester.makepyfile(stand_in_torch=TORCH, conftest=TRITON)
    source = (SAMPLES / "as_rtx_4090.py").read_text(encoding="utf-8")
    result = run(source, "-p", "stand_in_torch", "--gpu-as=RTX 4090")
    result.assert_outcomes(passed=5)
    result.stdout.fnmatch_lines(["launched for {90}"])
