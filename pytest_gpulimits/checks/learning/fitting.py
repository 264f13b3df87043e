"""Test one guess of which axes are tied, by calls at twice and at half their length.

A guess is confirmed by a run whose result is known: if the arguments are repeated along the axes,
each result must repeat too, or scale as a sum or a mean does.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from ...frameworks import to_host
from ..call import integers
from ..call.axis_sets import AxisSet
from ..oracles.derived import doubling_law
from ..oracles.results import Result
from ..oracles.same import Same
from ..run.outcome import Status
from ..run.variation import Variation
from ..steps import Observation, Steps
from . import resized
from .indexing import least_length
from .subject import Subject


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
        is_bounded: Whether the op refuses twice the length, or goes wrong there.
    """

    axes: AxisSet
    fit: Fit
    call: Variation
    name2axes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    is_precaution: bool = False
    is_bounded: bool = False

    @property
    def can_change(self) -> bool:
        return self.fit >= Fit.FOLLOWED

    @property
    def valid_because(self) -> str | None:
        """Why a call at another length is valid. None if it may not be."""
        if self.axes.named:
            return "the user has said that these axes can change"
        return "the results follow these axes exactly" if self.fit is Fit.CONFIRMED else None


def fit_of(subject: Subject, axes: AxisSet, *, may_halve: bool = True) -> Steps[Tie]:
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
        return replace(halved, call=best.call, is_bounded=best.is_bounded)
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
            return Tie(axes, Fit.REFUSED if is_refusal else Fit.WRONG, call, is_bounded=True)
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
