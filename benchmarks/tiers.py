"""Time each tier of the suites, from pytest's start to its exit."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from pytest_gpulimits import Device

from .table import Row, Timing

_ROUNDS = 3

# The variables that locate the compile caches of CuPy, NVRTC and the emulator.
_CACHE_VARIABLES = "CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "XDG_CACHE_HOME"


def _seconds(cache: str, *options: str, cores: int | None = None) -> float:
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    environment |= dict.fromkeys(_CACHE_VARIABLES, cache)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "gpulimits", *options]
    if cores and sys.platform == "linux":
        allowed = sorted(os.sched_getaffinity(0))[:cores]
        command = ["taskset", "-c", ",".join(map(str, allowed)), *command]
    began = time.perf_counter()
    run = subprocess.run(
        command, cwd=Path(__file__).parents[1], env=environment, capture_output=True, text=True
    )
    if run.returncode:
        raise SystemExit(f"pytest {' '.join(options)} failed:\n{run.stdout}{run.stderr}")
    return time.perf_counter() - began


def _row(what: str, seconds: list[float], target: int) -> Row:
    ours = Timing.of(seconds)
    return Row(what, ours, "", f"{ours.median:.1f} s", f"{target} s", ours.median <= target)


def _cold(tier: str) -> float:
    with tempfile.TemporaryDirectory() as cache:
        return _seconds(cache, "-m", tier, "--gpu-require")


def gpu_rows(device: Device) -> Iterator[Row]:
    for tier, target in ("nightly", 18), ("pre_checkin", 10):
        yield _row(f"`-m {tier}`, cold cache", [_cold(tier) for _ in range(_ROUNDS)], target)


def emulator_rows(device: Device) -> Iterator[Row]:
    options = "-m", "quick", "--gpu-emulate=gfx942"
    with tempfile.TemporaryDirectory() as cache:
        _, *warm = (_seconds(cache, *options, cores=2) for _ in range(1 + _ROUNDS))
    yield _row("`-m quick` on the emulator, warm cache, 2 cores", warm, 10)
