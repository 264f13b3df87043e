"""Stand-ins for the vendors' libraries, which child processes find ahead of any real ones."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

COMPILE = "cc", "-w", "-shared", "-fPIC", "-finstrument-functions"  # cuda.c explains the last.


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("the stand-in libraries need Linux and cc")
    directory = tmp_path_factory.mktemp("fake_gpu")
    for source, name, *needs in [
        ("cuda.c", "libcuda.so.1"),
        ("cudart.c", "libcudart.so.13", "libcuda.so.1"),
        ("cudart.c", "libcudart-1a2b3c4d.so.12", "libcuda.so.1"),  # As renamed into a wheel.
        ("nvml.c", "libnvidia-ml.so.1", "libcuda.so.1"),
        ("cupti.c", "libcupti.so.13", "libcuda.so.1"),
        ("hip.c", "libamdhip64.so.7"),
    ]:
        command = [*COMPILE, f"-Wl,-soname,{name}", "-o", name]
        subprocess.run(
            [*command, Path(__file__).parent / source, *needs], cwd=directory, check=True
        )
    return directory


@pytest.fixture
def install(libraries, monkeypatch, tmp_path):
    """`install(cuda_devices=2)` sets FAKE_CUDA_DEVICES, and so on: see the C sources."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries), prepend=os.pathsep)
    monkeypatch.setenv("FAKE_CARDS", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")

    def install(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"FAKE_{name.upper()}", str(value))

    return install


@pytest.fixture
def run(pytester, monkeypatch):
    """Run a test module in a new process that has neither CuPy nor torch."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(cupy="raise ImportError")

    def run(source, *args):
        pytester.makepyfile(test_it=source)
        return pytester.runpytest_subprocess("-p", "gpulimits", "-rs", *args, timeout=120)

    return run
