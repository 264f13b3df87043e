"""Give a reproducer the poison, and the guard zones or the fence, that make its failure show."""

import math
from dataclasses import dataclass

from ....hardware.specs.vendors import AMD
from ....launch.device import machine_of
from ...call.argument import VECTOR_BYTES
from ...call.example import Example
from ...oracles.difference import Wrong
from ...run.memory.kinds import FencedMemory, GuardedMemory
from ...run.outcome import Status
from ...run.runner import Runner
from ...steps import Observation
from ..failures import symptom_of
from . import helpers
from .script import Script

_SMALL_BYTES, _SMALL_BLOCKS = 2**20, 256  # A pool has many holes that would fit a small array.


@dataclass(frozen=True)
class Poisoning:
    """What the failing call of a script needs around and in its arrays."""

    runner: Runner
    probe: str
    failed: Observation

    @property
    def example(self) -> Example:
        return self.runner.example

    @property
    def is_fenced(self) -> bool:
        """Whether the script must make a stray access fault, as it may change no result.

        That needs torch on CUDA. A write that guard zones have shown is left to them.
        """
        outcome, variation = self.failed.outcome, self.failed.variation
        if outcome.status not in (Status.FAULT, Status.OVERFLOW) or variation.mode.stream:
            return False
        is_in_zone = self._is_guarded and not (outcome.fatal or outcome.evaluated)
        if outcome.status is Status.FAULT and is_in_zone:
            return False
        on_gpu = all(each.prefix == "torch" and each.wait_source for each in self.example.toolkits)
        return on_gpu and machine_of(self.runner.device).device.vendor != AMD.name

    def define_fence(self, script: Script) -> None:
        """The evaluator finds an access just one element out, which alignment would hide."""
        alignment = 1 if self.failed.outcome.evaluated else VECTOR_BYTES
        script.imports(helpers.FENCE_IMPORTS)
        script.define(f"ALIGNMENT = {alignment}\n{helpers.FENCE}")

    @property
    def _may_stray(self) -> bool:
        """Whether poison may be behind the failure. If not, the script is shorter without it."""
        differences = self.failed.verdict.differences
        if not differences:
            return self.failed.outcome.status is not Status.BROKEN
        is_poison = symptom_of(self.probe, self.failed) is Wrong.POISON
        return is_poison or any(math.isinf(each.error) for each in differences)

    @property
    def _is_guarded(self) -> bool:
        memory = self.failed.variation.memory
        is_poisoned = isinstance(memory, GuardedMemory) and memory.poisons
        return is_poisoned or isinstance(memory, FencedMemory)

    @property
    def has_zones(self) -> bool:
        return (
            self._may_stray and self._is_guarded and self.example.is_mutable and not self.is_fenced
        )

    @property
    def checks_zones(self) -> bool:
        is_fault = self.failed.outcome.status is Status.FAULT
        return is_fault and self.has_zones

    def gaps(self) -> dict[str, str]:
        """Return what lies around each argument, as source text.

        An op that strays past both its input and its output would copy one NaN onto another, so the
        zones that it may write to hold numbers.
        """
        if not self.has_zones:
            return {}
        written = self.failed.variation.mode.in_place if self.checks_zones else ()
        name2gap = {}
        for number, each in enumerate(self.failed.variation.arguments):
            name2gap[each.name] = "numpy.nan" if each.kind in "fc" else "0"
            if each.name in written:
                name2gap[each.name] = "1" if each.kind == "b" else str(3 + number % 100)
            elif each.kind in "iub" and not self.example.name2sample[each.name].any():
                name2gap[each.name] = "1"
        return name2gap

    def decorators(self, script: Script) -> list[str]:
        """Return those that make the op's `empty` give NaN, and put zones around its arrays."""
        toolkit = self.example.toolkit
        if not (self._may_stray and toolkit.empty_sources):
            return []
        moving, makers = "", toolkit.empty_sources
        if self.has_zones:
            gap = "77" if self.checks_zones else "numpy.nan if 'float' in str(made.dtype) else 0"
            flat = f"guarded(made, int(numpy.prod(made.shape)), {gap})"
            moving = helpers.MOVING.format(view=toolkit.view_like_source(flat, "made"))
            makers += toolkit.zeros_sources
        script.imports("from unittest import mock")
        tracing = helpers.TRACING if toolkit.prefix == "torch" else ""
        data = toolkit.data_source("array")
        script.define(helpers.POISONED.format(tracing=tracing, moving=moving, data=data))
        return [f"@poisoned({owner}, {name!r})" for owner, name in makers]

    def pool_lines(self) -> list[str]:
        """Return a line that leaves NaN in a GPU's pool, for what native code allocates."""
        outcome, toolkit = self.failed.outcome, self.example.toolkit
        names = (each.name for each in self.failed.verdict.differences)
        wrong = next(filter(None, map(outcome.results.get, names)), None)
        if not (self._may_stray and wrong and toolkit.has_streams):
            return []
        nbytes, blocks = wrong.size * wrong.itemsize, _SMALL_BLOCKS
        if nbytes > _SMALL_BYTES:  # One block, from which the pool cuts all that the op allocates.
            nbytes = 2 * sum(each.size * each.itemsize for each in outcome.results.values())
            blocks = 1
        # Every byte is 0xFF, which is a NaN in each float.
        full = toolkit.full_source(toolkit.values_source("0", "uint8"), nbytes, "255")
        return [f"[{full} for _ in range({blocks})]  # Freed at once, so new arrays start as NaN."]
