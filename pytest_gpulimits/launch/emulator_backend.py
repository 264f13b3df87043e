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
from .sampling import BlockSample, has_independent_blocks
from .selection import Selection, selected
from .waves import WaveSize

__tracebackhide__ = is_explained

_detections: list[list[LaunchRaces]] = []  # That of each open `finding_races`, innermost last.
_samples: list[BlockSample] = []  # That of each open `sampling`, likewise.


@contextmanager
def finding_races() -> Iterator[list[LaunchRaces]]:
    """Run each emulated launch in the block under the race detector, and list what that finds."""
    _detections.append([])
    try:
        yield _detections[-1]
    finally:
        _detections.pop()


@contextmanager
def sampling(sample: BlockSample) -> Iterator[None]:
    """Run only the sample's blocks of each emulated launch inside, if they are independent."""
    _samples.append(sample)
    try:
        yield
    finally:
        _samples.pop()


class EmulatorBackend:
    """The `KernelBackend` for an emulated device."""

    def __init__(self, wave_size: WaveSize) -> None:
        self._emulator, self._wave_size = Emulator(), wave_size

    @property
    def xp(self) -> ModuleType:
        return np

    def compile(self, source: str, name: str) -> BackendKernel:
        kernel = self._emulator.compile(source, name)
        can_sample = has_independent_blocks(source)

        def run(
            launch: Launch, args: Sequence[object], shared_mem: int, only: Selection | None
        ) -> None:
            if _samples and can_sample and only is None:
                only = _samples[-1].blocks
            blocks, lanes = selected(only, launch), self._wave_size.lanes
            emulated = KernelLaunch(launch.grid, launch.block, args, shared_mem, blocks, lanes)
            if _detections:
                _detections[-1].append(kernel.run_finding_races(emulated))
            else:
                kernel.run(emulated)

        return run
