"""The protocol for compiling and running kernels. CuPy and the emulator each implement it."""

from collections.abc import Sequence
from types import ModuleType
from typing import Protocol

from .planner import Launch
from .selection import Selection


class BackendKernel(Protocol):
    """A kernel as a backend has compiled it. `Device.kernel` adds the checks of a launch."""

    def __call__(
        self, launch: Launch, args: Sequence[object], shared_mem: int, only: Selection | None
    ) -> None:
        """Start a launch that is known to be legal. Blocks outside `only` need not run."""


class KernelBackend(Protocol):
    """What a `Device` compiles its kernels with."""

    @property
    def xp(self) -> ModuleType:
        """The array module whose memory the kernels can reach."""

    def compile(self, source: str, name: str) -> BackendKernel:
        """Compile the kernel `name`, or raise KernelError with the compiler's message."""
