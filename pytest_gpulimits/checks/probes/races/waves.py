"""On an emulated card with waves of 64, run the op with waves of 32 too. The results must agree."""

from dataclasses import replace

from ....launch.naming import quoted
from ...learning.subject import Subject
from ...oracles.oracle import Oracle
from ...oracles.same import Same
from ...steps import Observation, Steps

_NARROW = 32
_NOTE = (
    "a kernel assumes one wave size or the other: use warpSize throughout, or give each shuffle a "
    "width"
)
_ONLY_WIDE = (
    "If the op is for waves of {lanes} alone, assert gpu_device.wave_size == {lanes} first."
)


def compare(subject: Subject, inspected: Observation) -> Steps[None]:
    """`inspected` is the example's run under the detector, on the card's own waves."""
    found = inspected.outcome.inspection
    if found.wave_size == _NARROW:
        return
    notes = [_NOTE]
    notes += [f"a lane reads from the other half of its wave at {e}" for e in found.crossings]
    notes.append(_ONLY_WIDE.format(lanes=found.wave_size))
    call = subject.vary(f"the example, with waves of {_NARROW}", notes=tuple(notes))
    call = replace(call.in_mode(wave_size=_NARROW), memory=inspected.variation.memory)
    call = replace(call, oracle=_naming_the_waves(call.oracle, found.wave_size))
    if found.wave_size_asked_at:
        where = quoted(found.wave_size_asked_at, "at").strip()
        doubt = f"the wave size is asked for ({where}), and the op may rightly depend on it"
        call = replace(call, valid_because=None, doubt=doubt)
    yield call


def _naming_the_waves(oracle: Oracle, lanes: int | None) -> Oracle:
    """Either size may be the one that gives the wrong value, so neither is called expected."""
    wording = f"is {{got}} with waves of {_NARROW}, and {{wanted}} with waves of {lanes}"
    name2expected = {
        name: replace(each, wording=wording) if isinstance(each, Same) else each
        for name, each in oracle.name2expected.items()
    }
    return replace(oracle, name2expected=name2expected)
