"""Compile a run's Triton kernels before it is made: side by side, and with no memory reserved.

The op is first rehearsed, on addresses alone, to learn which kernels it needs. This imports torch
and Triton, so it is loaded only when it is needed.
"""

import math
from collections import deque
from dataclasses import dataclass, replace

from ...exceptions import UnsupportedError, is_explained, is_out_of_memory
from ...frameworks.protocol import Array
from ...frameworks.toolkits import Toolkit
from ...hardware.memory.hollow_memory import HollowMemory
from ...hardware.specs.sizes import GIB
from ...launch.device import Device, machine_of
from ...machine.usage import usage
from ...triton.capture.ahead import compile_all
from ...triton.capture.rehearsal import Rehearsal, rehearsing
from ...triton.capture.tensors import MOST_INTEGER_BYTES
from ...triton.capture.tuning import steering
from ..call.argument import Argument
from . import errors
from .caller import Caller
from .dry import UntouchedMemory
from .launches import LARGE_BYTES, WatchedLaunches, bug_in
from .memory.allocators import MARGIN_BYTES, RunAllocator
from .outcome import Outcome
from .variation import Variation

__tracebackhide__ = is_explained

_REAL_BYTES = 2**22  # Floats that are computed are no larger.
_LEAST_RANGE, _FILLER_BYTES = 16 * GIB, 2**26
_KERNELS_PER_THREAD = 8  # In one batch, so that it ends well within a run's time limit.


class UnsafeRehearsal(Exception):
    """A rehearsal has faulted, or has left wrong values behind. Only a new process is sound."""


class _SharedAddresses(UntouchedMemory):
    """All large arrays lie on one hollow range, as mapping one for each would take long."""

    _range: HollowMemory | None = None

    def allocate(self, toolkit: Toolkit, nbytes: int) -> Array:
        framework = toolkit.framework
        if nbytes <= _REAL_BYTES:
            return framework.empty(nbytes, framework.dtype("uint8"))
        if self._range is None or self._range.nbytes < nbytes:
            size, virtual = max(2 * nbytes, _LEAST_RANGE), self.virtual(toolkit)
            self._range = HollowMemory(virtual, size, [], MARGIN_BYTES, _FILLER_BYTES, usage.add)
        return framework.over(
            _Start(self._range, self._range.address, nbytes), framework.dtype("uint8")
        )

    def flat(self, argument: Argument, size: int) -> Array:
        if argument.kind not in "fc" and size * argument.itemsize <= MOST_INTEGER_BYTES:
            return RunAllocator.flat(self, argument, size)  # Its values are needed.
        return super().flat(argument, size)


@dataclass
class _Start:
    """The first `nbytes` of some memory, which it keeps mapped."""

    whole: HollowMemory
    address: int
    nbytes: int


class Preparer:
    """Prepares the runs of one check."""

    def __init__(self, device: Device, caller: Caller) -> None:
        self._device, self._caller = device, caller
        self._memory = _SharedAddresses(device)

    def prepare(
        self, variation: Variation, upcoming: deque[Variation], threads: int
    ) -> Outcome | None:
        """Compile the run's kernels, and with them those of some `upcoming` runs, which it takes.

        If the evaluator finds a bug in a large launch, return that, as the run need not be made.
        """
        own, bug = self._rehearse(variation, LARGE_BYTES)
        if bug:
            return bug
        kernels = own.uncompiled
        while own.uncompiled and upcoming and 1 < threads > len(kernels) / _KERNELS_PER_THREAD:
            kernels = kernels + self._rehearse(upcoming.popleft(), math.inf)[0].uncompiled
        compile_all(kernels, threads)
        return None

    def _rehearse(
        self, variation: Variation, least_bytes: float
    ) -> tuple[Rehearsal, Outcome | None]:
        """An error of the op's only ends its rehearsal. The run itself will meet it again."""
        try:
            watched, outcome = self._call(variation, least_bytes)
        except Exception as error:
            if isinstance(error, UnsupportedError) or is_out_of_memory(error):
                return Rehearsal(), None
            raise
        rehearsal = watched.preview if isinstance(watched.preview, Rehearsal) else Rehearsal()
        if outcome.fatal:
            raise UnsafeRehearsal(outcome.text)
        if rehearsal.has_left_wrong_values():
            raise UnsafeRehearsal("the op has kept values that were not computed")
        return rehearsal, watched.explain(Outcome()) if bug_in(rehearsal) else None

    def _call(self, variation: Variation, least_bytes: float) -> tuple[WatchedLaunches, Outcome]:
        memory, watched = self._memory, WatchedLaunches()
        mode = replace(variation.mode, stream=None, raises=False)
        caller = Caller(self._caller.example)  # The gradients that it draws have no values.
        caller.name2upstream.update(self._caller.name2upstream)
        arrays = [memory.build(layout) for layout in variation.layouts]
        info, toolkit = machine_of(self._device).device, caller.example.toolkit

        def call() -> None:
            number = mode.tuning if isinstance(mode.tuning, int) else 0
            with (
                steering(number) as watched.tuning,
                rehearsing(info, lambda n: memory.allocate(toolkit, n), least_bytes) as rehearsal,
            ):
                watched.preview = rehearsal
                caller.call(mode, arrays, memory.build)

        with caller.prepared(mode):
            return watched, errors.attempt(self._device, call)
