"""What the full-size cases share: their marks, their arrays, and the check of their launches."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pytest

from pytest_gpulimits import Arrays, CapPolicy, Device, Launch, LaunchLimitError, assert_close

from .patterns import Array, Formula

# Each array's shape and dtype, by name.
Shapes = Mapping[str, tuple[tuple[int, ...], str]]
Test = TypeVar("Test", bound=Callable[..., None])

_FILL_ELEMENTS = 2**24
# The temporaries of a fill or of a comparison.
_SCRATCH_BYTES = 64 * _FILL_ELEMENTS

_EXTRA = (
    pytest.mark.extra,
    pytest.mark.skip_hardware("gfx1151", reason="it reports memory that it cannot give"),
)


def large(shapes: Callable[..., Shapes], *, extra: bool = False) -> Callable[[Test], Test]:
    """Make a test that takes `big` a full-size case. `shapes` gets the test's parameters."""

    def need(**params: Any) -> int:
        arrays = shapes(**params).values()
        return _SCRATCH_BYTES + sum(math.prod(s) * np.dtype(d).itemsize for s, d in arrays)

    marks = [pytest.mark.nightly, pytest.mark.needs_real_gpu, pytest.mark.vram(bytes=need)]
    full = pytest.param((Large, shapes), id="full", marks=[*marks, *(_EXTRA if extra else ())])
    return pytest.mark.parametrize("big", [full], indirect=True)


@dataclass(frozen=True)
class Input:
    array: Array
    at: Formula  # What the kernel was given at these flat indices.


class Large:
    """The arrays of one case, whole."""

    def __init__(self, device: Device, arrays: Arrays, shapes: Shapes) -> None:
        self.device = device
        self._arrays = arrays
        self._shapes = shapes

    def output(self, name: str) -> Array:
        return self._arrays.poisoned(*self._shapes[name])

    def input(self, name: str, formula: Formula) -> Input:
        """`formula` must give values that the array's dtype holds exactly."""
        array = self.output(name)
        flat = array.reshape(-1)
        for start in range(0, flat.size, _FILL_ELEMENTS):
            stop = min(start + _FILL_ELEMENTS, flat.size)
            flat[start:stop] = formula(self.device.xp.arange(start, stop, dtype=np.int64))
        return Input(array, formula)

    @contextmanager
    def running(self) -> Iterator[list[Launch]]:
        with self.device.recording() as launches:
            yield launches

    def check(self, array: Array, expected: Formula, rtol: float = 0) -> None:
        assert_close(array, expected, rtol=rtol)


def has_rocm_limits(device: Device) -> bool:
    try:
        device.plan(2**22, 1024, CapPolicy.NEVER)
    except LaunchLimitError:
        return True
    return False


def assert_clamped_on_rocm(device: Device, launch: Launch, *, asked: int, legal: int) -> None:
    """grid.x is `legal` under ROCm's limits, and elsewhere as the kernel `asked`."""
    clamped = has_rocm_limits(device)
    assert (launch.grid[0], launch.clamped) == (legal if clamped else asked, clamped), launch


def assert_thread_each(device: Device, launch: Launch, items: int, block: int) -> None:
    """The launch asked for a thread for each item, which ROCm cannot give."""
    assert launch.block == (block, 1, 1), launch
    assert_clamped_on_rocm(device, launch, asked=-(-items // block), legal=(2**32 - 1) // block)
