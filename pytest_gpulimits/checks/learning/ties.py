"""Find the sets of axes whose lengths can change, and the integers that must follow them."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import IntEnum

from ...frameworks import to_host
from ..call import axis_sets, integers
from ..call.axis_sets import AxisSet
from ..steps import Steps
from .fitting import Fit, Tie, fit_of
from .indexing import least_length, lookups
from .subject import Subject

_MOST_SPLIT = 6  # A larger set is not tried one axis at a time.
_USUAL_RATIO = 8  # Axes with no greater ratio than this may well be tied, as heads are.


class _Evidence(IntEnum):
    """What shows that two sets are tied by their ratio, from weakest to strongest."""

    RATIO = 0
    GROWS_TOGETHER = 1  # One cannot be doubled alone, and the two can be together.
    LAW = 2


def ties(subject: Subject) -> Steps[list[Tie]]:
    """Return the sets whose length can change, and the guesses for which none can."""
    if "ties" not in subject.learnt:
        subject.learnt["ties"] = yield from _ties(subject)
    found: list[Tie] = subject.learnt["ties"]
    return found


def shortest(subject: Subject, tie: Tie) -> Steps[int]:
    """Return the least length at which every index and length in the call is still valid."""
    returns_more = any(tie.name2axes.get(name) for name in subject.returned)
    return (yield from least_length(subject, tie.axes, returns_more=returns_more))


def _ties(subject: Subject) -> Steps[list[Tie]]:
    named, arguments = subject.settings.named_axes, subject.example.arguments
    found = yield from _segmented(subject)
    shapes = integers.resizable_shapes(arguments)
    # Axes that are cut into segments have their set, though others may match their size by chance.
    taken = {member for each in found for member in each.axes.members}
    guesses = [
        replace(each, members=members)
        for each in (axis_sets.guesses(shapes) if named is None else named)
        if (members := tuple(m for m in each.members if m not in taken and shapes[m[0]]))
    ]
    for guess in dict.fromkeys(guesses):
        if guess.named:
            found.append((yield from _with_integers(subject, guess)))
        else:
            found += yield from _guessed(subject, guess)
    axes2tie = {each.axes: each for each in found}
    found = yield from _without_chance_members(subject, list(axes2tie.values()))
    found = yield from _join_by_ratio(subject, _without_covered(found))
    for place, tie in enumerate(found):
        if tie.fit is Fit.FOLLOWED and (yield from _has_unknown_integers(subject, tie.axes)):
            found[place] = replace(tie, fit=Fit.UNSURE)
    return found


def _has_unknown_integers(subject: Subject, axes: AxisSet) -> Steps[bool]:
    """Whether some offsets, or a list along the axes, may describe them in a way not guessed."""
    arguments = subject.example.arguments
    if axes.named or axes.is_segmented:
        return False
    sizes = {arguments[number].shape[axis] for number, axis in axes.members}
    if any(to_host(arguments[n].values)[-1] in sizes for n in integers.offsets_among(arguments)):
        return True
    if subject.settings.is_dry or all(each.kind not in "fc" for each in arguments):
        return False
    for number in axes.numbers:
        is_list = arguments[number].kind in "iu" and len(arguments[number].shape) == 1
        if is_list and not any((yield from lookups(subject, number)).values()):
            return True
    return False


def _segmented(subject: Subject) -> Steps[list[Tie]]:
    """Return the best set for each group of offsets, of those whose length can change."""
    named, offsets2best = subject.settings.named_axes, dict[tuple[int, ...], Tie]()
    for guess in integers.segmented_sets(subject.example.arguments):
        best = offsets2best.get((*guess.offsets, *guess.counts))
        if best and best.fit is Fit.CONFIRMED:
            continue
        if guess.counts and any((yield from lookups(subject, guess.counts[0])).values()):
            continue  # They are indices, whose sum is an axis's length by chance.
        if named is not None:
            packed = [e for e in named if e.size == guess.size and e.overlaps(guess)]
            if not packed:
                continue
            guess = replace(guess, promised=packed[0].promised)
        tie = yield from _with_integers(subject, guess)
        if tie.fit is Fit.REFUSED and guess.offsets:
            tie = _within_a_bound(subject, tie)
        # An axis that fits no better with the set than without is as long only by chance.
        is_part = best is not None and set(guess.members) < set(best.axes.members)
        if tie.can_change and (
            best is None or tie.fit > best.fit or (is_part and tie.fit == best.fit)
        ):
            offsets2best[(*guess.offsets, *guess.counts)] = tie
    return list(offsets2best.values())


def _within_a_bound(subject: Subject, tie: Tie) -> Tie:
    """The op refuses twice the data, as one with a table of positions may. It may take less."""
    arguments = subject.example.arguments
    sizes = {arguments[number].shape[axis] for number, axis in tie.axes.members}
    name2axes = {
        name: tuple(axis for axis, size in enumerate(each.shape) if size in sizes)
        for name, each in subject.results.items()
    }
    return replace(tie, fit=Fit.FOLLOWED, name2axes=name2axes)


def _guessed(subject: Subject, guess: AxisSet) -> Steps[list[Tie]]:
    """Return the guess, or else the sets that fit better, as sizes may match by chance."""
    first = yield from _with_integers(subject, guess)
    if first.fit is Fit.CONFIRMED:
        return [first]
    if first.can_change:
        return (yield from _split(subject, first))
    shapes, others = integers.resizable_shapes(subject.example.arguments), list[Tie]()
    for axes in axis_sets.alternatives(shapes, guess, refused=True):
        if not any(axes.overlaps(each.axes) for each in others):
            other = yield from _with_integers(subject, axes)
            # One axis of several may well be ignored or overrun unseen, so it needs more proof.
            is_sure = len(axes.members) > 1 or first.fit is Fit.REFUSED
            if other.fit is Fit.CONFIRMED or (other.can_change and is_sure):
                others.append(other)
    return others or [first]


def _split(subject: Subject, whole: Tie) -> Steps[list[Tie]]:
    """Set apart each axis that is confirmed alone, as attention's values are from its keys."""
    members, parts = whole.axes.members, []
    for member in members if 1 < len(members) <= _MOST_SPLIT else ():
        alone = yield from fit_of(subject, AxisSet((member,), whole.axes.size), may_halve=False)
        if alone.fit is Fit.CONFIRMED and any(map(alone.name2axes.get, subject.returned)):
            parts.append(alone)
    rest = tuple(m for m in members if all(each.axes.members != (m,) for each in parts))
    if not (parts and rest):
        return parts or [whole]
    others = yield from fit_of(subject, replace(whole.axes, members=rest))
    return [*parts, others] if others.can_change else [whole]


def _with_integers(subject: Subject, axes: AxisSet) -> Steps[Tie]:
    """Let integer arguments follow the axes, if that fits better."""
    best = yield from fit_of(subject, axes)
    for names in integers.sizes_for(subject.example, axes):
        if best.fit is Fit.CONFIRMED:
            break
        tie = yield from fit_of(subject, replace(axes, integers=names))
        if tie.can_change and tie.fit > best.fit:
            best = tie
    return best


def _without_chance_members(subject: Subject, found: list[Tie]) -> Steps[list[Tie]]:
    """Take an axis that lies in several sets out of each one that fits as well without it.

    A table of positions that is longer than need be does no harm, so it seems tied to any axis of
    its length. Cutting it short along with that axis would make an invalid call.
    """
    for place, tie in enumerate(found):
        axes = tie.axes
        if not tie.can_change or axes.named or axes.is_segmented or axes.size == 1:
            continue
        others = [each.axes for each in found if each is not tie and each.can_change]
        own = tuple(m for m in axes.members if all(m not in each.members for each in others))
        if own and own != axes.members:
            smaller = yield from fit_of(subject, replace(axes, members=own), may_halve=False)
            if smaller.fit >= tie.fit:
                found[place] = smaller
    return found


def _without_covered(found: Sequence[Tie]) -> list[Tie]:
    """Drop each failed guess whose axes all lie in sets that can change."""
    covered = {member for each in found if each.can_change for member in each.axes.members}
    return [each for each in found if each.can_change or not covered >= set(each.axes.members)]


def _join_by_ratio(subject: Subject, found: list[Tie]) -> Steps[list[Tie]]:
    """Join sets of different arguments, of which one is a multiple of the other, if need be."""
    pairs = _pairs(each for each in found if each.fit is not Fit.CONFIRMED)
    # An axis may have a ratio to several others, so the pairs with the best evidence come first.
    for least_evidence, (small, large) in itertools.product(reversed(_Evidence), pairs):
        if small not in found or large not in found:
            continue
        axes = replace(
            small.axes,
            members=(*large.axes.members, *small.axes.members),
            integers=tuple(dict.fromkeys([*large.axes.integers, *small.axes.integers])),
            named=False,
        )
        joint = yield from fit_of(subject, axes)
        is_needed = joint.fit is Fit.CONFIRMED or not (small.can_change or large.can_change)
        is_likely = large.axes.size <= _USUAL_RATIO * small.axes.size
        has_evidence = joint.can_change and _evidence(small, large, joint) >= least_evidence
        if has_evidence and (is_needed or is_likely):
            others = [each for each in found if each not in (small, large)]
            is_precaution = not is_needed and small.can_change and large.can_change
            found = [*others, replace(joint, is_precaution=is_precaution)]
    return found


def _evidence(small: Tie, large: Tie, joint: Tie) -> _Evidence:
    if joint.fit is Fit.CONFIRMED:
        return _Evidence.LAW
    if (small.is_bounded or large.is_bounded) and not joint.is_bounded:
        return _Evidence.GROWS_TOGETHER
    return _Evidence.RATIO


def _pairs(found: Iterable[Tie]) -> list[tuple[Tie, Tie]]:
    """Return the pairs that may be tied by a ratio: the least ratio first."""
    free = [
        e for e in found if not e.axes.is_segmented and e.axes.promised is None and e.axes.size > 1
    ]
    pairs = [
        (small, large)
        for small, large in itertools.permutations(free, 2)
        if large.axes.size > small.axes.size
        and large.axes.size % small.axes.size == 0
        and set(small.axes.numbers).isdisjoint(large.axes.numbers)
    ]

    def rank(pair: tuple[Tie, Tie]) -> tuple[int, bool]:
        small, large = (each.axes for each in pair)
        return large.size // small.size, small.members[0][1] != large.members[0][1]

    return sorted(pairs, key=rank)
