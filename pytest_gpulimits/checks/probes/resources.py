"""See that each Triton kernel of the example compiles for the card, and fits it."""

from ..learning.subject import Subject
from ..steps import Steps

_WHAT = "the example's Triton kernels, compiled for this card"


def probe(subject: Subject) -> Steps[None]:
    if subject.settings.is_dry:
        yield subject.vary(_WHAT).in_mode(compiled=True)
    elif subject.outcome.triton.variants:  # On a GPU, launching them is the test.
        yield subject.vary(_WHAT)
