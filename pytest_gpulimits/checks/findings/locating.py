"""On a GPU, find the line of a Triton kernel's stray access, by evaluating its launches."""

import math
from dataclasses import replace

from ...hardware.specs.sizes import GIB
from ..call.example import Example
from ..oracles.difference import Wrong
from ..run.layouts import Dense
from ..run.memory.kinds import RealMemory
from ..run.outcome import Outcome, Status
from ..run.runner import Runner
from ..run.variation import Variation
from ..steps import Observation
from .changes import changes_in
from .failures import symptom_of


def with_line(runner: Runner, probe: str, failed: Observation) -> Observation:
    """Return the failure with the line and the argument that a dry run gives, if it gives any."""
    variation, outcome, example = failed.variation, failed.outcome, runner.example
    can_evaluate = example.is_torch and bool(outcome.triton.variants) and not runner.lost
    if outcome.site or outcome.evaluated or not can_evaluate:
        return failed
    is_varied = bool(changes_in(replace(variation, memory=RealMemory()), example.arguments, probe))
    is_stray = symptom_of(probe, failed) in (Wrong.POISON, Status.FAULT)
    if not (is_stray or (is_varied and _has_wrong_nan(failed))):
        return failed
    found = _evaluate(runner, variation)
    if not found.site:
        return failed
    # An access that strays on the example too does not explain why only this call fails.
    if is_varied and _evaluate(runner, _on_example(example, variation)).site == found.site:
        return failed
    located = replace(outcome, site=found.site, notes=(found.text,))
    return replace(failed, evidence=replace(failed.evidence, outcome=located))


def _has_wrong_nan(failed: Observation) -> bool:
    """Guard zones hold NaN, so a read from one shows as an infinite error."""
    return any(math.isinf(each.error) for each in failed.verdict.differences)


def _on_example(example: Example, variation: Variation) -> Variation:
    plain = Variation("the example", tuple(Dense(each) for each in example.arguments))
    return plain if variation.mode.upstream else plain.in_mode(upstream=None)


def _evaluate(runner: Runner, variation: Variation) -> Outcome:
    dry = variation.in_mode(evaluated=True, every_access=True, near_misses=True, stream=None)
    return runner.run(replace(dry, need=min(variation.need, GIB)))
