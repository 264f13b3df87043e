"""Resize the other axes, where one alone cannot reach a limit from the example."""

import math
from collections.abc import Sequence

from ...learning.growing import learn_resized
from ...learning.growth import Growth
from ...learning.indexing import least_length
from ...learning.subject import Subject
from ...steps import Steps
from ..powers import POWERS
from .ladder import End, Ladder
from .rungs import Rung
from .variations import Backing

_BISECTIONS = 4  # They find an axis's bound to within a tenth.
_LARGEST_BLOCK = 2**26  # The most elements in an argument whose other axes have been enlarged.


def _apart_from(subject: Subject, growth: Growth, others: Sequence[Growth]) -> list[Growth]:
    """Return the simple sets of `others` that share no axis with `growth` or with one another."""
    taken, found = set(growth.axes.members), []
    for other in others:
        if taken.isdisjoint(other.axes.members) and other.axes.is_simple(subject.example.arguments):
            taken.update(other.axes.members)
            found.append(other)
    return found


def climb_shrunk(subject: Subject, growth: Growth, others: Sequence[Growth]) -> Steps[End | None]:
    """Take an axis past 65,535, whose rows are too large or slow to get there as they are.

    The other axes are cut to length 1, if their rows are independent. None if none can be.
    """
    cut = []
    for other in _apart_from(subject, growth, others):
        if not (other.axes.size > 1 and other.axes.allows(1) and other.has_independent_rows):
            continue
        if (yield from least_length(subject, other.axes, returns_more=other.returns_more)) <= 1:
            cut.append((other, 1))
    found = (yield from learn_resized(subject, growth, cut)) if cut else None
    if not isinstance(found, Growth):
        return None
    return (yield from Ladder(subject, found, to_grid=True).climb())


def climb_together(subject: Subject, bounded: Sequence[Ladder]) -> Steps[None]:
    """Grow several axes together, for an op that refuses each of them before any limit.

    The axis with the greatest bound grows, once the others are as long as the limits need.
    """
    growth2bound = {}
    for each in bounded:
        growth2bound[each.growth] = yield from _bound(each)
    main = max(bounded, key=lambda each: growth2bound[each.growth])
    longest = growth2bound[main.growth]
    missing = 1.1 * 2 ** POWERS[-1] / main.calls.model.elements(longest)
    lengths = []
    for other in _apart_from(subject, main.growth, list(growth2bound)):
        if missing > 1 and set(other.axes.numbers) & set(main.growth.axes.numbers):
            wanted = max(other.lengths[0], other.round_up(missing * other.axes.size))
            lengths.append((other, min(wanted, growth2bound[other])))
            missing /= lengths[-1][1] / other.axes.size
    factor = math.prod(length / other.axes.size for other, length in lengths)
    largest = max(each.size for each in subject.example.arguments)
    if not lengths or factor * largest > _LARGEST_BLOCK:
        return
    found = yield from learn_resized(subject, main.growth, lengths)
    if isinstance(found, Growth):
        yield from Ladder(subject, found).climb()


def _bound(ladder: Ladder) -> Steps[int]:
    """Return about the greatest length that the op takes along a ladder that it has refused."""
    passed, refused = ladder.passed, ladder.refused
    for _ in range(_BISECTIONS):
        rung = Rung(ladder.growth.round_up(math.sqrt(passed * refused)))
        if not passed < rung.length < refused or not ladder.calls.fits(rung):
            break
        seen = yield ladder.calls.at(rung, Backing.REAL)
        passed, refused = (rung.length, refused) if seen.is_clean else (passed, rung.length)
    return passed
