"""Repeat the example along its outermost axis, for races that need more blocks than it has."""

import math
from dataclasses import replace

from ...learning.growing import growths
from ...learning.growth import Growth
from ...learning.subject import Subject
from ...oracles.closeness import Tolerance, epsilon
from ...oracles.difference import GROSS
from ...oracles.oracle import Oracle
from ...oracles.results import Result
from ...oracles.same import Same
from ...run.memory.kinds import GuardedMemory
from ...run.outcome import Status
from ...run.variation import Variation
from ...steps import Steps
from .varying import explained

# The size of the largest array. At 1,024 elements for each block, that is about twice the blocks
# that today's largest GPUs hold at once.
_FILLING_ELEMENTS = 2**21
_REPEATS = 2
# An op that takes this long at this fraction of the size, as a loop over a batch may, stays there.
_SLOW_SECONDS, _TRIAL_DIVISOR = 0.05, 16
_MOST_ROUNDING = 0.1  # A sum is compared if its terms times its dtype's epsilon are at most this.


def inspect_more_blocks(subject: Subject, inspected: Variation) -> Steps[None]:
    """On the emulator, run the detector on a few repeats. Only a race is reported."""
    if growth := (yield from _outermost(subject, inspected=True)):
        call = _grown(inspected, growth, growth.lengths[0])
        if (yield call.as_experiment()).outcome.status is Status.RACE:
            yield call


def repeat(subject: Subject) -> Steps[None]:
    """On a GPU, call the op several times at a size that fills the device.

    The runs are compared with each other. Whether they are right is for the probe `axes` to say.
    """
    growth = yield from _outermost(subject)
    if growth is None:
        return
    length = yield from _filling_length(subject, growth)
    call = _grown(subject.base, growth, length)
    call = replace(call, what=f"{call.what}, called again", series="a size that fills the device")
    first = yield call.as_experiment(keeps_values=True)
    if first.outcome.status is Status.REFUSED:
        return
    if not first.is_clean:
        yield replace(first.variation, reported=True)
        return
    name2same = {
        name: same
        for name, result in first.outcome.results.items()
        if (same := _same(subject, growth, length, result))
    }
    for number in range(1, 1 + _REPEATS) if name2same else ():
        # `may_reorder` stays off: among repeated rows, a lost update can look like a permutation.
        again = replace(call, oracle=Oracle(name2same), reported=number == _REPEATS)
        again = again.in_mode(repeat=number)
        if (yield from explained(subject, again)).has_failed:
            return


def _outermost(subject: Subject, *, inspected: bool = False) -> Steps[Growth | None]:
    found = [
        e
        for e in (yield from growths(subject))
        if isinstance(e, Growth) and _is_safe(e, inspected=inspected)
    ]

    def depth(growth: Growth) -> tuple[int, bool]:
        return min(axis for _, axis in growth.axes.members), not growth.has_independent_rows

    return min(found, key=depth, default=None)


def _valid_because(growth: Growth, *, inspected: bool) -> str | None:
    """A maximum stays the same as rows are repeated, and shows only by reading them all.

    That is enough for the detector, which sees a race itself and compares no values.
    """
    keeps_laws = growth.goes_far and len(growth.relations) == len(growth.reference) > 0
    is_still = keeps_laws and not any(each.follows for each in growth.relations.values())
    return growth.valid_because or ("the op reads every repeat" if inspected and is_still else None)


def _is_safe(growth: Growth, *, inspected: bool) -> bool:
    """Whether the repeats make a valid call. Repeated indices may not, if they must be unique."""
    repeats_integers = any(each.kind in "iu" for each in growth.blocks.values())
    is_linear = len(growth.axes.members) == len(growth.blocks)
    return (
        bool(_valid_because(growth, inspected=inspected))
        and is_linear
        and (growth.has_independent_rows or not repeats_integers)
    )


def _grown(call: Variation, growth: Growth, length: int) -> Variation:
    """Return the call at that length, with zeros around its arrays and no oracle."""
    assert isinstance(call.memory, GuardedMemory)
    return replace(
        call,
        mode=growth.mode(call.mode, length),
        what=f"{growth.what} at length {length:,}",
        layouts=growth.layouts(length),
        memory=replace(call.memory, poisons=False),
        need=4 * growth.argument_bytes(length),
        oracle=Oracle(),
        valid_because=_valid_because(growth, inspected=bool(call.mode.inspected)),
        is_large=True,
    )


def _filling_length(subject: Subject, growth: Growth) -> Steps[int]:
    """Go less far if the op is slow, or if its memory grows with the square of the length."""
    short = growth.lengths[0]
    sizes = [growth.reference[name].size for name in growth.name2grown]
    sizes += [math.prod(growth.layouts(short)[number].shape) for number in growth.blocks]
    factor = _FILLING_ELEMENTS / max(1, *sizes)
    if factor > 1 and not growth.has_independent_rows:
        run = _grown(subject.base, growth, short).in_mode(measured=subject.measurable)
        peak = (yield run.as_experiment()).outcome.measurement.peak
        if not subject.measurable or peak > 2 * subject.peak * short / growth.axes.size:
            factor = math.sqrt(factor)
    wanted = min(short * factor, growth.longest)
    lengths = [growth.round_down(wanted / n) for n in (1, _TRIAL_DIVISOR)]
    full, part = (n if n > short and growth.axes.allows(n) else short for n in lengths)
    for number in range(2):  # The first run may compile.
        trial = _grown(subject.base, growth, part).in_mode(repeat=number)
        if (yield trial.as_experiment()).outcome.seconds < _SLOW_SECONDS:
            return full
    return part


def _same(subject: Subject, growth: Growth, length: int, first: Result) -> Same | None:
    """Return what a result must be in the next run. None if it may rightly be anything else.

    That is so where repeats make ties, and for a long sum in a narrow dtype.
    """
    relation = growth.relations.get(first.name)
    if relation is None or first.name in subject.at_a_jump | subject.unreliable:
        return None
    if not relation.is_local:
        last_bit = epsilon(first.dtype)
        if last_bit is None and not relation.power:  # It may hold the position of a tie.
            return None
        if length * (last_bit or 0) > _MOST_ROUNDING:
            return None
    rtol, atol = relation.allowing_for(length).tolerance
    return Same(first, Tolerance(rtol, atol * relation.scale(length / growth.period)), GROSS)
