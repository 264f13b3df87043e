"""Call the op on its example several times. The results must agree but for rounding."""

from dataclasses import replace

from ..learning.subject import Subject
from ..steps import Steps

_NOTE = (
    "the expected values are those of the same call just before, with the same random seeds: "
    "look for a race, for memory that is read before it is written, or for state between calls"
)


def probe(subject: Subject) -> Steps[None]:
    """The baseline has made these runs already, to learn which results can be compared."""
    for call in subject.repeats:
        is_last = call is subject.repeats[-1]
        blind_spot = subject.base.blind_spot
        seen = yield replace(call, reported=is_last, blind_spot=blind_spot, notes=(_NOTE,))
        if seen.has_failed:
            return
