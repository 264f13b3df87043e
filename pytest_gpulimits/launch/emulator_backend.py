"""Compile and launch kernels on the host emulator."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np

from ..emulator.kernels import Emulator
from ..exceptions import is_explained
from .backend import BackendKernel
from .planner import Launch
from .selection import Selection, selected

__tracebackhide__ = is_explained


class EmulatorBackend:
    """The `KernelBackend` for an emulated device with `wave_size` lanes in each wave."""

    def __init__(self, wave_size: int) -> None:
        self._emulator = Emulator(wave_size)

    @property
    def xp(self) -> ModuleType:
        return np

    def compile(self, source: str, name: str) -> BackendKernel:
        kernel = self._emulator.compile(source, name)

        def run(
            launch: Launch, args: Sequence[object], shared_mem: int, only: Selection | None
        ) -> None:
            kernel(launch.grid, launch.block, args, shared_mem, selected(only, launch))

        return run
