"""The state that the hooks share: of the run, and of each GPU test in it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import pytest

from .settings import Settings

if TYPE_CHECKING:
    from ..hardware.machine import Machine
    from ..launch.device import Device
    from .demands import Demands


class Run:
    """A run with no GPU test never asks for the machine, and so imports and starts nothing."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @cached_property
    def machine(self) -> "Machine":
        from ..hardware.machine import Machine

        settings = self.settings
        return Machine(settings.emulate, settings.memory, settings.launch_limits == "rocm")

    @cached_property
    def device(self) -> "Device":
        from ..launch.device import Device

        return Device(self.machine)


@dataclass
class GpuTest:
    demands: "Demands"
    skip: str | None = None
    error: str | None = None  # Why the test cannot be run as it is written, or on this machine.
    advice: list[str] = field(default_factory=list)


# Only GPU tests have one.
gpu_test_key = pytest.StashKey[GpuTest]()
