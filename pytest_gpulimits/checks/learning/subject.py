"""What a check's probes share, and the verdict on a run that should change nothing."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ...hardware.specs.sizes import GIB, format_size
from ..call.example import Example
from ..findings import reproducer
from ..findings.reproducer import Assertion
from ..oracles import comparison
from ..oracles.comparison import Difference
from ..oracles.results import Outcome
from ..run.allocators import GuardedMemory, PaddedMemory, PoisonedMemory
from ..run.in_process import Run, Runner
from ..trials import FAILED, NOT_CHECKED, PASSED, REFUSED, Trial
from .baseline import Baseline

if TYPE_CHECKING:
    from ..call.axis_sets import AxisSet
    from .growth import Growth


def memory_advice(need: int, room: int, purpose: str = "check") -> str:
    """Say how much memory a run needs, rounded up so that a `vram` of that size is enough."""
    return (
        f"{math.ceil(need / GIB)} GiB of real memory would {purpose} it, "
        f"and this test may take {format_size(room)}"
    )


@dataclass
class Check:
    """What a probe is given.

    Attributes:
        named_axes: The axes that the user has said may grow. None leaves that to be guessed.
        growths: What has been learnt of each set of axes, or else the trial that says why not.
    """

    runner: Runner
    baseline: Baseline
    named_axes: "list[AxisSet] | None" = None
    growths: "dict[AxisSet, Growth | Trial]" = field(default_factory=dict)

    @property
    def example(self) -> Example:
        return self.runner.example

    @cached_property
    def between_zones(self) -> tuple[Outcome, Difference | None]:
        """The example's run with NaN on both sides of every array, and where it is wrong."""
        outcome = self.runner.run(run := Run("bounds", memory=GuardedMemory))
        return outcome, self.unwritten(run, outcome) or self.baseline.difference(outcome)

    def unwritten(self, run: Run, outcome: Outcome) -> Difference | None:
        """Find poison in the results of a run between guard zones.

        A NaN that the op computes may have the same bits as poison. So the run is made again on
        memory that holds zeros, and a value that is NaN there too does not count.
        """
        suspects = list(filter(comparison.poison_in, outcome.results.values()))
        zeros = replace(run, key=f"{run.key} in zeros", memory=PaddedMemory)
        zeroed = self.runner.run(zeros).results if suspects else {}
        for each in suspects:
            again = zeroed.get(each.name)
            computed = np.isnan(again.values) if again and again.shape == each.shape else np.False_
            mask = np.asarray(each.unwritten) & ~computed
            if found := comparison.poison_in(replace(each, unwritten=mask)):
                return found
        return None

    @cached_property
    def _poisoned(self) -> Outcome:
        return self.runner.run(Run("poisoned", memory=PoisonedMemory))

    def leftover(self, name: str) -> Difference | None:
        """Find values of the example's result that are only what its memory held before.

        Such values agree from run to run while a pool hands out the same block. Swapping the
        allocator is slow, so they are looked for only once the result has differed.
        """
        found = self.baseline.difference(self._poisoned, {name: self.baseline.results[name]})
        return found and replace(found, unwritten=True)

    @property
    def strays(self) -> bool:
        """Whether the op reaches outside an array, or leaves one unwritten, on the example."""
        outcome, difference = self.between_zones
        return bool(outcome.failure or difference)

    @property
    def guarded(self) -> type[GuardedMemory]:
        """The memory for a small run. It keeps a bug of `bounds` from failing every probe."""
        return PaddedMemory if self.strays else GuardedMemory

    def try_unchanged(self, probe: str, what: str, run: Run) -> tuple[Trial, Outcome]:
        """Make a run whose results should be the example's, and judge it."""
        outcome = self.runner.run(run)
        difference = self.baseline.difference(outcome)
        if difference and self.strays:
            reason = "even the example's values are unreliable: see what the probe bounds finds"
            return Trial(probe, what, NOT_CHECKED, reason), outcome
        if difference and self.leftover(difference.name):
            reason = (
                f"even on the example, some of {difference.name} is never written; "
                "return only what the op writes"
            )
            return Trial(probe, what, NOT_CHECKED, reason), outcome
        return self.judge(probe, what, run, outcome, difference), outcome

    def judge(
        self, probe: str, what: str, run: Run, outcome: Outcome, difference: Difference | None
    ) -> Trial:
        """Return the trial for a run, given where its results differ."""
        layouts = self.runner.layouts(run)
        trial = Trial(probe, what, PASSED, self.baseline.caveat, max(e.reach for e in layouts))
        if reason := outcome.failure or (difference and difference.text):
            shown = ", ".join(map(str, layouts))
            resized = any(each.shape != each.argument.shape for each in layouts)
            assertions = [] if resized and outcome.fault else self.assertions(outcome, difference)
            poison = reproducer.poisoning(self.runner, outcome, difference)
            script = reproducer.script(self.runner, layouts, assertions, poison=poison)
            details = *outcome.notes, f"smallest seen to fail: {shown}"
            return replace(trial, verdict=FAILED, reason=reason, details=details, reproducer=script)
        if outcome.refusal:
            return replace(trial, verdict=REFUSED, reason=outcome.refusal)
        if outcome.shortage:
            reason = f"{outcome.shortage}; give a smaller example, or more memory"
            return replace(trial, verdict=NOT_CHECKED, reason=reason)
        if outcome.obstacle:
            return replace(trial, verdict=NOT_CHECKED, reason=outcome.obstacle)
        return trial

    def assertions(self, outcome: Outcome, difference: Difference | None) -> list[Assertion]:
        """Return what a reproducer should assert of a run whose results should be the example's.

        After a fault that is every result, as the same stray access may not fault in a script.
        """
        if difference and difference.is_nan and difference.source is None:
            return [Assertion(difference.name, expected=None)]
        baseline, names = self.baseline, [difference.name] if difference else []
        if outcome.fault:
            names = self.comparable(baseline.results)
        return [
            Assertion(name, rtol=baseline.tolerances[name].rtol, has_nan=baseline.has_nan(name))
            for name in names
        ]

    def comparable(self, names: Iterable[str]) -> list[str]:
        """Return those of the results that have values, all finite and the same in every run."""
        baseline = self.baseline
        return [
            name
            for name in names
            if self.runner.compares_values
            and not (baseline.has_nan(name) or name in baseline.unstable)
            and baseline.results[name].values.size
        ]
