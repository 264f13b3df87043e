"""Record what the Triton launches of one call of an op do, and stop it at the first bug."""

import traceback
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from ...exceptions import UnsupportedError, is_explained
from ...hardware.specs.records import DeviceInfo
from .binding import KernelCall, RefusedByTriton
from .compat import CompilerInput
from .interception import PendingLaunch
from .launches import LaunchTotals, evaluate_launch, write_integers
from .tensors import forget_values

__tracebackhide__ = is_explained

# A wrapper that loops over its rows in Python could otherwise be evaluated for hours.
MOST_LAUNCHES = 1000
# An access this near its storage is no overflow's doing, and can be left to the `bounds` probe.
NEAR_BYTES = 2**20


class Stop(BaseException):
    """Ends the op at its first bug. A wrapper's `except Exception` does not catch it."""


@contextmanager
def stoppable() -> Iterator[None]:
    """End the block at a `Stop`, and free the op's tensors at once."""
    try:
        yield
    except Stop as stop:
        # Context managers tie the traceback into reference cycles.
        traceback.clear_frames(stop.__traceback__)


@dataclass
class Watch(LaunchTotals):
    """What one call of an op did.

    - `launches`: how many Triton launches were evaluated.
    - `arrays`: the shape and item size of each tensor that it made, if only shapes were computed.
    - `kernel2lines`: the length of each kernel's TTIR.
    - `variants`: the name and constexpr values of each kernel, which Triton compiles separately.
    - `compiler_inputs`: for each launch that was not made, its kernel's name, and what each of its
      autotune configurations would give the compiler.
    - `obstacle`: why a launch could not be evaluated.
    - `compile_error`: what Triton raised for a kernel that does not compile, or for its arguments.
    """

    launches: int = 0
    arrays: set[tuple[tuple[int, ...], int]] = field(default_factory=set)
    kernel2lines: dict[str, int] = field(default_factory=dict)
    variants: set[Hashable] = field(default_factory=set)
    compiler_inputs: list[tuple[str, list[CompilerInput]]] = field(default_factory=list)
    obstacle: str | None = None
    compile_error: Exception | None = None

    @property
    def overflows(self) -> bool:
        return bool(self.fault) and self.overrun is None

    @property
    def has_ended(self) -> bool:
        """Whether a launch has a bug, or could not be evaluated."""
        return bool(self.fault or self.illegal_launch or self.obstacle)

    @contextmanager
    def _evaluating(self, name: str) -> Iterator[None]:
        """Hide the block from the op's torch modes, and make its error the `obstacle`."""
        try:
            with torch._C.DisableTorchFunction(), _disable_current_modes():
                yield
        except UnsupportedError as error:
            self.obstacle = str(error)
        except Exception as error:  # It must not pass for an error of the op's own.
            self.obstacle = f"cannot evaluate {name}: {type(error).__name__}: {error}"

    def note_length(self, call: KernelCall) -> None:
        lines = call.ttir.count("\n")
        self.kernel2lines[call.name] = max(lines, self.kernel2lines.get(call.name, 0))

    def evaluate(self, calls: list[KernelCall], device: DeviceInfo) -> list[Any]:
        """Evaluate a launch, and return the tensors that it may write."""
        self.launches += 1
        self.note_length(calls[0])
        with self._evaluating(calls[0].name):
            if self.launches > MOST_LAUNCHES:
                raise UnsupportedError(f"the op makes over {MOST_LAUNCHES:,} launches in one call")
            return evaluate_launch(calls, device, self)
        return []

    def evaluate_only(self, launch: PendingLaunch, device: DeviceInfo) -> None:
        """Evaluate a launch in place of making it. Raise Stop if the op cannot go on."""
        try:
            calls, computed = launch.compile(), []
        except RefusedByTriton as refusal:
            self.compile_error = refusal.error
            raise refusal.error from refusal.error.__cause__
        self.variants |= launch.variants
        self.compiler_inputs.append((launch.name, [each.compiler_input for each in calls]))
        written = self.evaluate(calls, device)
        if not self.has_ended:
            with self._evaluating(launch.name):
                computed = write_integers(calls[0])
        for tensor in written:
            if not any(tensor is each for each in computed):
                forget_values(tensor)
        if self.has_ended:
            raise Stop
