"""Give a reproducer the poison and the guard zones that have shown a failure in the check."""

import math
from dataclasses import dataclass

from ...call.example import Example
from ...oracles.difference import Wrong
from ...run.memory.kinds import FencedMemory, GuardedMemory
from ...run.outcome import Status
from ...steps import Observation
from ..failures import symptom_of
from . import helpers
from .script import Script

_SMALL_BYTES, _SMALL_BLOCKS = 2**20, 256  # A pool has many holes that would fit a small array.


@dataclass(frozen=True)
class Poisoning:
    """What the failing call of a script needs around and in its arrays."""

    example: Example
    probe: str
    failed: Observation

    @property
    def _may_stray(self) -> bool:
        """Whether poison may be behind the failure. If not, the script is shorter without it."""
        differences = self.failed.verdict.differences
        if not differences:
            return self.failed.outcome.status is not Status.BROKEN
        is_poison = symptom_of(self.probe, self.failed) is Wrong.POISON
        return is_poison or any(math.isinf(each.error) for each in differences)

    @property
    def _has_zones(self) -> bool:
        memory = self.failed.variation.memory
        is_guarded = isinstance(memory, GuardedMemory) and memory.poisons
        return self._may_stray and (is_guarded or isinstance(memory, FencedMemory))

    @property
    def checks_zones(self) -> bool:
        is_fault = self.failed.outcome.status is Status.FAULT
        return is_fault and self._has_zones and self.example.is_mutable

    def gaps(self) -> dict[str, str]:
        """Return what lies around each argument, as source text.

        An op that strays past both its input and its output would copy one NaN onto another, so the
        zones that it may write to hold numbers.
        """
        if not self._has_zones:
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
        """Return those that make the op's `empty` and its like give NaN."""
        toolkit = self.example.toolkit
        if not (self._may_stray and toolkit.empty_sources):
            return []
        moving = ""
        if self.checks_zones:
            flat = "guarded(array, int(numpy.prod(array.shape)), 77)"
            moving = f"\n        array = {toolkit.view_like_source(flat, 'array')}"
            moving += " if 'bool' not in str(array.dtype) else array"
        script.imports("from unittest import mock")
        script.define(helpers.POISONED.format(moving=moving, data=toolkit.data_source("array")))
        return [f"@poisoned({owner}, {name!r})" for owner, name in toolkit.empty_sources]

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
