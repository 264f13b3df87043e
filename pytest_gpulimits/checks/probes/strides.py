"""Give the arguments other strides: with gaps, in other orders, of 0, negative, and very large."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..call.argument import Argument
from ..call.axis_sets import AxisSet, listed
from ..learning import resized
from ..learning.rounding import beyond_rounding
from ..learning.subject import Subject
from ..learning.ties import shortest, ties
from ..oracles.same import SameInSum
from ..run.layouts import AsGiven, Dense, Spread, Stepped
from ..run.memory.kinds import RealMemory
from ..run.upstream import Kind, StridedUpstream
from ..run.variation import Variation
from ..steps import Observation, Steps
from .powers import POWERS
from .shapes.calls import Calls
from .shapes.lengths import tile_for

_GRADIENT_NOTE = (
    "a dense gradient passes: the backward pass must take any strides, or copy it first"
)
_MOST_RAGGED_FACTOR = 8  # The ragged call's arrays are at most this many times the example's.

Layouts = Mapping[int, Dense]


def probe(subject: Subject) -> Steps[None]:
    """An argument's first failure ends its trials, and a fault ends them all."""
    failed = set[int]()
    if not _movable(subject.base):
        return
    last = yield from _layouts(subject, subject.base, "", failed)
    is_sound = last is None and not failed
    if is_sound and "shapes" not in subject.settings.skipped:
        ragged = yield from _ragged(subject)
        if ragged is not None:
            last = yield from _layouts(subject, ragged, ", at ragged sizes", failed)
    if last and last.outcome.fatal:
        return
    for number, argument in _movable(subject.base).items():
        for axis in sorted(_long_axes(argument)) if number not in failed else ():
            seen = yield from _far(subject, number, argument, axis)
            if seen.outcome.fatal:
                return
            if seen.has_failed:
                break


def _movable(call: Variation) -> dict[int, Argument]:
    return {n: e for n, e in enumerate(call.arguments) if e.framework.is_mutable and e.size}


def _far(subject: Subject, number: int, argument: Argument, axis: int) -> Steps[Observation]:
    """If a step of 2 works, try strides past 2^31 and 2^32. Return the last run."""
    where = f"axis {axis} of {argument.name}"
    call = subject.vary(f"{where}, with a step of 2", {number: Stepped(argument, axis)})
    seen = yield call.as_experiment()
    for power in POWERS:
        if not seen.is_clean:
            break
        seen = yield subject.vary(
            f"{where}, past 2^{power} elements",
            {number: Spread(argument, axis, 2**power)},
            memory=RealMemory(),
            time_limit=subject.settings.time_limit,  # An op may copy the whole buffer.
            notes=(f"strides {seen.variation.layouts[number].strides} pass",),
        )
    return seen


def _ragged(subject: Subject) -> Steps[Variation | None]:
    """Return a dense call in which each set of axes that takes it is one longer than a tile."""
    call, done = resized.unjudged(subject, "ragged sizes"), list[AxisSet]()
    most = _MOST_RAGGED_FACTOR * max(2**16, *(each.size for each in call.arguments))
    for tie in (yield from ties(subject)):
        axes, length = tie.axes, tile_for(tie.axes.size) + 1
        if not tie.can_change or axes.is_segmented or any(map(axes.overlaps, done)):
            continue
        calls = Calls(subject, tie, (yield from shortest(subject, tie)))
        longer = resized.taking(subject, call, axes, calls.rows(length))
        if not calls.is_possible(length) or max(each.size for each in longer.arguments) > most:
            continue
        if (yield longer.forward_only().as_experiment()).outcome.is_ok:
            call, done = longer, [*done, axes]
    return call if done and (yield call.as_experiment(keeps_values=True)).is_clean else None


def _layouts(
    subject: Subject, dense: Variation, suffix: str, failed: set[int]
) -> Steps[Observation | None]:
    """Try each layout of the call `dense`, and add the arguments that fail to `failed`.

    Return the run that has ended the trials, if one has.
    """
    changing = subject.base.oracle.may_change or ()
    number2ways = {
        number: list(_ways(argument, broadcast=argument.name not in changing))
        for number, argument in _movable(dense).items()
    }
    yield from subject.announce(
        _laid_out(dense, {number: layout})
        for number, ways in number2ways.items()
        for _, layout in ways
    )
    for number, ways in number2ways.items():
        for words, layout in ways:
            seen = yield from _try(subject, dense, words + suffix, {number: layout})
            if seen.outcome.fatal:
                return seen
            if seen.has_failed:
                failed.add(number)
                break
    for words, layouts in () if failed else _all_at_once(_movable(dense), changing):
        seen = yield from _try(subject, dense, words + suffix, layouts)
        if seen.has_failed or seen.outcome.fatal:
            return seen
    if subject.has_backward and not subject.settings.is_dry:
        return (yield from _gradient_layouts(subject, dense, suffix))
    return None


def _long_axes(argument: Argument) -> list[int]:
    """Return the axes whose strides matter, from the largest stride to the smallest."""
    return [axis for axis in argument.order if argument.shape[axis] > 1]


def _in_order(argument: Argument, order: Sequence[int]) -> Dense:
    return Dense(replace(argument, order=tuple(order)))


def _orders(argument: Argument) -> Iterator[tuple[str, Dense]]:
    """Yield the usual orders of its axes that give other strides than the example's."""
    axes = list(range(len(argument.shape)))
    orders = {
        "in row-major order": axes,
        "with its last two axes swapped": [*axes[:-2], *axes[:-3:-1]],
        "with axes 1 and 2 swapped": [*axes[:1], *axes[2:0:-1], *axes[3:]],
        "with its channels last": [*axes[:1], *axes[2:], *axes[1:2]],
        "in column-major order": axes[::-1],
    }
    seen = [_long_axes(argument)]
    for words, order in orders.items():
        layout = _in_order(argument, order)
        if _long_axes(layout.argument) not in seen:
            seen.append(_long_axes(layout.argument))
            yield words, layout


def _restrided(argument: Argument, axis: int, factor: int) -> Dense:
    """Multiply the stride along `axis` by -1 or 0. With 0, each slice has the first's values."""
    shape = list(argument.shape)
    if not factor:
        argument, shape[axis] = argument.taking(axis, np.zeros(shape[axis], np.int64)), 1
    strides = list(argument.dense_strides(shape))
    strides[axis] *= factor
    return AsGiven(replace(argument, given_strides=tuple(strides), given_offset=0))


def _ways(argument: Argument, *, broadcast: bool) -> Iterator[tuple[str, Dense]]:
    """Integers are never broadcast, as indices that are all equal may not be valid."""
    for axis in sorted(_long_axes(argument)):
        yield f"axis {axis} of {argument.name}, with a step of 2", Stepped(argument, axis)
    for words, layout in _orders(argument):
        yield f"{argument.name} {words}", layout
    for axis in sorted(_long_axes(argument)):
        where = f"axis {axis} of {argument.name}"
        if broadcast and argument.kind in "fc":
            yield f"{where}, with a stride of 0", _restrided(argument, axis, 0)
        if argument.toolkit.has_negative_strides:
            yield f"{where}, with a negative stride", _restrided(argument, axis, -1)


def _all_at_once(
    number2argument: Mapping[int, Argument], changing: Collection[str]
) -> Iterator[tuple[str, Layouts]]:
    """A fast path may take arguments with equal strides for dense ones."""
    number2axes = {n: axes for n, each in number2argument.items() if (axes := _long_axes(each))}
    if len(number2axes) < 2:
        return
    for words, place in ("a step of 2", -1), ("gaps between its rows", -2):
        yield (
            f"every argument with {words}",
            {
                number: Stepped(number2argument[number], axes[place])
                for number, axes in number2axes.items()
                if len(axes) >= -place
            },
        )
    reversed_orders = {n: _in_order(e, e.order[::-1]) for n, e in number2argument.items()}
    yield "every argument with its axes in the opposite order", reversed_orders
    # Attention has a path of its own for keys and values that are both shared between heads.
    floats = {n: e for n, e in number2argument.items() if e.kind in "fc" and e.name not in changing}
    for shape in dict.fromkeys(each.shape for each in floats.values()):
        alike = [number for number, each in floats.items() if each.shape == shape][-2:]
        names = listed(floats[number].name for number in alike)
        for axis in sorted(_long_axes(floats[alike[0]])) if len(alike) > 1 else ():
            layouts = {number: _restrided(floats[number], axis, 0) for number in alike}
            yield f"axis {axis} of {names}, with a stride of 0", layouts


def _laid_out(dense: Variation, layouts: Layouts) -> Variation:
    return replace(dense, layouts=tuple(layouts.get(n, e) for n, e in enumerate(dense.layouts)))


def _try(subject: Subject, dense: Variation, what: str, layouts: Layouts) -> Steps[Observation]:
    """Compare a call in those layouts with a dense one of the same values."""
    passing = " and ".join(str(dense.layouts[number].strides) for number in layouts)
    call = replace(_laid_out(dense, layouts), what=what, notes=(f"strides {passing} pass",))
    other_values = {
        number: dense.arguments[number].holding(each.argument.values)
        for number, each in layouts.items()
        if each.argument.values is not dense.arguments[number].values
    }
    if dense is subject.base and not other_values:
        return (yield call)
    source = dense.holding(what, other_values) if other_values else dense
    return (yield from against(subject, call, source))


def against(subject: Subject, call: Variation, source: Variation) -> Steps[Observation]:
    """The values are not the example's, so the call is valid only if `source` passes."""
    source = replace(source, oracle=replace(source.oracle, name2expected={}, has_other_data=True))
    seen = yield source.as_experiment(keeps_values=True)
    if not seen.is_clean or subject.settings.is_dry:
        return (yield replace(call, valid_because=None, control=source, reported=seen.is_clean))
    results = {
        n: e for n, e in seen.outcome.results.items() if n in subject.base.oracle.name2expected
    }
    expected = subject.expecting(results)
    for layout in call.layouts:
        name = f"{layout.argument.name}.grad"
        if name in expected and 0 in layout.strides:
            same, axis = expected[name], layout.strides.index(0)
            expected[name] = SameInSum(same.reference, same.tolerance, same.margin, axis=axis)
    oracle = replace(
        call.oracle,
        name2expected=expected,
        may_flip_signs=True,
        has_other_data=True,
    )
    call = replace(call, oracle=oracle)
    seen = yield from beyond_rounding(call, source)
    return (yield replace(seen.variation, reported=True, valid_because="a dense copy passes"))


def _gradient_layouts(subject: Subject, dense: Variation, suffix: str) -> Steps[Observation | None]:
    """Give the backward pass a gradient with other strides. Return the run that fails, if any."""
    kind2words: dict[Kind, str] = {
        "stepped": "with a step of 2",
        "transposed": "transposed",
        "broadcast": "with strides of 0, as that of a sum has",
    }
    for kind, words in kind2words.items():
        call = replace(
            dense, what=f"the result's gradient, {words}{suffix}", notes=(_GRADIENT_NOTE,)
        )
        call = call.in_mode(upstream=StridedUpstream(kind))
        if dense is subject.base and kind != "broadcast":
            seen = yield call
        else:
            source = (
                dense.in_mode(upstream=StridedUpstream("even")) if kind == "broadcast" else dense
            )
            seen = yield from against(subject, call, source)
        if seen.has_failed or seen.outcome.fatal:
            return seen
    return None
