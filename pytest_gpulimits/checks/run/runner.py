"""Make a check's runs: reserve their memory, choose their backend, and survive their faults."""

import gc
from collections import deque
from contextlib import nullcontext
from functools import cached_property
from typing import TYPE_CHECKING

from ... import frameworks
from ...exceptions import is_explained
from ...hardware.cores import spare_cores, workers
from ...hardware.specs.sizes import format_size
from ...launch import current
from ...launch.device import Device
from ...sanitizer import job
from ..call.example import Example
from .caller import Caller
from .forked import Forked
from .in_process import InProcess
from .inspection import Inspected
from .journal import PREPARING, Journal
from .launches import can_compile_ahead
from .memory.kinds import RealMemory
from .outcome import Outcome, Status
from .variation import Backend, Variation

if TYPE_CHECKING:
    from .preparing import Preparer

__tracebackhide__ = is_explained

# A run that needs less is not worth a claim, as an ordinary test without a marker makes none.
_UNCLAIMED_BYTES = 2**27
# The share of the room that can be claimed beside other workers, whose contexts take some.
_CLAIMABLE_SHARE = 0.85
_CONTENDED_BYTES = 2**31  # Few runs of this size fit side by side.
_MOST_THREADS = 12  # About a sixth of a compilation holds the GIL, so more would only wait.


class GpuLost(Exception):
    """An earlier run has left the GPU unusable, and there is no new process to go on in."""


class Runner:
    """Every call that a check makes to the op goes through `run`.

    Attributes:
        room: The most real memory that a run may need.
        lost: The fault that has left this process's GPU unusable.
        upcoming: The calls that a probe has announced, and whose kernels may not yet be compiled.
        _uses_triton: Whether a run has launched a Triton kernel.
    """

    def __init__(self, device: Device, example: Example, journal: Journal) -> None:
        self.device, self.example, self.journal = device, example, journal
        self.caller = Caller(example)
        limits = [each.framework.pool_limit() for each in example.toolkits]
        self.room = max(_UNCLAIMED_BYTES, min([current.reservable(), *filter(None, limits)]))
        self.lost: str | None = None
        self.upcoming = deque[Variation]()
        self._uses_triton = False

    def run(self, variation: Variation) -> Outcome:
        """Return the run's outcome. One that has ended a process is not made again."""
        key = variation.key
        if key in self.journal.key2death:
            return self.journal.key2death[key]
        self.recover()
        if self.lost:
            raise GpuLost(self.lost)
        outcome = self._prepare_and_run(variation)
        self._uses_triton |= bool(outcome.triton.variants)
        more = min(2 * variation.need, int(_CLAIMABLE_SHARE * self.room))
        ran_out = outcome.status is Status.NO_MEMORY and isinstance(variation.memory, RealMemory)
        if ran_out and more > max(variation.need, _UNCLAIMED_BYTES):
            # The op has needed more than was predicted, and other tests may have had the rest.
            outcome = self._run_with(variation, more)
        if outcome.fatal or outcome.status is Status.TIMEOUT:
            self.journal.key2death[key] = outcome
        if outcome.fatal:
            self.lost = outcome.text
        return outcome

    def recover(self) -> None:
        """After a fault, go on in a new process. Return if there was none, or that cannot be."""
        if self.lost:
            self.journal.restart()

    def _prepare_and_run(self, variation: Variation) -> Outcome:
        """Compile first if there are cores for that, or if other tests may wait for the memory."""
        threads = min(spare_cores(), _MOST_THREADS)
        holds_others_up = self._uses_triton and variation.need >= _CONTENDED_BYTES and workers() > 1
        if not (self._can_prepare(variation) and (holds_others_up or threads > 1)):
            return self._run_with(variation, variation.need)
        if not holds_others_up:
            outcome = self._run_with(variation, variation.need, may_compile=False)
            if outcome.status is not Status.UNCOMPILED:
                return outcome
        return self._prepare(variation, threads) or self._run_with(variation, variation.need)

    def _can_prepare(self, variation: Variation) -> bool:
        mode, is_torch = variation.mode, self.example.is_torch
        if self.device.emulated or job.here or mode.evaluated or mode.sanitizer or mode.stream:
            return False
        return is_torch and self.journal.may_rehearse and can_compile_ahead()

    @cached_property
    def _preparer(self) -> "Preparer":
        from .preparing import Preparer

        return Preparer(self.device, self.caller)

    def _prepare(self, variation: Variation, threads: int) -> Outcome | None:
        from .preparing import UnsafeRehearsal

        try:
            with self.journal.surviving(PREPARING):
                return self._preparer.prepare(variation, self.upcoming, threads)
        except UnsafeRehearsal as error:
            self.journal.may_rehearse = False
            self.journal.restart()
            self.lost = f"in a rehearsal {error}"
            raise GpuLost(self.lost) from None

    def _run_with(self, variation: Variation, need: int, *, may_compile: bool = True) -> Outcome:
        """Wait in the ledger for that much memory, and make the run."""
        large = need > _UNCLAIMED_BYTES
        with current.reserving(need) if large else nullcontext(True) as granted:
            if not granted:
                return Outcome(Status.NO_MEMORY, f"{format_size(need, round_up=True)} was not free")
            with self.journal.surviving(variation.key):
                outcome = self._backend(variation, may_compile).run(variation)
            if not outcome.fatal:
                self._free(empty_pools=large, has_raised=not outcome.is_ok)
        return outcome

    def _backend(self, variation: Variation, may_compile: bool) -> Backend:
        if variation.mode.evaluated:
            from .dry import Dry

            return Inspected(Dry(self.device, self.caller), self.device, self.journal)
        here = Inspected(
            InProcess(self.device, self.caller, may_compile), self.device, self.journal
        )
        can_fork = all(each.survives_fork for each in self.example.toolkits)
        return Forked(here) if self.device.emulated and can_fork and variation.mode.forks else here

    def _free(self, *, empty_pools: bool, has_raised: bool) -> None:
        """Empty the pools after a large run, so that cached blocks stay within the reservation."""
        for framework in frameworks.loaded():
            framework.release_intercepted()
        for toolkit in self.example.toolkits if empty_pools else ():
            in_use = 0 if toolkit.framework.on_host else toolkit.framework.pool().in_use or 0
            if in_use > _UNCLAIMED_BYTES * (1 if has_raised else 4):
                gc.collect()  # A reference cycle holds some.
            toolkit.framework.empty_pool()
