"""Look for accesses outside an array, and for results that are left unwritten.

First each argument, and each array that the op allocates, lies between guard zones of NaN. Then
even what a framework's operators allocate inside themselves starts as poison. Last, each array ends
at an unmapped page, which also shows a read whose value goes unused.
"""

from dataclasses import replace

from ..call.axis_sets import listed
from ..learning.subject import Subject
from ..oracles.oracle import Oracle
from ..oracles.same import Same
from ..run.memory.kinds import FencedMemory, GuardedMemory
from ..run.variation import Variation
from ..steps import Steps

_FROM_ZEROS = "the expected values are those of a run with zeros in the place of poison"


def probe(subject: Subject) -> Steps[None]:
    has_failed = yield from with_poison(subject)
    if has_failed or subject.settings.is_dry or not subject.example.is_mutable:
        return
    for name in (*_names(subject), None):
        what = f"{name or 'each array that the op allocates'} before an unmapped page"
        seen = yield subject.vary(what, memory=FencedMemory(name))
        if seen.outcome.fatal:
            return


def with_poison(subject: Subject) -> Steps[bool]:
    """Report the runs with poison, which the baseline has made. Return whether one fails."""
    for call in subject.poisoned:
        call = replace(call, blind_spot=subject.base.blind_spot)
        seen = yield call
        if seen.has_failed and seen.outcome.is_ok:
            culprits = yield from _read_outside(subject, call)
            notes = [f"the op reads outside {listed(culprits)}"] if culprits else []
            if any(each.source is not None for each in seen.verdict.differences):
                notes.append(_FROM_ZEROS)
            yield replace(call, notes=tuple(notes))
        if seen.has_failed:
            return True
    return False


def _names(subject: Subject) -> list[str]:
    return [each.name for each in subject.example.arguments if each.size]


def _read_outside(subject: Subject, call: Variation) -> Steps[list[str]]:
    """Return the arguments whose guard zones reach the results: NaN there differs from zeros."""
    zones, names = call.memory, _names(subject)
    if not isinstance(zones, GuardedMemory):
        return []
    zeroed = replace(zones, zeroed=tuple(names))
    quiet = replace(call, what="zeros around some arguments", memory=zeroed, oracle=Oracle())
    seen = yield quiet.as_experiment(keeps_values=True)
    expected = {
        name: Same(each, subject.tolerances[name])
        for name, each in seen.outcome.results.items()
        if name in call.oracle.name2expected
    }
    culprits = []
    for name in names:
        memory = replace(zones, zeroed=tuple(other for other in names if other != name))
        seen = yield replace(quiet, memory=memory, oracle=Oracle(expected)).as_experiment()
        if any(error > 1 for error in seen.evidence.comparison.name2error.values()):
            culprits.append(name)
    return culprits
