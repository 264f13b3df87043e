"""What the results at a ragged length must satisfy, with no reference.

Each law is learnt at the example's length. Where it then seems broken, it is checked again at the
round lengths on each side. Only a result that keeps it there counts as wrong.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ....frameworks import to_host
from ...call.argument import Argument
from ...learning.rounding import beyond_rounding
from ...oracles.derived import doubling_law, repeated
from ...oracles.difference import GROSS
from ...oracles.reached import Reached
from ...run.variation import Variation
from ...steps import Observation, Steps
from .calls import TIGHT, Calls
from .lengths import tile_for

_LEARNING_LENGTH = 16  # At less, a shuffle may leave too much in its place.
_SMALL_BLOCK = 4

Names = frozenset[str]


@dataclass(frozen=True)
class Laws:
    """The results that keep each law.

    Attributes:
        prefix: Those whose first slices do not depend on later ones, as along a batch or in a scan.
        symmetric: Those that only move with the slices, if the slices are shuffled.
        reached: The symmetric results that a NaN in the last slice reaches.
    """

    calls: Calls
    prefix: Names = frozenset()
    symmetric: Names = frozenset()
    reached: Names = frozenset()

    @property
    def independent(self) -> Names:
        """The results, gradients aside, whose slices each depend on one slice of the arguments."""
        names, name2axes = self.prefix & self.symmetric, self.calls.tie.name2axes
        return _forward(self.calls, [name for name in names if len(name2axes.get(name, ())) == 1])

    @property
    def covers_gradients(self) -> bool:
        """Whether `prefix` judges the whole backward pass."""
        results, ends = self.calls.subject.results, self.calls.subject.outcome.differentiable
        gradients = [name for name, each in results.items() if each.origin == "gradient"]
        return self.prefix.issuperset([*ends, *gradients])


def _forward(calls: Calls, names: Collection[str]) -> Names:
    return frozenset(n for n in names if calls.subject.results[n].origin != "gradient")


def _holding(call: Variation) -> Steps[Names]:
    """Run a control, and return the results that are as expected."""
    seen = yield call.as_experiment()
    if not seen.outcome.is_ok:
        return frozenset()
    wrong = {each.name for each in seen.evidence.comparison.differences}
    return frozenset(call.oracle.name2expected.keys() & seen.outcome.results.keys() - wrong)


def learn(calls: Calls) -> Steps[Laws]:
    subject, size = calls.subject, calls.size
    if subject.settings.is_dry:
        return Laws(calls)
    steady = frozenset(subject.steady)
    prefix = symmetric = reached = frozenset[str]()
    below, above = calls.rounds(size)
    if short := size if above else below:
        following = {name for name in _forward(calls, steady) if calls.tie.name2axes.get(name)}
        prefix = yield from _holding((yield from _prefix(calls, short, following, TIGHT)))
        if prefix and subject.has_backward:
            names = prefix | (steady - _forward(calls, steady))
            prefix |= yield from _holding((yield from _prefix(calls, short, names, TIGHT)))
    length = max(size, calls.rounds(_LEARNING_LENGTH - 1)[1] or 0)
    if length > 2 and not calls.keeps_order:
        floats = {name for name in steady if subject.results[name].values.dtype.kind in "fc"}
        names = prefix | floats
        symmetric = yield from _holding((yield from _shuffled(calls, length, names, TIGHT)))
        if not symmetric.issuperset(subject.outcome.differentiable):
            symmetric = _forward(calls, symmetric)
        if reduced := _forward(calls, symmetric) - prefix:
            reached = yield from _reached(calls, length, reduced)
    return Laws(calls, prefix, symmetric, reached)


def check(laws: Laws, length: int) -> Steps[list[Observation]]:
    """Return the runs that the laws have judged at that length. A broken law ends the list."""
    calls, found = laws.calls, []
    has_longer = calls.rounds(length)[1] is not None
    # A prefix of a longer call shares any bug that starts at some length.
    is_long = calls.tie.valid_because and (length > 2 * calls.size or not has_longer)
    # Independent slices have been judged by then, and gradients with them.
    shuffled = laws.symmetric - laws.prefix
    checks = [
        (laws.prefix if has_longer else (), _prefix, _prefix_controls),
        (shuffled if length > 2 else (), _shuffled, _shuffle_controls),
        (laws.reached if length > 1 else (), _with_nan, _reach_controls),
        (laws.independent if is_long else (), _slices, _slice_controls),
    ]
    for names, law, controls in checks:
        if not names:
            continue
        seen = yield from _judged(
            partial(law, calls, length), partial(controls, calls, length), frozenset(names)
        )
        found += [seen] if seen else []
        if seen and not seen.is_clean:
            break
    return found


def _judged(
    law: Callable[[Names], Steps[Variation]],
    controls: Callable[[Names], Steps[Names]],
    names: Names,
) -> Steps[Observation | None]:
    """Demand a law of those results. If it is broken, demand it of those whose controls keep it."""
    seen = yield from beyond_rounding((yield from law(names)))
    if seen.is_clean or not seen.outcome.is_ok:
        return seen if seen.is_clean else None
    while (kept := (yield from controls(names))) != names:
        names = kept
    return (yield from beyond_rounding((yield from law(names)))) if names else None


# A prefix: the results are the first slices of those at a round length.


def _live(calls: Calls, length: int, live: int, names: Collection[str]) -> Variation:
    """Return a call whose backward pass starts from `live` slices of the results `names` alone."""
    muted = set(calls.subject.outcome.differentiable).difference(names)
    return calls.of_rows(calls.rows(length), f"{length:,} long", live=live, muted=muted)


def _prefix(
    calls: Calls, length: int, names: Collection[str], margin: float = GROSS
) -> Steps[Variation]:
    call, longer = _live(calls, length, length, names), calls.rounds(length)[1]
    assert longer is not None
    note = f"the expected values are the first of those at length {longer:,}"
    source = _live(calls, longer, length, names)
    call = replace(call, notes=(note,))
    return (yield from calls.expecting(call, source, np.arange(length), names, margin))


def _prefix_controls(calls: Calls, length: int, names: Names) -> Steps[Names]:
    """At the longer length, other slices after `length` must change nothing before them.

    An op that works in blocks keeps the law at round lengths, and rightly not within a block.
    """
    below, longer = calls.rounds(length)
    assert longer is not None
    source, rows = _live(calls, longer, length, names), calls.rows(longer)
    muted = set(calls.subject.outcome.differentiable).difference(names)
    for filler in dict.fromkeys([rows[0], rows[length - 1], rows[-1]]):
        other_rows = np.where(np.arange(longer) < length, rows, filler)
        other = calls.of_rows(other_rows, f"{filler} from {length}", live=length, muted=muted)
        results = yield from calls.results(other)
        expected = yield from calls.expecting(other, source, np.arange(length), names, TIGHT)
        names &= calls.matching(results, expected, np.arange(length))
    if below:
        names &= yield from _holding((yield from _prefix(calls, below, names, TIGHT)))
    return names if _forward(calls, names) else frozenset()


# Symmetry: the results move with the slices.


def _shuffled(
    calls: Calls, length: int, names: Collection[str], margin: float = GROSS
) -> Steps[Variation]:
    """The order has every second slice, the others backwards, and then the first."""
    evens, odds = np.arange(2, length, 2), np.arange(1, length, 2)
    order = np.concatenate([evens[::-1], odds, [0]])
    note = "the expected values are those of the same slices in another order"
    call = replace(calls.of_rows(calls.rows(length)[order], "shuffled"), notes=(note,))
    return (yield from calls.expecting(call, calls.at(length), order, names, margin))


def _shuffle_controls(calls: Calls, length: int, names: Names) -> Steps[Names]:
    if calls.rounds(length)[1] is None:
        return frozenset()
    for other in calls.neighbours(length):
        names &= yield from _holding((yield from _shuffled(calls, other, names, TIGHT)))
    return names


# Reach: a NaN in the last slice shows in the results. That needs no tolerance.


def _nan_at(calls: Calls, length: int, place: int) -> Variation:
    call, changed = calls.at(length).forward_only(), dict[int, Argument]()
    for number, axis in calls.tie.axes.members:
        argument = changed.get(number, call.arguments[number])
        if argument.kind in "fc":
            values, ratio = to_host(argument.values), argument.shape[axis] // length
            values.swapaxes(0, axis)[place * ratio : (place + 1) * ratio] = np.nan
            changed[number] = argument.holding(values)
    return call.holding(f"NaN at {place}", changed)


def _reached(calls: Calls, length: int, names: Names, place: int = -1) -> Steps[Names]:
    """Return the results that the NaN reaches. An integer beside it may hide its slice."""
    arguments = calls.subject.example.arguments
    if any(arguments[number].kind not in "fc" for number in calls.tie.axes.numbers):
        return frozenset()
    seen = yield _nan_at(calls, length, place % length).as_experiment(keeps_values=True)
    found = (name for name, each in seen.outcome.results.items() if each.nans.any())
    return names.intersection(found, calls.subject.base.oracle.nan_free)


def _with_nan(calls: Calls, length: int, names: Collection[str]) -> Steps[Variation]:
    """Only a result that has no NaN of its own at that length can show one."""
    results = yield from calls.results(calls.at(length))
    call = _nan_at(calls, length, length - 1)
    expected = {name: Reached() for name in names if name in results and results[name].is_finite}
    return call.tagged("reach", oracle=replace(call.oracle, name2expected=expected))


def _reach_controls(calls: Calls, length: int, names: Names) -> Steps[Names]:
    """A NaN in the first slice must show, and one in the last at round lengths.

    The one above is left out if the set may take any length, as it would share a bound's bug.
    """
    names = yield from _reached(calls, length, names, 0)
    rounds = calls.neighbours(length) or [calls.size]
    for other in rounds[:1] if calls.tie.valid_because else rounds:
        names = yield from _reached(calls, other, names)
    return names


# Independent slices: each has the result that it has in the example.


def _slices(calls: Calls, length: int, names: Collection[str]) -> Steps[Variation]:
    note = "the expected values are those of the same slices in the example"
    call = replace(calls.at(length), notes=(note,))
    return (yield from calls.expecting(call, calls.at(calls.size), calls.rows(length), names))


def _slice_controls(calls: Calls, length: int, names: Names) -> Steps[Names]:
    """The first slices must keep their results, which they would not under a bound on a norm."""
    head, results = np.arange(min(calls.size, length)), (yield from calls.results(calls.at(length)))
    expected = yield from calls.expecting(
        calls.at(length), calls.at(calls.size), head, names, TIGHT
    )
    return names & calls.matching(results, expected, head)


# Repeats: a law that holds for two round numbers of repeats of a block must hold between them.


def odd_repeats(laws: Laws) -> Steps[Observation | None]:
    """Return the run that breaks the law, if one does.

    The data have one sign and then the other, as padding with 0 hides beside a mean of 0.
    """
    calls, tile = laws.calls, max(tile_for(laws.calls.size), _LEARNING_LENGTH)
    if not _forward(calls, laws.symmetric - laws.prefix):
        return None
    if not calls.is_possible(2 * tile):
        tile //= 2
    for block in dict.fromkeys([max(_SMALL_BLOCK, tile // 4), _SMALL_BLOCK]):
        if all(map(calls.is_possible, (tile, tile + block, 2 * tile))):
            for sign in 1, -1:
                seen = yield from _one_more_repeat(laws, block, tile // block, sign)
                if seen and not seen.is_clean:
                    return seen
    return None


def _repeats(calls: Calls, block: int, times: int, sign: int) -> Variation:
    call, changed = calls.of_rows(np.tile(calls.rows(block), times), f"{times} of {block}"), {}
    for number in calls.tie.axes.numbers:
        argument = call.arguments[number]
        example = to_host(calls.subject.example.arguments[number].values)
        if argument.kind == "f" and example.min() < 0 < example.max():
            changed[number] = argument.holding(sign * abs(to_host(argument.values)))
    return call.holding(f"of sign {sign}", changed)


def _one_more_repeat(laws: Laws, block: int, times: int, sign: int) -> Steps[Observation | None]:
    calls, subject, wanted = laws.calls, laws.calls.subject, {}
    few = yield from calls.results(_repeats(calls, block, times, sign))
    more = yield from calls.results(_repeats(calls, block, 2 * times, sign))
    for name in laws.symmetric.intersection(few, more):
        if law := doubling_law(few[name], more[name], subject.tolerance(few[name])):
            wanted[name] = repeated(few[name], law[0], (times + 1) / times, law[1])
    if not wanted.keys() >= set(subject.outcome.differentiable):
        wanted = {name: wanted[name] for name in _forward(calls, wanted)}
    if not wanted:
        return None
    call = _repeats(calls, block, times + 1, sign)
    note = (
        f"the data are {times + 1:,} repeats of {block:,} slices, made "
        f"{'positive' if sign > 0 else 'negative'}; the expected values are those that {times:,} "
        f"and {2 * times:,} repeats agree on"
    )
    oracle = replace(call.oracle, name2expected=subject.expecting(wanted))
    return (yield from beyond_rounding(replace(call, oracle=oracle, notes=(note,))))
