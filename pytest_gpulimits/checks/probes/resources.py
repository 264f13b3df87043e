"""See that each Triton kernel of the example compiles for the card, and fits it."""

from ..learning.subject import Subject
from ..steps import Steps

_ALL = "the example's Triton kernels, compiled for this card"


def probe(subject: Subject) -> Steps[None]:
    names = tuple(subject.outcome.triton.name2size)
    if not names:
        return
    if not subject.settings.is_dry:  # On a GPU, launching them is the test.
        yield subject.vary(_ALL)
        return
    together = subject.vary(_ALL).in_mode(compiled=names)
    if (yield together.as_experiment()).is_clean:
        yield together
        return
    for name in names:  # Each kernel that fails is a finding of its own.
        yield subject.vary(f"{name}, compiled for this card").in_mode(compiled=(name,))
