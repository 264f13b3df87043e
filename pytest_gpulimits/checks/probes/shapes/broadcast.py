"""Give in full an axis that the example broadcasts, such as one table of angles for each batch."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ....frameworks import to_host
from ....frameworks.toolkits.numpy import Sizes
from ...call.axis_sets import AxisSet
from ...learning import reference, resized
from ...learning.rounding import beyond_rounding
from ...oracles.derived import holding
from ...run.variation import Trait
from ...steps import Steps
from .laws import Laws

_NOTE = (
    "each slice's expected values are those of a call that broadcasts its own slice to all; if the "
    "axis must have length 1, raise an error for another, or name it _ in axes="
)


def probe(laws: Laws) -> Steps[None]:
    """The set's slices must be independent, so that each can be told from a call of its own."""
    calls = laws.calls
    if calls.size < 2 or not laws.independent:
        return
    for axes in _broadcast_sets(laws):
        yield from _in_full(laws, axes)


def _broadcast_sets(laws: Laws) -> Iterator[AxisSet]:
    """Yield the axes of length 1 that lie where the set's do, for arguments of each shape."""
    subject, tied = laws.calls.subject, laws.calls.tie.axes
    first, axis = tied.members[0]
    full = subject.example.arguments[first].shape
    shape2members: dict[Sizes, list[tuple[int, int]]] = {}
    for number, each in enumerate(subject.example.passed):
        # A leading 1 would be needless for NumPy's rules, so it stands for the first axis.
        is_aligned = len(each.shape) == len(full) or (axis == 0 and len(each.shape) > 1)
        fits = is_aligned and each.shape[axis] == 1 and set(each.shape) <= {1, *full}
        if fits and each.kind == "f" and each.size > 1 and number not in tied.numbers:
            shape2members.setdefault(each.shape, []).append((number, axis))
    named = subject.settings.named_axes
    for members in shape2members.values():
        axes = AxisSet(tuple(members), 1)
        if named is None or any(e.overlaps(axes) and e.allows(tied.size) for e in named):
            yield axes


def _in_full(laws: Laws, axes: AxisSet) -> Steps[None]:
    calls, subject = laws.calls, laws.calls.subject
    arguments, is_odd = subject.example.arguments, np.arange(calls.size) % 2 == 1
    what = f"{axes.describe(arguments)} at length {calls.size:,}, and not broadcast"
    base = resized.unjudged(subject, what).forward_only()
    name, axis = arguments[axes.members[0][0]].name, axes.members[0][1]
    trait = Trait(f"unbroadcast-{name}", f"{name} given in full along axis {axis}")
    base = replace(base, notes=(_NOTE,), trait=trait)
    others, mixed = {}, {}
    for number, axis in axes.members:
        values = to_host(arguments[number].values)
        outermost = next(each for each, size in enumerate(values.shape) if size > 1)
        other = np.roll(values, 1, outermost)
        others[number] = arguments[number].holding(other)
        both = np.concatenate([values, other], axis)
        mixed[number] = arguments[number].holding(both.take(is_odd.astype(int), axis))
    copies = resized.taking(subject, base, axes, np.zeros(calls.size, np.int64))
    control = yield from calls.expecting(
        copies.tagged("copies"), base, np.arange(calls.size), laws.independent
    )
    seen = yield control.as_experiment()
    if not seen.is_clean:
        yield replace(control, reported=seen.evidence.symptom is None)
        return
    evens, odds = (
        (yield from calls.results(base)),
        (yield from calls.results(base.holding("rolled", others))),
    )
    wanted = {}
    for name in laws.independent & evens.keys() & odds.keys():
        (axis, rows), *more = calls.rows_of(name, np.arange(calls.size)).items()
        if not more and len(rows) == calls.size:
            mask = np.expand_dims(is_odd, tuple(range(1, evens[name].values.ndim - axis)))
            wanted[name] = holding(
                evens[name], np.where(mask, odds[name].values, evens[name].values)
            )
    call = resized.with_arguments(base, mixed).tagged("mixed")
    if judged := (yield from reference.judged(subject, call)):
        yield judged
    elif subject.reference is None:
        call = replace(call, oracle=replace(call.oracle, name2expected=subject.expecting(wanted)))
        seen = yield from beyond_rounding(call)
        yield replace(seen.variation, reported=True, valid_because="the op takes it in full")
