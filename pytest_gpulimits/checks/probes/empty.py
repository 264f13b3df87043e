"""Give each set of axes that can grow the length 0."""

from dataclasses import replace

from ..learning.growing import growths
from ..learning.growth import Growth
from ..learning.indexing import least_length
from ..learning.resized import MAY_BE_TIED, NAME_THE_AXES
from ..learning.subject import Subject
from ..oracles.oracle import Oracle
from ..steps import Steps


def probe(subject: Subject) -> Steps[None]:
    # An op that returns early for an empty input may give no gradient, which does no harm.
    returned = subject.returned
    passed = len(subject.example.passed)
    for growth in (yield from growths(subject)):
        # A module's parameters keep the sizes that it was made with.
        if not isinstance(growth, Growth) or max(growth.axes.numbers) >= passed:
            continue
        least = yield from least_length(subject, growth.axes, returns_more=growth.returns_more)
        if least or not growth.axes.allows(0):
            continue
        seen = yield replace(
            subject.base,
            what=f"{growth.what} at length 0",
            layouts=growth.layouts(0),
            mode=replace(growth.mode(subject.base.mode, 0), upstream=subject.base.mode.upstream),
            oracle=Oracle(required=returned, may_change=subject.base.oracle.may_change),
            valid_because=growth.valid_because or _takes_its_size_from(growth),
            doubt=MAY_BE_TIED,
            cure=NAME_THE_AXES,
            is_empty=True,
        )
        if seen.has_failed and seen.outcome.fatal:
            return


def _takes_its_size_from(growth: Growth) -> str | None:
    return "what the op returns follows these axes" if growth.returns_more else None
