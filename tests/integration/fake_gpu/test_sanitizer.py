"""Running a test again under compute-sanitizer, over stand-ins for that, for CUDA and for CUPTI.

NumPy's arrays pose as the GPU's. The real sanitizer is in tests/sanitizer/test_real_gpu.py.
"""

import os
import sys
from pathlib import Path

import pytest

from .test_audit import LIBRARY

KERNELS = """
import ctypes, os
from library import load
from pytest_gpulimits import frameworks

type(frameworks.named("numpy")).on_host = False

RACE = '''\\
========= Error: Race reported between Write access at {0}+0xb0 in {1}:1
=========     and Read access at {0}+0xf0 in {1}:2 [512 hazards]
'''
FAULT = '''\\
========= Invalid __global__ write of size 4 bytes
=========     at {0}+0x70 in {1}:3
=========     by thread (0,0,0) in block (2,0,0)
'''

def launch(symbol, races=False, faults=False):
    tool = os.environ.get("SANITIZER_TOOL")
    report = {"racecheck": races and RACE, "memcheck": faults and FAULT}.get(tool)
    if report:
        with open(os.environ["SANITIZER_LOG"], "a") as log:
            log.write(report.format(symbol, os.path.abspath("own.cu")))
    ctypes.c_int.in_dll(load(), "fakeLaunchResult").value = 700 if faults else 0
    load().fakeLaunch(307, symbol.encode(), (ctypes.c_uint * 6)(3, 1, 1, 32, 1, 1), 0)
"""
HEAD = """
import numpy as np, pytest
from kernels import launch
pytestmark = pytest.mark.needs_real_gpu
X = np.arange(1, 13, dtype="float32").reshape(3, 4)

def op(symbol, **how):
    return lambda x: (launch(symbol, **how), 2 * x)[1]

def check(gpu_check, symbol, **how):
    return gpu_check.limits(op(symbol, **how), X, only="races", axes=["_ _"])
"""


@pytest.fixture
def sanitized(install, run, pytester, monkeypatch):
    """Run a test module. Return its result, and a line for each call of the sanitizer."""
    install(cuda_devices=1)
    pytester.makepyfile(library=LIBRARY, kernels=KERNELS)
    pytester.makefile(".cu", own="s[t] = x[i];\ny[i] = s[127 - t];\ny[row * width] = 0;")
    program, calls = pytester.mkdir("bin") / "compute-sanitizer", pytester.path / "calls"
    script = Path(__file__).with_name("sanitizer.py").read_text(encoding="utf-8")
    program.write_text(f"#!{sys.executable}\n{script}", encoding="utf-8")
    program.chmod(0o755)
    calls.touch()
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
    monkeypatch.setenv("SANITIZER_CALLS", str(calls))

    def sanitized(source, *args):
        result = run(HEAD + source, "--tb=short", *args)
        return result, calls.read_text(encoding="utf-8").splitlines()

    return sanitized


def test_the_example_of_an_own_kernel_with_shared_memory_is_checked(sanitized, pytester):
    source = """
def test_keeps_a_file(tmp_path): (tmp_path / "kept").touch()
def test_race(gpu_check): check(gpu_check, "_Z9transposePf", races=True)
def test_vendor(gpu_check): check(gpu_check, "_ZN3cub6ReduceEv", races=True)

def test_sound_after_a_race(gpu_check):
    launch("k", races=True)
    passed = [each.what for each in check(gpu_check, "k").trials if each.verdict == "passed"]
    assert len([what for what in passed if "compute-sanitizer" in what]) == 2
"""
    base = pytester.path / "base"
    options = "-p", "xdist.plugin", "-n1", f"--basetemp={base}", "--gpu-report=run.json"
    result, calls = sanitized(source, *options)
    result.assert_outcomes(passed=3, failed=1, warnings=0)
    assert calls == ["racecheck _Z9transposePf", "racecheck k", "synccheck k"]
    assert list(base.rglob("kept"))
    result.stdout.fnmatch_lines(["E * finding *:races/race;*"])
    result.stdout.fnmatch_lines(
        [
            "E * races: the example, under compute-sanitizer's racecheck",
            "E * compute-sanitizer's racecheck reports:",
            "E * Race reported between Write access at own.cu:1, in transpose(float*)",
            "E * s[[]t] = x[[]i];",
            "E * and Read access at own.cu:2, in transpose(float*)",
            "E * y[[]i] = s[[]127 - t];",
        ],
        consecutive=True,
    )


def test_a_fault_in_a_check_gets_its_line(sanitized):
    source = """
from pytest_gpulimits.checks.findings import failures
failures._ILLEGAL_INSTRUCTION = 700  # The stand-in driver has no other fault.

def test_it(gpu_check):
    gpu_check.limits(lambda x: op("k", faults=not x.size)(x), X, only="empty")
"""
    result, calls = sanitized(source, "-v")
    result.assert_outcomes(failed=1)
    assert calls == ["memcheck k"]
    shown = [line for line in result.outlines if line.startswith("  empty: ")]
    assert len(shown) == len(set(shown)) > 0
    result.stdout.fnmatch_lines(["E * to fix it, check that each lane * is in its mask*"])
    result.stdout.fnmatch_lines(
        ["E * k was running *", "E * at own.cu:3, in k", "E * y[[]row * width] = 0;"]
    )


def test_a_fault_under_the_fence_gets_its_line(sanitized):
    result, calls = sanitized('def test_it(): launch("k", faults=True)', "--gpu-fence")
    result.assert_outcomes(failed=1)
    assert calls == ["memcheck k"]
    result.stdout.fnmatch_lines(["k faulted *", "* at own.cu:3, in k", "* y[[]row * width] = 0;"])


def test_a_sanitizer_that_cannot_run_leaves_the_trial_not_checked(sanitized, monkeypatch):
    monkeypatch.setenv("SANITIZER_REFUSES", "1")
    result, calls = sanitized("def test_it(gpu_check): check(gpu_check, 'k')", "--gpu-strict")
    assert calls == ["racecheck k"]
    result.stdout.fnmatch_lines(["E * compute-sanitizer says: Error: Device not supported*"])


def test_with_no_sanitizer_the_run_says_once_what_it_would_add(sanitized, pytester, monkeypatch):
    monkeypatch.setenv("PATH", str(pytester.mkdir("empty")))
    source = """
from dataclasses import replace
from pytest_gpulimits.sanitizer import running
running.NVIDIA = replace(running.NVIDIA, root_variables=(), default_root="nowhere")

@pytest.mark.parametrize("symbol", ["a", "b"])
def test_it(gpu_check, symbol): check(gpu_check, symbol)
"""
    result, _ = sanitized(source, "--gpu-strict")
    result.assert_outcomes(passed=2, warnings=1)
    result.stdout.fnmatch_lines(["*compute-sanitizer was not found. With it, *"])


def test_a_race_that_needs_many_blocks_shows_at_a_size_that_fills_the_device(sanitized):
    source = """
rng = np.random.default_rng()

def loses_updates(x):
    y = 2 * x
    y[rng.integers(len(x))] *= len(x) < 1000
    return y

def adds_in_any_order(x): return rng.permutation(x).sum(0)

@pytest.mark.parametrize("op", [loses_updates, adds_in_any_order])
def test_it(gpu_check, op):
    x = np.random.default_rng(0).normal(size=(3, 512)).astype("float32")
    print(gpu_check.limits(op, x, only="races"))
"""
    result, calls = sanitized(source, "-rP")
    result.assert_outcomes(passed=1, failed=1)
    assert not calls
    result.stdout.fnmatch_lines(
        [
            "*_ test_it[[]loses_updates] _*",
            "E * races: * at length 4,*, called again",
            "races: * at length 4,*, called again: passed",
        ]
    )
