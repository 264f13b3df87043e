"""Finding the C++ compiler, and keeping what it built."""

import shlex
import shutil
import subprocess
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from pytest_gpulimits import KernelError
from pytest_gpulimits.emulator import compiler
from pytest_gpulimits.exceptions import MissingToolError

from .running import run


def answer(value=42, options=()):
    files = {"main.cpp": f'extern "C" int answer() {{ return {value}; }}'}
    return compiler.build("main.cpp", files, options).answer()


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "pytest-gpulimits"


@pytest.fixture
def compiles(monkeypatch):
    spy = Mock(wraps=subprocess.run)
    monkeypatch.setattr(subprocess, "run", spy)
    return spy


def test_a_build_is_kept_and_used_again(cache, compiles):
    assert [answer(), answer()] == [42, 42]
    assert compiles.call_count == 1
    assert [path.suffix for path in cache.glob("*/*")] == [".so"]


def test_another_source_or_option_is_another_build(cache):
    assert [answer(1), answer(2), answer("N", ["-DN=3"]), answer("N", ["-DN=4"])] == [1, 2, 3, 4]


@pytest.mark.parametrize("kept_bytes", [0, 2000])
def test_a_truncated_library_is_built_again(cache, compiles, monkeypatch, kept_bytes):
    answer()
    # Damage a copy, because a path that this process has already loaded would not be read again.
    copy = Path(shutil.copytree(cache, cache.parent / "copy" / cache.name))
    monkeypatch.setenv("XDG_CACHE_HOME", str(copy.parent))
    (library,) = copy.glob("*/*.so")
    library.write_bytes(library.read_bytes()[:kept_bytes])
    assert [answer(), answer()] == [42, 42]
    assert compiles.call_count == 2


def test_a_cache_that_cannot_be_written_only_costs_time(cache, compiles):
    cache.write_text("a file, where the directory would go")
    assert [answer(), answer()] == [42, 42]
    assert compiles.call_count == 2


def test_no_home_directory_is_needed(monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setattr(Path, "home", Mock(side_effect=RuntimeError))
    assert answer() == 42


def test_a_failed_build_is_not_kept(cache):
    with pytest.raises(KernelError, match="undeclared_name"):
        answer("undeclared_name")
    assert not list(cache.glob("*/*"))


def test_no_compiler_on_the_path(device, monkeypatch, tmp_path):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MissingToolError, match=r"none is on PATH; install g\+\+ or clang\+\+"):
        device.kernel("", "k")


@pytest.mark.parametrize("name", ["no-such-compiler", "it's-missing"])
def test_cxx_names_no_program(device, monkeypatch, name):
    monkeypatch.setenv("CXX", name)
    with pytest.raises(MissingToolError, match=f"CXX names {name!r}, which was not found"):
        device.kernel("", "k")


@pytest.mark.parametrize(
    ("script", "said"),
    [("#!/bin/sh\necho unknown option >&2; exit 1", "unknown option"), ("no program", "format")],
    ids=["too old", "cannot start"],
)
def test_a_compiler_that_does_not_work(device, monkeypatch, tmp_path, script, said):
    program = tmp_path / "cxx"
    program.write_text(script)
    program.chmod(0o755)
    monkeypatch.setenv("CXX", shlex.quote(str(program)))
    with pytest.raises(MissingToolError, match=f"{said}.*set CXX|set CXX.*{said}"):
        device.kernel("", "k")


def test_fibers_work_through_ucontext_too(device, cache, monkeypatch):
    monkeypatch.setenv("CXX", shlex.join([*compiler.find_compiler(), "-DEMULATOR_UCONTEXT"]))
    source = """
    __global__ void k(int* x) {
      __shared__ int s[128];
      x += blockIdx.x * 128 + threadIdx.x;
      assert(*x >= 0);
      s[threadIdx.x] = __shfl_xor_sync(~0ull, *x, 63);
      __syncthreads();
      *x = s[threadIdx.x ^ 64];
    }"""
    with pytest.raises(KernelError, match="thread 5 of block"):
        run(device, source, 1, 128, 4 - np.arange(128, dtype=np.int32))
    x = np.arange(9 * 128, dtype=np.int32).reshape(9, 128)
    reversed_rows = x[:, ::-1].tolist()
    run(device, source, 9, 128, x)
    assert x.tolist() == reversed_rows
    assert any(b"swapcontext" in path.read_bytes() for path in cache.glob("*/*.so"))
