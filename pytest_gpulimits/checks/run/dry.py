"""The backend that evaluates an op's Triton launches, and computes no values.

It serves `--gpu-dry-run`, and on a GPU the sizes that are too large or too slow to run. This
imports torch and Triton, so it is loaded only when it is needed.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial

from ...exceptions import UnsupportedError, is_explained
from ...frameworks.protocol import Array
from ...frameworks.toolkits import Toolkit
from ...frameworks.toolkits.numpy import Measurement
from ...hardware.memory.hollow_memory import HollowMemory
from ...launch import current
from ...launch.device import Device, machine_of
from ...machine.usage import usage
from ...triton.capture import tensors
from ...triton.capture.on_gpu import evaluating_only
from ...triton.capture.watch import NEAR_BYTES, Watch
from ...triton.dry.dry_run import DryRun
from ..call.argument import Argument
from ..oracles.results import Result
from . import errors
from .caller import Caller, Given
from .compiled import compile_launches
from .launches import bug_in
from .layouts import Dense, Shifted, Spread
from .memory.allocators import MARGIN_BYTES, RunAllocator
from .outcome import Outcome, Status, TritonKernels
from .variation import Mode, Variation

__tracebackhide__ = is_explained

_LARGE_BYTES = 2**31  # No 32-bit offset can overflow within a smaller storage.
_FILLER_BYTES = 2**26


class UntouchedMemory(RunAllocator):
    """Addresses with next to no memory behind them. Gaps are left as they are."""

    def allocate(self, toolkit: Toolkit, nbytes: int) -> Array:
        """Return that many bytes: on the host pages that are not yet written, on a GPU filler."""
        framework = toolkit.framework
        if self.device.emulated:
            return tensors.untouched(nbytes)
        if nbytes <= tensors.MOST_INTEGER_BYTES:
            return framework.empty(nbytes, framework.dtype("uint8"))
        virtual = self.virtual(toolkit)
        memory = HollowMemory(virtual, nbytes, [], MARGIN_BYTES, _FILLER_BYTES, usage.add)
        return framework.over(memory, framework.dtype("uint8"))

    def flat(self, argument: Argument, size: int) -> Array:
        return self.allocate(argument.toolkit, size * argument.itemsize).view(argument.values.dtype)

    def real_parts(self, flat: Array, argument: Argument) -> list[Array]:
        return []

    def build(self, layout: Dense) -> Array:
        """Build the layout, but write its values only if there are few enough to compute with."""
        argument = layout.argument
        if isinstance(layout, Shifted):
            return replace(layout, real=True).build(self)
        flat = self.flat(argument, layout.reach)[layout.offset :]
        array = argument.toolkit.view(flat, layout.shape, layout.strides)
        if not tensors.is_affordable(array):
            tensors.forget_values(array)
        elif isinstance(layout, Spread):
            argument.framework.write(array, ..., argument.values)
        else:
            return layout.build(self)
        return array


@dataclass(frozen=True)
class Dry:
    device: Device
    caller: Caller

    def run(self, variation: Variation) -> Outcome:
        memory, mode = UntouchedMemory(self.device), variation.mode
        try:
            arrays = [memory.build(layout) for layout in variation.layouts]
        except UnsupportedError as error:
            return Outcome(Status.OBSTACLE, str(error))
        watch, given = Watch(), list[Given]()

        def call() -> None:
            nonlocal watch
            with self._watching(memory, mode)() as watch:
                if not mode.near_misses:
                    watch.slack = NEAR_BYTES
                given.extend(self.caller.call(mode, arrays, memory.build))

        with self.caller.prepared(mode):
            judged_by = None if mode.forgives_errors else self.caller.example.toolkit
            outcome = errors.attempt(self.device, call, judged_by=judged_by)
        if outcome.fatal:  # Other kernels have run on memory that holds no values.
            return Outcome(Status.OBSTACLE, outcome.text, fatal=True)
        if mode.raises and not outcome.is_ok:
            if watch.compile_error:  # No dry run is to blame: a GPU would raise it too.
                raise watch.compile_error
            if outcome.status in (Status.REFUSED, Status.BROKEN):
                text = outcome.text.removeprefix("the op raises ")
                return Outcome(Status.OBSTACLE, f"the op cannot be dry run, as it raises {text}")
        if outcome.status is Status.BROKEN and mode.forgives_errors:
            # It may only have met something that is not pretended.
            return Outcome(Status.OBSTACLE, f"in a dry run {outcome.text}")
        if mode.compiled and outcome.is_ok and watch.launches and not bug_in(watch):
            outcome = compile_launches(watch, mode.compiled, machine_of(self.device).device)
        elif watch.has_ended or outcome.is_ok:
            outcome = bug_in(watch) or _obstacle(watch, mode) or Outcome()
        results = {
            name: Result.unread(name, origin, framework, array)
            for name, origin, framework, array, _ in given
            if framework and outcome.is_ok
        }
        triton = TritonKernels(
            frozenset(watch.variants), dict(watch.kernel2lines), watch.farthest_elements
        )
        measurement = Measurement(watch.arrays)
        outcome = replace(
            outcome, differentiable=tuple(e.name for e in given if e.is_differentiable)
        )
        return replace(
            outcome, results=results, evaluated=True, measurement=measurement, triton=triton
        )

    def _watching(
        self, memory: UntouchedMemory, mode: Mode
    ) -> Callable[[], AbstractContextManager[Watch]]:
        if self.device.emulated:
            dry_run: DryRun = current.dry_runs[-1]
            return dry_run.watching
        allocate = partial(memory.allocate, self.caller.example.toolkit)
        info = machine_of(self.device).device
        return partial(evaluating_only, info, allocate, every_launch=mode.every_access)


def _obstacle(watch: Watch, mode: Mode) -> Outcome | None:
    """Say why an evaluation that has found no bug does not show that there is none."""
    gaps = [each for each in watch.gaps if mode.every_access or each.nbytes >= _LARGE_BYTES]
    if watch.obstacle:
        text = watch.obstacle
    elif not watch.launches:
        text = "the op launches no Triton kernel; check it on a GPU"
    elif gaps:
        text = f"{gaps[0].reason}; check it on a GPU"
    elif not watch.accesses:
        why = watch.gaps[0].reason if watch.gaps else "its launches access no memory"
        text = f"no access of the op could be judged, as {why}"
    else:
        return None
    return Outcome(Status.OBSTACLE, text)
