"""Compile and launch kernels on the host emulator."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType

import numpy as np

from ..emulator.kernels import Emulator, KernelLaunch
from ..emulator.races import LaunchRaces
from ..exceptions import is_explained
from .backend import BackendKernel
from .planner import Launch
from .selection import Selection, selected
from .waves import WaveSize

__tracebackhide__ = is_explained

_detections: list[list[LaunchRaces]] = []  # That of each open `finding_races`, innermost last.


@contextmanager
def finding_races() -> Iterator[list[LaunchRaces]]:
    """Run each emulated launch in the block under the race detector, and list what that finds."""
    _detections.append([])
    try:
        yield _detections[-1]
    finally:
        _detections.pop()


class EmulatorBackend:
    """The `KernelBackend` for an emulated device."""

    def __init__(self, wave_size: WaveSize) -> None:
        self._emulator, self._wave_size = Emulator(), wave_size

    @property
    def xp(self) -> ModuleType:
        return np

    def compile(self, source: str, name: str) -> BackendKernel:
        kernel = self._emulator.compile(source, name)

        def run(
            launch: Launch, args: Sequence[object], shared_mem: int, only: Selection | None
        ) -> None:
            blocks, lanes = selected(only, launch), self._wave_size.lanes
            emulated = KernelLaunch(launch.grid, launch.block, args, shared_mem, blocks, lanes)
            if _detections:
                _detections[-1].append(kernel.run_finding_races(emulated))
            else:
                kernel.run(emulated)

        return run
