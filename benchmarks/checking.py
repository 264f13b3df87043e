"""Time each probe of `gpu_check.limits`, through each framework, on a small and a large example."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from pytest_gpulimits import Checks, Device
from pytest_gpulimits.checks.engine import Engine
from pytest_gpulimits.checks.trials import NOT_CHECKED, PASSED, Trial
from pytest_gpulimits.exceptions import UnsupportedError
from pytest_gpulimits.launch import current

_SHAPES = (8, 1024), (256, 4096)
# On the host an op that allocates for itself needs real memory, and would take all that there is.
_HOST_ROOM = 2**29
_LEAST_SECONDS = 0.005  # A probe that takes less in every check gets no row.

_SOURCE = """
extern "C" __global__ void twice(long long n, const float* x, float* y) {
  const long long step = (long long)gridDim.x * blockDim.x;
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += step)
    y[i] = 2 * x[i];
}"""


class _TimedOp(NamedTuple):
    """An op that doubles its argument, and how to make that from a NumPy array."""

    name: str
    op: Callable[[Any], Any]
    convert: Callable[[Any], Any]


def _ops(device: Device) -> Iterator[_TimedOp]:
    """Each framework is imported only at its turn, as forking is slower after that."""
    xp, kernel = device.xp, device.kernel(_SOURCE, "twice")

    def twice(x: Any) -> Any:
        x = xp.ascontiguousarray(x)
        if x.dtype != np.float32:
            raise TypeError("x must be float32")
        y = xp.empty(x.shape, x.dtype)
        if x.size:
            launch = device.plan(-(-x.size // 256), 256)
            kernel(launch.grid, launch.block, (np.int64(x.size), x, y))
        return y

    yield _TimedOp("CUDA C", twice, xp.asarray)
    yield _TimedOp("NumPy" if device.emulated else "CuPy", lambda x: x + x, xp.asarray)
    if find_spec("torch"):
        import torch

        if device.emulated or torch.cuda.is_available():
            where = device.torch_device
            yield _TimedOp("torch", lambda x: x + x, lambda x: torch.tensor(x, device=where))
    if find_spec("jax"):  # Last, since its pool never shrinks.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        import jax

        if device.emulated == (jax.default_backend() == "cpu"):
            yield _TimedOp("JAX", lambda x: x + x, jax.numpy.asarray)


def _cpu_seconds() -> float:
    """Return the CPU time of this process and of its children that have ended."""
    return sum(os.times()[:4])


def _column(device: Device, op: Callable[[Any], Any], x: Any) -> dict[str, float]:
    """Check the op. Return each probe's seconds, and then the totals."""
    row2figure: dict[str, float] = defaultdict(float)
    drive, trials = Engine.drive, list[Trial]()

    def timed_drive(engine: Engine, probe: str, *args: Any, **kwargs: Any) -> Any:
        began = time.perf_counter()
        returned = drive(engine, probe, *args, **kwargs)
        row2figure[f"`{probe}`"] += time.perf_counter() - began
        trials[:] = engine.trials
        return returned

    room = _HOST_ROOM if device.emulated else current.reservable()
    began, worked = time.perf_counter(), _cpu_seconds()
    with (
        mock.patch.object(Engine, "drive", timed_drive),
        mock.patch.object(current, "reservable", return_value=room),
        suppress(UnsupportedError),  # No axis got past 2^31, as "Trials not checked" shows.
    ):
        Checks(device).limits(op, x)
    row2figure["All"] = time.perf_counter() - began
    row2figure["All, in CPU time"] = _cpu_seconds() - worked
    for verdict in (PASSED, NOT_CHECKED):
        row2figure[f"Trials {verdict}"] = sum(each.verdict == verdict for each in trials)
    return row2figure


def table(device: Device) -> str:
    random = np.random.default_rng(0)
    title2column = {
        f"{name} {shape}": _column(device, op, convert(random.normal(size=shape).astype("float32")))
        for name, op, convert in _ops(device)
        for shape in _SHAPES
    }
    columns = list(title2column.values())
    lines = [f"| Seconds | {' | '.join(title2column)} |", "|---" * (1 + len(columns)) + "|"]
    for row in list(columns[0]):
        figures = [each[row] for each in columns]
        if max(figures) >= _LEAST_SECONDS:
            cells = (f"{each:.2f}" if isinstance(each, float) else str(each) for each in figures)
            lines.append(f"| {row} | {' | '.join(cells)} |")
    return "\n".join(lines)
