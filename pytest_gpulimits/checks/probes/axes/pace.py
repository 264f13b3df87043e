"""Tell ahead that a run would pass the time limit, so that it need not be waited for.

This is the only use of the clock in planning, and it gives up only runs that the limit would end.
"""

from ...steps import Observation, Steps
from .rungs import Rung
from .variations import Backing, GrowingCalls

# A shorter run shows nothing of how the time grows. Nor does one that is not far slower than a
# small run made just after it, as both may only have waited for a busy machine.
_LEAST_SECONDS, _LEAST_RATIO = 0.5, 8


def seconds_over_limit(
    calls: GrowingCalls, last: Observation, passed: int, goal: Rung
) -> Steps[float | None]:
    """Return the least that `goal` would take, if that is over the limit.

    `last` is the run at the length `passed`. Time is taken to grow no faster than the arrays do.
    """
    scale = calls.model.elements(goal.length) / calls.model.elements(passed)

    def is_over(seconds: float) -> bool:
        return seconds >= _LEAST_SECONDS and seconds * scale > calls.subject.settings.time_limit

    if last.outcome.evaluated or not is_over(last.outcome.seconds):
        return None
    again = yield last.variation.in_mode(repeat=2)  # The first may have compiled a kernel.
    seconds = min(last.outcome.seconds, again.outcome.seconds)
    if not is_over(seconds):
        return None
    small = yield calls.at(Rung(calls.growth.lengths[0]), Backing.REAL).in_mode(repeat=passed)
    return seconds * scale if seconds >= _LEAST_RATIO * small.outcome.seconds else None
