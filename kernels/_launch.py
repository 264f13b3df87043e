"""Plan a kernel's launch, pick the variant that suits the plan, and run it."""

import math
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pytest_gpulimits import CapPolicy, Device, Launch

from ._checks import PER_THREAD, Array

# Items to a thread. On an H200, 2 and 8 each cost some kernel 5% or more.
TUNED = 4

_DTYPE2C = {
    "float16": "__half",
    "float32": "float",
    "float64": "double",
    "int32": "int",
    "int64": "long long",
}


def c_type(array: Array) -> str:
    return _DTYPE2C[array.dtype.name]


def blocks_for(items: int, per_block: int) -> int:
    return -(-items // per_block)


def _read(name: str) -> str:
    """A file, with our own headers pasted in: the run-time compilers are given one text."""
    lines = [f'#line 1 "{name}"']
    text = Path(__file__).with_name(name).read_text(encoding="utf-8")
    for number, line in enumerate(text.splitlines(), 1):
        header = re.fullmatch(r'#include "(\w+\.cuh)"', line)
        lines += [_read(header[1]), f'#line {number + 1} "{name}"'] if header else [line]
    return "\n".join(lines)


@cache
def source(operator: str) -> str:
    return f"{_read('common.cuh')}\n{_read(f'{operator}.cu')}\n"


def _walk(planned: Launch, args: Sequence[object]) -> str:
    if planned.clamped:
        return "Strided"
    # A counter may pass the end of an array by one block's items before its loop stops.
    reach = max(getattr(argument, "size", 0) for argument in args)
    reach += math.prod(planned.block) * max(PER_THREAD)
    threads = planned.grid[0] * planned.block[0]
    return "Straight<unsigned>" if max(reach, threads) < 2**32 else "Straight<i64>"


def launch(
    device: Device,
    kernel: str,
    types: Sequence[str],
    args: Sequence[object],
    *,
    grid: int | tuple[int, ...],
    block: int | tuple[int, ...],
    policy: CapPolicy,
    strides: str = "x",
) -> None:
    """Run `kernel`, given as `operator.function`. Python's integers are passed as 64 bits."""
    if not np.all(grid):
        return
    operator, function = kernel.split(".")
    planned = device.plan(grid, block, policy, strides)
    name = f"{function}<{', '.join([_walk(planned, args), *types])}>"
    device.kernel(source(operator), name)(planned.grid, planned.block, args)


class Launcher(NamedTuple):
    """Runs kernels that share out items along x."""

    device: Device
    policy: CapPolicy
    per_thread: int | None = None  # If the kernels take batches: their second template argument.

    def each(
        self, kernel: str, types: Sequence[str], items: int, *args: object, block: int
    ) -> None:
        """Run a kernel that takes `items` and then `args`."""
        device, policy, per_thread = self
        grid = blocks_for(items, block * int(per_thread or 1))
        types = [str(int(per_thread)), *types] if per_thread else types
        launch(device, kernel, types, (items, *args), grid=grid, block=block, policy=policy)
