"""Give each set of axes the lengths near the example's at which kernels go wrong.

They are 1, 2 and 3, one more and one less than a tile, a ragged multiple of 8, and several tiles.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from ...learning.fitting import Fit, Tie
from ...learning.resized import NAME_THE_AXES
from ...learning.subject import Subject
from ...learning.ties import shortest, ties
from ...learning.unrolling import Unrolling, grown_since
from ...run.variation import Variation
from ...steps import Observation, Steps
from . import broadcast, laws
from .calls import Calls
from .lengths import lengths_to_try, tile_for
from .one_length import at_length, with_cures

# A guessed set's lengths end once they have made Triton compile this many kernels.
_MOST_COMPILED = 24


def probe(subject: Subject) -> Steps[None]:
    """A set's first failure ends its trials, and a fault ends them all."""
    for tie in (yield from ties(subject)):
        if tie.axes.is_segmented:
            continue  # The probe `offsets` varies these.
        if tie.can_change or (tie.axes.named and tie.fit is not Fit.IGNORED):
            calls = Calls(subject, tie, (yield from shortest(subject, tie)))
            last = yield from _along(calls)
            if last and last.outcome.fatal:
                return
        elif tie.axes.size > 1:
            yield _not_varied(subject, tie)


def _not_varied(subject: Subject, tie: Tie) -> Variation:
    if tie.fit <= Fit.REFUSED:
        return replace(tie.call, reported=True)
    reason = f"the op takes this length from elsewhere; pass it as an argument, or {NAME_THE_AXES}"
    if tie.fit is Fit.UNSURE:
        reason = f"some integers may have to agree with its length; {NAME_THE_AXES}"
    return Variation(tie.axes.describe(subject.example.arguments), obstacle=reason)


def _near_lengths(calls: Calls, lengths: Sequence[int]) -> list[int]:
    """Return those that are safe to compile ahead, each with the round length that judges it."""
    near = [each for each in lengths if each <= 2 * tile_for(calls.size) + 1]
    pairs = [(each, calls.rounds(each)[1] or each) for each in near]
    return list(dict.fromkeys(length for pair in pairs for length in pair))


def _along(calls: Calls) -> Steps[Observation | None]:
    """Try each length, and return the run that has ended the trials early, if one has."""
    subject, axes = calls.subject, calls.tie.axes
    wanted, tried = lengths_to_try(axes.size, axes.promised), set[int]()
    waiting = [each for each in wanted if calls.is_possible(each) and calls.is_small(each)]
    yield from subject.announce(map(calls.at, _near_lengths(calls, waiting)))
    learnt = yield from laws.learn(calls)
    kernels, compiled = subject.outcome.triton, set[Hashable]()
    unrolling = Unrolling.starting_from(kernels.name2size, evaluated=subject.settings.is_dry)
    longest, longest_sizes, may_unroll = axes.size, kernels.name2size, True
    while waiting:
        if len(compiled) > _MOST_COMPILED and not axes.named:
            left = ", ".join(f"{each:,}" for each in waiting)
            reason = f"the op compiles anew for each length; to wait for that, {NAME_THE_AXES}"
            yield Variation(f"{calls.what} at lengths {left}", obstacle=reason)
            break
        # A kernel that grows with the axis may take hours to compile, so it goes step by step.
        step = 2 * tile_for(longest - 1) + 1
        is_far = bool(compiled) and may_unroll and waiting[0] > step
        if is_far and step not in tried and calls.is_possible(step):
            waiting.insert(0, step)
        length = waiting.pop(0)
        tried.add(length)
        seen = yield from at_length(learnt, length)
        if seen.has_failed or seen.outcome.fatal:
            return seen
        compiled |= seen.outcome.triton.variants - kernels.variants
        sizes = seen.outcome.triton.name2size
        if length > longest and seen.outcome.is_ok:
            may_unroll = length < 2 * longest - 1 or bool(grown_since(longest_sizes, sizes))
            longest, longest_sizes = length, sizes
        if (reason_to_stop := unrolling.obstacle(sizes)) and max(waiting, default=0) > length:
            yield Variation(f"{calls.what} past length {length:,}", obstacle=reason_to_stop)
            waiting = [each for each in waiting if each < length]
    if broken := (yield from laws.odd_repeats(learnt)):
        return (yield with_cures(broken.variation, "round numbers of repeats agree"))
    yield from broadcast.probe(learnt)
    return None
