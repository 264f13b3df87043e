"""Repeat the example along each set of axes that can grow, past 65,535, 2^31 and 2^32."""

from dataclasses import replace

from ...learning import reference
from ...learning.growing import Rejected, growths, repeated
from ...learning.growth import Growth
from ...learning.resized import NAME_THE_AXES, unjudged, with_arguments
from ...learning.subject import Subject
from ...run.variation import Variation
from ...steps import Steps
from ..powers import GRID_LIMIT
from . import resizing
from .ladder import End, Ladder


def probe(subject: Subject) -> Steps[None]:
    """A fault ends the probe, as each further one would cost a new process."""
    found = yield from growths(subject)
    rejected = [each for each in found if isinstance(each, Rejected)]
    for each in rejected:
        seen = yield each.variation
        if seen.has_failed and seen.outcome.fatal:
            return
    growing = [each for each in found if isinstance(each, Growth)]
    if not growing and all(each.was_refused or not each.variation.reported for each in rejected):
        if subject.settings.named_axes is None:
            reason = f"the op refuses each even at a small length; {NAME_THE_AXES}"
            yield Variation("any axis", obstacle=reason)
        return

    is_past_limit, bounded = False, []
    # An axis of independent rows costs least for each element, so it comes first.
    for growth in sorted(growing, key=lambda each: not each.has_independent_rows):
        if (yield from _fails_its_reference(subject, growth)):
            continue
        ladder = Ladder(subject, growth, is_spare=is_past_limit)
        end = yield from ladder.climb()
        is_past_limit |= ladder.is_past_limit
        if end is End.REFUSAL and ladder.calls.model.is_fitted:
            bounded.append(ladder)
        if end in (End.TOP, End.COST) and ladder.passed <= GRID_LIMIT:
            end = (yield from resizing.climb_shrunk(subject, growth, growing)) or end
        if end is End.FAULT:
            return
    if len(bounded) > 1 and not is_past_limit:
        yield from resizing.climb_together(subject, bounded)


def _fails_its_reference(subject: Subject, growth: Growth) -> Steps[bool]:
    """Judge the run of a few repeats, which the independent rows of each large run must equal."""
    if not (subject.reference and growth.has_independent_rows):
        return False
    length = growth.lengths[0]
    call = unjudged(subject, f"{growth.what} at length {length:,}")
    call = with_arguments(call, {number: repeated(growth, number) for number in growth.blocks})
    layouts = [
        grown if number in growth.axes.offsets else call.layouts[number]
        for number, grown in enumerate(growth.layouts(length))
    ]
    call = replace(call, layouts=tuple(layouts), mode=growth.mode(call.mode, length))
    judged = yield from reference.judged(subject, call)
    return judged is not None and (yield replace(judged, reported=False)).has_failed
