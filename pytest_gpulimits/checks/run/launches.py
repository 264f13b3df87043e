"""Watch an op's launches on a GPU, so that a failure names its kernel and, in Triton, its line."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ...exceptions import advise, caller, is_explained
from ...hardware.specs.sizes import GIB
from ...hardware.specs.vendors import NVIDIA
from ...launch.device import Device, machine_of
from ...launch.naming import LaunchLog, logging_launches
from . import errors
from .outcome import Outcome, Status, TritonKernels
from .variation import Mode

if TYPE_CHECKING:
    from ...triton.capture.on_gpu import Preview
    from ...triton.capture.tuning import Tuning
    from ...triton.capture.watch import Watch

__tracebackhide__ = is_explained

# A launch is evaluated if a storage has this many bytes. The least that 32 bits cannot reach is
# 2^31, but a counter may overflow at half of that.
LARGE_BYTES = GIB


@dataclass
class WatchedLaunches:
    """What was seen of one call's launches: by the driver, and by the Triton evaluator."""

    log: LaunchLog | None = None
    preview: "Preview | None" = None
    tuning: "Tuning | None" = None

    def explain(self, outcome: Outcome) -> Outcome:
        """Return the call's outcome with what was seen. The evaluator may have stopped the op."""
        if preview := self.preview:
            if preview.must_compile and not outcome.fatal:
                return Outcome(Status.UNCOMPILED)
            if bug := bug_in(preview):
                outcome = errors.wait_for_fault() or bug
            elif preview.obstacle and outcome.is_ok:
                _advise_unevaluated(preview.obstacle)
            triton = TritonKernels(frozenset(preview.variants), dict(preview.kernel2bytes))
            seconds = max(0, outcome.seconds - preview.seconds)
            outcome = replace(outcome, triton=triton, seconds=seconds)
        if tuning := self.tuning:
            chosen = tuple(dict.fromkeys(tuning.chosen))
            triton = replace(outcome.triton, configurations=tuning.most, chosen=chosen)
            outcome = replace(outcome, triton=triton)
        if self.log and outcome.fatal:
            can_trace = bool(self.log.launches)
            return replace(outcome, notes=tuple(self.log.fault_notes()), can_trace=can_trace)
        if self.log and outcome.status is Status.BAD_LAUNCH:
            limit = outcome.limit or self.log.broken_limit
            return replace(outcome, notes=tuple(self.log.refusal_notes()), limit=limit)
        return outcome


def bug_in(watch: "Watch") -> Outcome | None:
    """Return the outcome for the bug that the Triton evaluator has found, if it has found one."""
    if watch.fault:
        status = Status.OVERFLOW if watch.overflows else Status.FAULT
        return Outcome(status, watch.fault, site=watch.site)
    if watch.illegal_launch:
        return errors.bad_launch(watch.illegal_launch, watch.broken_limit)
    return None


@contextmanager
def watching_launches(
    device: Device, mode: Mode, *, may_compile: bool = True
) -> Iterator[WatchedLaunches]:
    """Watch the launches in the block. A bug that the Triton evaluator finds ends the block."""
    watched = WatchedLaunches()
    with ExitStack() as stack:
        if sys.modules.get("triton"):
            from ...triton.capture.tuning import steering

            watched.tuning = stack.enter_context(steering(mode.tuning or 0))
        if not device.emulated:
            info = machine_of(device).device
            if info.vendor == NVIDIA.name:
                watched.log = stack.enter_context(logging_launches(info, wait=mode.traced))
            if can_evaluate():
                from ...triton.capture.on_gpu import previewing

                least_bytes = 0 if mode.previewed else LARGE_BYTES
                preview = previewing(info, least_bytes, may_compile=may_compile)
                watched.preview = stack.enter_context(preview)
        yield watched


def can_evaluate() -> bool:
    """Whether an op may have used Triton, and the evaluator can be loaded. If it cannot, say so."""
    if not (sys.modules.get("triton") and sys.modules.get("torch")):
        return False
    try:
        from ...triton.capture import on_gpu  # noqa: F401
    except ImportError as error:
        _advise_unevaluated(f"it needs torch 2.4 or later: {error}")
        return False
    return True


def can_compile_ahead() -> bool:
    if not can_evaluate():
        return False
    from ...triton.capture.ahead import is_supported

    return is_supported()


def _advise_unevaluated(why: str) -> None:
    advise(f"gpu_check goes on without its Triton evaluator, so may name no line: {why}", *caller())
