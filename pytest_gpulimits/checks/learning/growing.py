"""Find out which sets of axes can grow, and how the op's results follow, from a few small runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...frameworks import to_host
from ..call import axis_sets, integers
from ..call.argument import Argument
from ..call.axis_sets import AxisSet
from ..oracles import repeat
from ..oracles.oracle import Oracle
from ..oracles.same import Same
from ..run.layouts import Dense
from ..run.outcome import Status
from ..run.reading import Reading, Rows
from ..run.variation import Variation
from ..steps import Steps
from . import resized
from .growth import Growth
from .resized import NAME_THE_AXES
from .subject import Subject
from .ties import ties

# The repeats in the two small runs. Every later run also has 1 more than a multiple of 4, so that
# an op that splits the axis in halves or quarters cuts the block at the same places.
_REPEATS = 5, 9
_STEP = 4

_WHOLE_ELEMENTS = 2**22  # The second small run reads a result whole, up to this size.


class Rejected(NamedTuple):
    """A set of axes that cannot grow.

    Attributes:
        variation: The run that has shown it, as it should be judged and reported.
        was_refused: Whether the op itself raised an error.
    """

    variation: Variation
    was_refused: bool = False


def growths(subject: Subject) -> Steps[list[Growth | Rejected]]:
    """Return each set of axes that can grow, and each guess for which none can.

    A set that offsets, integers or a ratio tie to more than equal sizes comes from `ties`.
    """
    if "growths" in subject.learnt:
        learnt: list[Growth | Rejected] = subject.learnt["growths"]
        return learnt
    arguments, named = subject.example.arguments, subject.settings.named_axes
    shapes = integers.resizable_shapes(arguments)
    tied = [
        each.axes
        for each in (yield from ties(subject))
        if each.can_change and not (each.is_precaution or each.axes.is_simple(arguments))
    ]
    axes2found: dict[AxisSet, Growth | Rejected] = {}
    for axes in tied:
        axes2found[axes] = yield from learn(subject, axes)
    for axes in axis_sets.guesses(shapes) if named is None else named:
        is_free = not any(map(axes.overlaps, tied)) and all(shapes[n] for n in axes.numbers)
        if is_free and axes not in axes2found:
            axes2found.update((yield from _guess_or_alternatives(subject, axes)))
    subject.learnt["growths"] = list(axes2found.values())
    return list(axes2found.values())


def _guess_or_alternatives(
    subject: Subject, guess: AxisSet
) -> Steps[dict[AxisSet, Growth | Rejected]]:
    found = yield from learn(subject, guess)
    others: dict[AxisSet, Growth | Rejected] = {}
    if isinstance(found, Rejected) and not guess.named:
        shapes, covered = integers.resizable_shapes(subject.example.arguments), set[object]()
        for axes in axis_sets.alternatives(shapes, guess, refused=found.was_refused):
            if covered.isdisjoint(axes.members):
                other = yield from learn(subject, axes)
                if isinstance(other, Growth):
                    others[axes] = other
                    covered.update(axes.members)
    return others or {guess: found}


def learn(subject: Subject, axes: AxisSet) -> Steps[Growth | Rejected]:
    """Learn how the op follows those axes of the example."""
    what = axes.describe(subject.example.arguments)
    found = yield from _learn(subject, _unlearnt(subject, axes, what, subject.base.layouts, {}))
    if isinstance(found, Rejected):
        return found
    if min(axes.numbers) >= len(subject.example.passed) and not found.returns_more:
        reason = "the module keeps its own record of this size, and ignores the parameter's"
        return Rejected(Variation(what, obstacle=reason, reported=False))
    if subject.settings.is_dry:
        return found
    return replace(found, goes_far=(yield from _goes_far(subject, found)))


def learn_resized(
    subject: Subject, growth: Growth, others: Sequence[tuple[Growth, int]]
) -> Steps[Growth | Rejected]:
    """Learn `growth` again, after each of the `others` has been given the length beside it."""
    layouts = list(subject.base.layouts)
    name2resized: dict[str, frozenset[int]] = {}
    for other, length in others:
        for number, axis in other.axes.members:
            argument = layouts[number].argument
            layouts[number] = Dense(argument.taking(axis, np.arange(length) % other.axes.size))
            name2resized[argument.name] = name2resized.get(argument.name, frozenset()) | {axis}
        for name, grown in other.name2grown.items():
            name2resized[name] = name2resized.get(name, frozenset()) | grown
    changes = axis_sets.listed(f"{other.what} at length {length:,}" for other, length in others)
    if len(others) > 1 and all(length == 1 for _, length in others):
        changes = f"{len(others)} other axes at length 1"
    # The user has vouched for the axes only beside the example's other sizes.
    axes, what = replace(growth.axes, named=False), f"{growth.what}, with {changes}"
    found = yield from _learn(subject, _unlearnt(subject, axes, what, tuple(layouts), name2resized))
    return replace(found, goes_far=growth.goes_far) if isinstance(found, Growth) else found


def _unlearnt(
    subject: Subject,
    axes: AxisSet,
    what: str,
    base: tuple[Dense, ...],
    name2resized: Mapping[str, frozenset[int]],
) -> Growth:
    blocks, period = _blocks([each.argument for each in base], axes)
    lengths = period * _REPEATS[0], period * _REPEATS[1]
    name2integer = {name: int(subject.example.name2integer[name]) for name in axes.integers}
    return Growth(
        axes, what, base, blocks, period, lengths, _STEP * period, name2resized, name2integer
    )


def _blocks(arguments: Sequence[Argument], axes: AxisSet) -> tuple[dict[int, Argument], int]:
    """Return what to repeat of each argument, and its length along the axes.

    If that were a power of 2, a row or an offset that has wrapped could find the right value.
    Then the block is three different versions of the example.
    """
    blocks = {number: arguments[number] for number in axes.numbers}
    size = axes.size

    def is_outermost(number: int) -> bool:
        each, axis = blocks[number], axes.axes_of(number)[0]
        return each.dense_strides(each.shape)[axis] * each.shape[axis] == each.size

    is_power_of_2 = size & (size - 1) == 0
    if len(axes.members) > len(blocks) or not (is_power_of_2 and any(map(is_outermost, blocks))):
        return blocks, size
    for number, each in blocks.items():
        (axis,) = axes.axes_of(number)
        own = each.shape[axis]
        # Beside offsets, integers may describe the segments, which stay in their order.
        turns = [0, 0, 0] if axes.is_segmented and each.kind not in "fc" else range(3)
        rows = np.concatenate([np.roll(np.arange(own), turn) for turn in turns])
        blocks[number] = each.taking(axis, rows)
        if own < 3 and each.kind in "fc":  # Too few rows to put in three orders.
            blocks[number] = _scaled(blocks[number], axis, np.repeat([1, 0.75, 0.5], own))
    return blocks, 3 * size


def _scaled(argument: Argument, axis: int, factors: NDArray[Any]) -> Argument:
    """Return the argument with each slice along `axis` multiplied by its factor."""
    inner = [1] * (len(argument.shape) - axis - 1)
    with np.errstate(all="ignore"):
        return argument.holding(to_host(argument.values) * factors.reshape(-1, *inner))


def _small_run(subject: Subject, growth: Growth, length: int, reading: Reading) -> Variation:
    """Return a run of a few repeats, between wide guard zones: a guess may be an invalid call."""
    call = resized.unjudged(subject, f"{growth.what} at length {length:,}")
    return replace(
        call,
        layouts=growth.layouts(length),
        mode=growth.mode(call.mode, length),
        reading=reading,
        need=4 * growth.argument_bytes(length),
        valid_because=growth.valid_because,
        keeps_values=True,
    )


def _learn(subject: Subject, growth: Growth) -> Steps[Growth | Rejected]:
    short, long = growth.lengths
    promised = growth.axes.promised
    is_promised = promised is None or (isinstance(promised, range) and short in promised)
    if not (is_promised and growth.axes.allows(long)):
        reason = "sizes= leaves it too few lengths to grow"
        return Rejected(Variation(growth.what, obstacle=reason, reported=False))
    run = _small_run(subject, growth, short, Rows(short, (), None, growth.name2resized))
    seen = yield run.as_experiment(keeps_values=True)
    if seen.is_clean:
        growth = replace(growth, reference=seen.outcome.results)
        rows = growth.windows(long, range(0, long, max(1, growth.period // 2)))
        reading = growth.reading(long, rows, _WHOLE_ELEMENTS)
        run = _small_run(subject, growth, long, reading)
        seen = yield run.as_experiment(keeps_values=True)
    if not seen.is_clean:
        return Rejected(run, was_refused=seen.outcome.status is Status.REFUSED)
    if len(seen.outcome.results) > len(growth.reference):
        reason = f"the op returns more arrays the longer the axis is; {NAME_THE_AXES}"
        return Rejected(Variation(growth.what, obstacle=reason))
    relations, name2grown = {}, {}
    for name, few in growth.reference.items():
        more = seen.outcome.results.get(name, few)
        sizes = enumerate(zip(few.shape, more.shape, strict=False))
        if grown := frozenset(axis for axis, (small, large) in sizes if small != large):
            name2grown[name] = grown
        is_steady = name in subject.tolerances and name not in subject.varying | subject.random
        if is_steady and (relation := repeat.learn(few, more, _REPEATS, subject.tolerance(few))):
            relations[name] = relation
    return replace(growth, relations=relations, name2grown=name2grown, triton=seen.outcome.triton)


def _goes_far(subject: Subject, growth: Growth) -> Steps[bool]:
    """Whether the op reads or writes the second half of its arrays, at the first small length.

    It does not if offsets or sizes in other arguments keep it to the example's size.
    """
    name2number = {block.name: number for number, block in growth.blocks.items()}
    others = {name: each for name, each in growth.reference.items() if name not in name2number}
    if any(growth.relations[name].follows for name in others.keys() & growth.relations.keys()):
        return True
    for name in name2number.keys() & growth.reference.keys():  # These are changed in place.
        argument = repeated(growth, name2number[name])
        values, is_far = to_host(argument.values), argument.second_half()
        after = growth.reference[name].values
        if after.shape != values.shape:
            return True
        if not np.array_equal(after[is_far], values[is_far], equal_nan=True):
            return True
    expected = {
        name: Same(each, subject.tolerance(each))
        for name, each in others.items()
        if name in subject.tolerances and name not in subject.varying
    }
    run = _small_run(subject, growth, growth.lengths[0], Reading()).as_experiment()
    for is_larger in True, False:  # A maximum shows only larger values.
        layouts = list(run.layouts)
        for number in growth.blocks:
            each = repeated(growth, number)
            layouts[number] = Dense(each.changed_where(each.second_half(), is_larger=is_larger))
        what = f"{run.what}, with {'larger' if is_larger else 'smaller'} values in its second half"
        seen = yield replace(run, what=what, layouts=tuple(layouts), oracle=Oracle(expected))
        if not seen.is_clean:
            return True
    return False


def repeated(growth: Growth, number: int) -> Argument:
    """Return an argument with its values at the first small length."""
    argument, shape = growth.blocks[number], growth.layouts(growth.lengths[0])[number].shape
    for axis in growth.axes.axes_of(number):
        argument = argument.taking(axis, np.arange(shape[axis]) % argument.shape[axis])
    return argument
