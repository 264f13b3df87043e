"""On a GPU, find the line of a Triton kernel's stray access, by evaluating its launches."""

from dataclasses import replace

from ...hardware.specs.sizes import GIB
from ..oracles.difference import Wrong
from ..run.layouts import Dense
from ..run.memory.kinds import RealMemory
from ..run.outcome import Outcome, Status
from ..run.runner import Runner
from ..run.variation import Variation
from ..steps import Observation
from .changes import changes_in


def with_line(runner: Runner, failed: Observation) -> Observation:
    """Return the failure with the line and the argument that a dry run gives, if it gives any."""
    variation, outcome, example = failed.variation, failed.outcome, runner.example
    has_poison = any(each.kind is Wrong.POISON for each in failed.verdict.differences)
    if outcome.site or outcome.evaluated or not (has_poison or outcome.status is Status.FAULT):
        return failed
    is_torch = all(each.framework.name == "torch" for each in example.toolkits)
    if runner.lost or not (outcome.triton.variants and is_torch):
        return failed
    found = _evaluate(runner, variation)
    if not found.site:
        return failed
    if changes_in(replace(variation, memory=RealMemory()), example.arguments, ""):
        # An access that strays on the example too does not explain why only this call fails.
        dense = tuple(Dense(each) for each in example.arguments)
        plain = Variation("the example", dense)
        if variation.mode.upstream is None:
            plain = plain.in_mode(upstream=None)
        if runner.lost or _evaluate(runner, plain).site == found.site:
            return failed
    located = replace(outcome, site=found.site, notes=(found.text,))
    return replace(failed, evidence=replace(failed.evidence, outcome=located))


def _evaluate(runner: Runner, variation: Variation) -> Outcome:
    dry = variation.in_mode(evaluated=True, every_access=True, near_misses=True, stream=None)
    return runner.run(replace(dry, need=min(variation.need, GIB)))
