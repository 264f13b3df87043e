"""Watch an op's launches on a GPU, so that a failure names its kernel and, in Triton, its line."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from ...exceptions import advise, caller, is_explained
from ...hardware.specs.records import DeviceInfo
from ...hardware.specs.sizes import GIB
from ...hardware.specs.vendors import NVIDIA
from ...launch.device import Device, machine_of
from ...launch.naming import logging_launches
from ..learning.unrolling import Unrolling
from ..oracles.results import Outcome
from . import errors
from .layouts import Tiled

if TYPE_CHECKING:
    from ..learning.growth import Growth
    from ..learning.subject import Check
    from ..probes.axes.variations import Sighting
    from .in_process import Observer, Run

__tracebackhide__ = is_explained

# A launch is evaluated if a storage has this many bytes. The least that 32 bits cannot reach is
# 2^31, but a counter may overflow at half of that.
_LARGE_BYTES = GIB
_SMALL_BINARY = 2**18  # A kernel of this many bytes takes about a second to compile.


def observers(device: Device) -> "list[Observer]":
    """Return what watches each run on the device, outermost first."""
    if device.emulated:
        return []
    info = machine_of(device).device
    previewing = partial(_previewing, info, Unrolling(_SMALL_BINARY, times=3))
    return [partial(_naming, info), previewing] if info.vendor == NVIDIA.name else [previewing]


@contextmanager
def _naming(device: DeviceInfo, run: "Run", outcome: Outcome) -> Iterator[None]:
    with logging_launches(device, wait=True) as log:
        yield
    if log and outcome.fatal:
        outcome.notes += log.fault_notes()
    elif log and outcome.bad_launch:
        outcome.notes += log.refusal_notes()


def _can_evaluate() -> bool:
    """Whether an op may have used Triton, and the evaluator can be loaded. If it cannot, say so."""
    if not (sys.modules.get("triton") and sys.modules.get("torch")):
        return False
    try:
        from ...triton.capture import on_gpu  # noqa: F401
    except ImportError as error:
        _advise_unevaluated(f"it needs torch 2.4 or later: {error}")
        return False
    return True


def _advise_unevaluated(why: str) -> None:
    advise(f"gpu_check goes on without its Triton evaluator, so may name no line: {why}", *caller())


@contextmanager
def _previewing(
    device: DeviceInfo, unrolling: Unrolling, run: "Run", outcome: Outcome
) -> Iterator[None]:
    if not _can_evaluate():
        yield
        return
    from ...triton.capture.on_gpu import previewing

    # An autotuner chooses on the user's own example, and at no other size.
    with previewing(device, _LARGE_BYTES, benchmarks=run.key == "example") as preview:
        yield
    outcome.seconds = max(0, outcome.seconds - preview.seconds)
    if (preview.fault or preview.illegal_launch) and not errors.note_fault(outcome):
        outcome.fault, outcome.bad_launch = preview.fault, preview.illegal_launch
        outcome.overflow = preview.overflows
    elif preview.obstacle and not outcome.refusal:
        _advise_unevaluated(preview.obstacle)
    # Every run notes its kernels' sizes, but only one along a growing axis is judged by them.
    unrolled = unrolling.obstacle(preview.kernel2bytes)
    if not outcome.problem and any(isinstance(each, Tiled) for each in run.layouts.values()):
        outcome.obstacle = unrolled
        outcome.safe_factor = unrolling.safe_factor(preview.kernel2bytes)


def evaluate_only(check: "Check", growth: "Growth", passed: int, length: int) -> "Sighting | None":
    """Evaluate the op's Triton launches at a length that cannot be run, if that can be done.

    `passed` is the greatest length that has really run.
    """
    real, example = check.runner, check.example
    is_torch = all(each.framework.name == "torch" for each in example.toolkits)
    if real.device.emulated or real.lost or not is_torch or not _can_evaluate():
        return None
    from ...triton.capture.on_gpu import evaluating_only
    from ..probes.axes.variations import Sighting
    from .dry import DryRunner, UntouchedMemory
    from .in_process import Run

    allocate = partial(UntouchedMemory(real.device).allocate, example.toolkit)
    watch = partial(evaluating_only, machine_of(real.device).device, allocate)
    runner = DryRunner(real.device, example, real.journal, watch, growth.axes.named)
    runner.name2weights = real.name2weights
    # The first two show whether a kernel is unrolled along the axes.
    for each in growth.lengths[0], max(passed, growth.lengths[1]), length:
        run = Run(
            f"evaluate {growth.axes.members} {each}",
            growth.layouts(each),
            need=min(real.room(), GIB),
            windows=lambda name, shape: {axis: [range(1)] for axis in range(len(shape))},
            weights=partial(growth.weights, each),
        )
        outcome = runner.run(run)
        real.lost = runner.lost
        if runner.lost or runner.has_unrolled or not runner.has_launched:
            return None
    outcome.notes.append("this size could not be run, so the launch was evaluated and not made")
    return Sighting(length, False, run, outcome)
