"""Find out which axes and integers are tied, from calls at twice and at half their length.

A guess is confirmed by a run whose result is known: if the arguments are repeated along the axes,
each result must repeat too, or scale as a sum or a mean does.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from ...frameworks import to_host
from ..call import axis_sets, integers
from ..call.axis_sets import AxisSet
from ..oracles.derived import doubling_law
from ..oracles.results import Result
from ..oracles.same import Same
from ..run.outcome import Status
from ..run.variation import Variation
from ..steps import Observation, Steps
from . import resized
from .indexing import least_length, lookups
from .subject import Subject

_MOST_SPLIT = 6  # A larger set is not tried one axis at a time.
_USUAL_RATIO = 8  # Axes with no greater ratio than this may well be tied, as heads are.


class Fit(IntEnum):
    """How well a guess fits the op, from worst to best."""

    WRONG = 0  # The op goes wrong at the other lengths.
    REFUSED = 1
    IGNORED = 2  # The op takes the length from elsewhere.
    UNSURE = 3  # It follows, but some integers may have to agree with the length.
    FOLLOWED = 4  # It takes the length from these axes, and its results follow no known law.
    CONFIRMED = 5


@dataclass(frozen=True, eq=False)
class Tie:
    """A set of axes, and what the op does when their length changes.

    Attributes:
        call: The run that has shown it.
        name2axes: The axes of each result whose lengths are in proportion to the set's.
        is_precaution: Whether it joins two sets only because they may be tied by their ratio.
    """

    axes: AxisSet
    fit: Fit
    call: Variation
    name2axes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    is_precaution: bool = False

    @property
    def can_change(self) -> bool:
        return self.fit >= Fit.FOLLOWED

    @property
    def valid_because(self) -> str | None:
        """Why a call at another length is valid. None if it may not be."""
        if self.axes.named:
            return "the user has said that these axes can change"
        return "the results follow these axes exactly" if self.fit is Fit.CONFIRMED else None


def ties(subject: Subject) -> Steps[list[Tie]]:
    """Return the sets whose length can change, and the guesses for which none can."""
    if "ties" not in subject.learnt:
        subject.learnt["ties"] = yield from _ties(subject)
    found: list[Tie] = subject.learnt["ties"]
    return found


def shortest(subject: Subject, tie: Tie) -> Steps[int]:
    """Return the least length at which every index and length in the call is still valid."""
    returned = [name for name, each in subject.results.items() if each.origin == "returned"]
    returns_more = any(tie.name2axes.get(name) for name in returned)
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
        found += yield from (_named(subject, guess) if guess.named else _guessed(subject, guess))
    axes2tie = {each.axes: each for each in found}
    found = yield from _join_by_ratio(subject, _without_covered(list(axes2tie.values())))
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
        if tie.can_change and (best is None or tie.fit > best.fit):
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


def _named(subject: Subject, axes: AxisSet) -> Steps[list[Tie]]:
    return [(yield from _with_integers(subject, axes))]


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
        alone = yield from _try(subject, AxisSet((member,), whole.axes.size), may_halve=False)
        if alone.fit is Fit.CONFIRMED and any(map(alone.name2axes.get, _returned(subject))):
            parts.append(alone)
    rest = tuple(m for m in members if all(each.axes.members != (m,) for each in parts))
    if not (parts and rest):
        return parts or [whole]
    others = yield from _try(subject, replace(whole.axes, members=rest))
    return [*parts, others] if others.can_change else [whole]


def _returned(subject: Subject) -> list[str]:
    return [name for name, each in subject.results.items() if each.origin == "returned"]


def _with_integers(subject: Subject, axes: AxisSet) -> Steps[Tie]:
    """Let integer arguments follow the axes, if that fits better."""
    best = yield from _try(subject, axes)
    for names in integers.sizes_for(subject.example, axes):
        if best.fit is Fit.CONFIRMED:
            break
        tie = yield from _try(subject, replace(axes, integers=names))
        if tie.can_change and tie.fit > best.fit:
            best = tie
    return best


def _without_covered(found: Sequence[Tie]) -> list[Tie]:
    """Drop each failed guess whose axes all lie in sets that can change."""
    covered = {member for each in found if each.can_change for member in each.axes.members}
    return [each for each in found if each.can_change or not covered >= set(each.axes.members)]


def _join_by_ratio(subject: Subject, found: list[Tie]) -> Steps[list[Tie]]:
    """Join sets of different arguments, of which one is a multiple of the other, if need be."""
    pairs = _pairs(each for each in found if each.fit is not Fit.CONFIRMED)
    # A pair that a law confirms is joined before one that only may be tied.
    for least_fit, (small, large) in itertools.product((Fit.CONFIRMED, Fit.FOLLOWED), pairs):
        if small not in found or large not in found:
            continue
        axes = replace(
            small.axes,
            members=(*large.axes.members, *small.axes.members),
            integers=tuple(dict.fromkeys([*large.axes.integers, *small.axes.integers])),
            named=False,
        )
        joint = yield from _try(subject, axes)
        is_needed = joint.fit is Fit.CONFIRMED or not (small.can_change or large.can_change)
        is_likely = large.axes.size <= _USUAL_RATIO * small.axes.size
        if joint.fit >= least_fit and (is_needed or is_likely):
            others = [each for each in found if each not in (small, large)]
            is_precaution = not is_needed and small.can_change and large.can_change
            found = [*others, replace(joint, is_precaution=is_precaution)]
    return found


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


def _try(subject: Subject, axes: AxisSet, *, may_halve: bool = True) -> Steps[Tie]:
    """Try twice the example's length. Unless that confirms the guess, try half of it too."""
    what = axes.describe(subject.example.arguments)
    example = resized.unjudged(subject, what).in_mode(previewed=True)
    if not integers.sizes_for(subject.example, axes):  # Only the backward pass may use a size.
        example = example.forward_only()
    best = Tie(axes, Fit.FOLLOWED if axes.named else Fit.IGNORED, example)
    if axes.allows(2 * axes.size):
        twice = _at(resized.repeating(subject, example, axes, 2), what, 2 * axes.size)
        best = yield from _compare(subject, axes, example, twice)
    elif not axes.allows(axes.size // 2):
        return (yield from _at_a_promised_length(subject, best))
    half = axes.size // 2
    can_halve = may_halve and half > 1 and axes.allows(half) and not axes.is_segmented
    if best.fit is Fit.CONFIRMED or not can_halve:
        return best
    if half < (yield from least_length(subject, axes, returns_more=True)):
        return best
    once = _at(resized.taking(subject, example, axes, np.arange(half)), what, half)
    twice = resized.repeating(subject, once, axes, 2).tagged("repeated")
    halved = yield from _compare(subject, axes, once, twice)
    if axes.integers:  # Whoever passes a size chooses it, and may know of a bound that we do not.
        halved = replace(halved, fit=min(halved.fit, Fit.FOLLOWED))
    # Where twice the length is ignored, half of it can seem to be followed only by an overrun.
    is_better = halved.can_change and halved.fit > best.fit and best.fit is not Fit.IGNORED
    if halved.fit is Fit.CONFIRMED or is_better or not axes.allows(2 * axes.size):
        return replace(halved, call=best.call)
    return best


def _at_a_promised_length(subject: Subject, tie: Tie) -> Steps[Tie]:
    """The user has vouched for the axes, so only the shapes of the results are to be learnt."""
    axes = tie.axes
    length = next((each for each in axes.promised or () if each not in (0, axes.size)), None)
    if length is None or axes.is_segmented:
        return tie
    call = resized.taking(subject, tie.call, axes, resized.rows_for(axes.size, length))
    results = (yield call.as_experiment()).outcome.results
    return replace(tie, name2axes=_following(subject, axes, subject.results, results, length))


def _at(call: Variation, what: str, length: int) -> Variation:
    return replace(call, what=f"{what} at length {length:,}")


def _compare(subject: Subject, axes: AxisSet, once: Variation, twice: Variation) -> Steps[Tie]:
    """Judge a guess by a call, and by the same with its arrays repeated along the axes."""
    seen = []
    for call in once, twice:
        seen.append((yield call.as_experiment(keeps_values=True)))
        if not seen[-1].is_clean:
            is_refusal = seen[-1].outcome.status is Status.REFUSED
            return Tie(axes, Fit.REFUSED if is_refusal else Fit.WRONG, call)
    few, more = map(_forward_results, seen)
    if few.keys() != more.keys():
        return Tie(axes, Fit.WRONG, twice)
    name2axes = _following(subject, axes, few, more, 2 * axes.size)
    is_followed = yield from _is_followed(subject, axes, *seen)
    steady = [name for name in few if name in subject.steady]
    laws = [doubling_law(few[name], more[name], subject.tolerance(few[name])) for name in steady]
    has_law = bool(laws) and all(laws) and len(steady) == len(few)
    # Two copies of one slice leave a result as it is, whatever else the length must agree with.
    if axes.size == 1 and all(law == ((), 0) for law in laws):
        is_followed &= any(each.shape != more[name].shape for name, each in few.items())
    fit = (Fit.CONFIRMED if has_law else Fit.FOLLOWED) if is_followed else Fit.IGNORED
    return Tie(axes, fit, twice, name2axes)


def _forward_results(seen: Observation) -> dict[str, Result]:
    return {name: each for name, each in seen.outcome.results.items() if each.origin != "gradient"}


def _following(
    subject: Subject,
    axes: AxisSet,
    before: Mapping[str, Result],
    after: Mapping[str, Result],
    length: int,
) -> dict[str, tuple[int, ...]]:
    """Return the axes of each result that have changed in the ratio of `length` to the set's."""
    name2axes = {}
    for name in before.keys() & after.keys():
        sizes = enumerate(zip(before[name].shape, after[name].shape, strict=False))
        name2axes[name] = tuple(a for a, (old, new) in sizes if 0 < old * length == new * axes.size)
    for number, argument in enumerate(subject.example.arguments):
        name2axes[f"{argument.name}.grad"] = tuple(axes.axes_of(number))
    return name2axes


def _is_followed(
    subject: Subject, axes: AxisSet, once: Observation, twice: Observation
) -> Steps[bool]:
    """Whether the op reads or writes the second half of its arrays, in the longer call."""
    few, more = map(_forward_results, (once, twice))
    if any(each.origin == "returned" and each.shape != more[n].shape for n, each in few.items()):
        return True
    if twice.outcome.evaluated:
        return twice.outcome.triton.farthest > once.outcome.triton.farthest
    call = twice.variation
    expected = {
        name: Same(each, subject.tolerance(each))
        for name, each in more.items()
        if name not in subject.varying and name in subject.tolerances
    }
    number2far = {number: call.arguments[number].second_half() for number in axes.numbers}
    for number, is_far in number2far.items():
        argument = call.arguments[number]
        if argument.name in expected:  # It is changed in place.
            before, after = to_host(argument.values), expected.pop(argument.name).reference.values
            if not np.array_equal(before[is_far], after[is_far], equal_nan=True):
                return True
    oracle = replace(call.oracle, name2expected=expected)
    for is_larger in True, False:  # A maximum shows only larger values.
        changed = {
            number: call.arguments[number].changed_where(is_far, is_larger=is_larger)
            for number, is_far in number2far.items()
        }
        other = replace(call.holding(f"far values, {is_larger}", changed), oracle=oracle)
        if not (yield other.as_experiment()).is_clean:
            return True
    return False
