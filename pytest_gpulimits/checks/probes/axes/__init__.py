"""Repeat the example along each set of axes that can grow, past 65,535, 2^31 and 2^32."""

from ...learning.growing import Rejected, growths
from ...learning.growth import NAME_THE_AXES, Growth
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
