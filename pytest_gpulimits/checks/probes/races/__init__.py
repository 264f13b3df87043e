"""Look for races: by results that vary from run to run, and inside the op's kernels.

docs/races.md says what is done on a GPU, on the emulator and in a dry run.
"""

from dataclasses import replace

from ...learning.subject import Subject
from ...oracles.oracle import Oracle
from ...run.memory.kinds import GuardedMemory
from ...run.variation import Variation
from ...steps import Observation, Steps
from . import filling, waves
from .varying import explained

_INSPECTED = "the accesses of the example's kernels"


def probe(subject: Subject) -> Steps[None]:
    """Each step ends the probe if it fails, as the later ones would find the same race."""
    settings = subject.settings
    if settings.is_dry:
        yield from _inspect(subject)
    elif settings.on_host:
        yield from _on_the_emulator(subject)
    else:
        yield from _on_a_gpu(subject)


def repeats(subject: Subject) -> Steps[None]:
    """Only call the example again. Values that vary blind every other probe."""
    yield from _repeat(subject)


def _repeat(subject: Subject) -> Steps[bool]:
    """Return whether all is well. The baseline has made these runs already."""
    for call in subject.repeats:
        is_last = call is subject.repeats[-1]
        call = replace(call, reported=is_last, blind_spot=subject.base.blind_spot)
        if (yield from explained(subject, call)).has_failed:
            return False
    return True


def _inspected(subject: Subject) -> Variation:
    """Return the example's call, with its kernels inspected. Its values are left to the repeats."""
    call = subject.vary(_INSPECTED).in_mode(inspected=True, forks=False)
    if isinstance(call.memory, GuardedMemory):
        call = replace(call, memory=replace(call.memory, poisons=False))
    return replace(call, oracle=Oracle(), blind_spot=None)


def _inspect(subject: Subject) -> Steps[Observation]:
    """Report the inspection, unless the op has launched no kernel that it can see."""
    call = _inspected(subject)
    seen = yield call.as_experiment()
    found = seen.outcome.inspection
    if seen.is_clean and not (subject.settings.is_dry or found.wave_size):
        return seen
    return (yield replace(call, blind_spot=found.gap))


def _on_the_emulator(subject: Subject) -> Steps[None]:
    """The detector comes first, as it names the lines of a race that also makes results vary."""
    seen = yield from _inspect(subject)
    if seen.has_failed or not (yield from _repeat(subject)):
        return
    if seen.is_clean and seen.outcome.inspection.wave_size:
        yield from waves.compare(subject, seen)
        yield from filling.inspect_more_blocks(subject, _inspected(subject))


def _on_a_gpu(subject: Subject) -> Steps[None]:
    """The sanitizer comes first, for the same reason."""
    call = _inspected(subject)
    seen = yield call.as_experiment()
    kernels = seen.outcome.inspection.kernels if seen.is_clean else ()
    for tool in ("racecheck", "synccheck") if kernels else ():
        what = f"the example, under compute-sanitizer's {tool}"
        seen = yield replace(call, what=what).in_mode(sanitizer=tool, kernels=kernels)
        if seen.has_failed:
            return
        if not seen.is_clean:  # The next tool would meet the same obstacle.
            break
    if (yield from _repeat(subject)):
        yield from filling.repeat(subject)
