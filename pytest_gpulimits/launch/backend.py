"""What a device needs from whatever compiles and runs its kernels."""

from collections.abc import Sequence
from types import ModuleType
from typing import Protocol

from .planner import Launch
from .selection import Selection

# The name under which compilers see the caller's source.
SOURCE_NAME = "kernel.cu"


class Compiled(Protocol):
    def __call__(
        self, launch: Launch, args: Sequence[object], shared_mem: int, only: Selection | None
    ) -> None:
        """Start a launch that is known to be legal. Blocks outside `only` need not run."""


class Backend(Protocol):
    @property
    def xp(self) -> ModuleType:
        """The array module whose memory the kernels can reach."""

    def compile(self, source: str, name: str) -> Compiled:
        """Raise KernelError with the compiler's message if the source does not compile."""
