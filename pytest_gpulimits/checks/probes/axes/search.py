"""After a run along an axis has gone wrong, find where that starts, and give it a control."""

import math
from dataclasses import replace

from ...run.outcome import Status
from ...run.variation import Variation
from ...steps import Observation, Steps
from .causes import what_passes
from .rungs import Rung
from .variations import Backing, GrowingCalls

_CONTROL_SHARE = 0.9  # Away from a limit, a run's control has about this share of its length.
_NEAR_RATIO = 1.01  # The search stops when a length that passes is this near one that does not.
_MOST_RUNS = 12

# These do not depend on what memory holds, so hollow memory cannot be their cause.
IN_THE_LAUNCH = Status.BAD_LAUNCH, Status.OVERFLOW


def with_control(calls: GrowingCalls, rung: Rung, backing: Backing, passed: int) -> Variation:
    """Return the run at a rung, with its nearest control. `passed` is a length known to pass."""
    growth = calls.growth
    below = rung.twin if rung.is_past else growth.round_down(_CONTROL_SHARE * rung.length)
    call = with_notes(calls, calls.at(rung, backing), rung, backing, passed)
    if below is None or below < growth.lengths[0]:
        return call
    return replace(call, control=calls.at(Rung(below), backing))


def with_notes(
    calls: GrowingCalls,
    call: Variation,
    rung: Rung,
    backing: Backing,
    passed: int,
    *,
    bad_launch: bool = False,
) -> Variation:
    """Return the call with what a failure's message should say of the lengths around it."""
    notes = []
    if backing is Backing.NOTHING:
        notes.append("this size could not be run, so the launch was evaluated and not made")
    if passed:
        notes.append(what_passes(calls.growth, rung, passed, bad_launch=bad_launch))
    if backing is Backing.HOLLOW and not bad_launch:
        notes.append(f"seen on hollow memory alone; {calls.memory_advice(rung, 'confirm')}")
    return replace(call, notes=tuple(notes))


def pin_down(
    calls: GrowingCalls, rung: Rung, backing: Backing, passed: int, seen: Observation
) -> Steps[Observation]:
    """Return the smallest run that goes wrong as `seen` has, judged beside its control.

    A fault is not searched for, as each would cost a new process, and where memory happens to end
    says nothing of the op. Nor are wrong values on hollow memory, which itself starts at some size.
    Nor is a failure just past a limit, if the run just below it passes.
    """
    status = seen.outcome.status
    bad_launch = status is Status.BAD_LAUNCH
    can_search = status in IN_THE_LAUNCH or (
        status in (Status.OK, Status.BROKEN) and backing is Backing.REAL
    )
    control = seen.variation.control
    if control and rung.is_past and (can_search or seen.evidence.control):
        below = yield control.as_experiment()
        if below.is_clean:
            passed, can_search = max(passed, rung.twin or 0), False
    if can_search and passed:
        passed, length = yield from _bisect(calls, backing, status, passed, rung.length)
        smallest = rung if length == rung.length else Rung(length)
        call = with_control(calls, smallest, backing, passed)
        found = yield with_notes(calls, call, smallest, backing, passed, bad_launch=bad_launch)
        if found.has_failed or not seen.has_failed:
            return found
    return (yield with_notes(calls, seen.variation, rung, backing, passed, bad_launch=bad_launch))


def _bisect(
    calls: GrowingCalls, backing: Backing, status: Status, passed: int, wrong: int
) -> Steps[tuple[int, int]]:
    """Return a length that passes, and one near it that goes wrong with that status."""
    for _ in range(_MOST_RUNS):
        length = calls.growth.round_up(math.sqrt(passed * wrong))
        if wrong <= _NEAR_RATIO * passed or not passed < length < wrong:
            break
        seen = yield calls.at(Rung(length), backing)
        if seen.outcome.is_ok and (seen.is_clean or status is not Status.OK):
            passed = length
        elif seen.outcome.status is status:
            wrong = length
        else:
            break
    return passed, wrong
