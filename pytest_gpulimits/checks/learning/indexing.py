"""Find out whether an integer argument indexes an axis of the others."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...frameworks import to_host
from ..call.argument import Argument
from ..oracles.oracle import Oracle
from ..steps import Steps
from .growth import Growth
from .subject import Subject


def used_indices(argument: Argument) -> NDArray[Any] | None:
    """Return the values that could be indices, sorted. None if the argument holds no integers.

    A negative value is taken for padding.
    """
    if argument.kind not in "iu" or not argument.size:
        return None
    values = np.unique(to_host(argument.values))
    return values[values >= 0] if values[-1] >= 0 else None


def holds_offsets(argument: Argument) -> bool:
    """Whether it looks like the cumulative lengths of some sequences, which must stay in order."""
    values = to_host(argument.values).astype(np.int64)
    if values.ndim != 1 or len(values) < 2 or values[0]:
        return False
    steps = np.diff(values)
    return bool(steps.min() >= 0 and (steps != 1).any())


def indexes(
    subject: Subject, number: int, members: Sequence[tuple[int, int]]
) -> Steps[bool | None]:
    """Whether argument `number` indexes those axes. None if that cannot be told.

    It does if the results stay when its values are exchanged for one another, and the slices that
    they name are moved likewise. That call is valid either way, as it has no new index.
    """
    arguments = subject.example.arguments
    index, used = arguments[number], used_indices(arguments[number])
    if used is None or len(used) < 2 or subject.random or holds_offsets(index):
        return None
    size = arguments[members[0][0]].shape[members[0][1]]
    moved = np.arange(size)
    moved[used] = np.roll(used, 1)
    values = to_host(index.values)
    changed = {number: index.holding(np.where(values < 0, values, moved[values.clip(0)]))}
    for member, axis in members:
        changed[member] = changed.get(member, arguments[member]).taking(axis, moved.argsort())
    layouts = {n: replace(subject.base.layouts[n], argument=each) for n, each in changed.items()}
    call = subject.vary(f"{index.name} and the axes {members} permuted", layouts, oracle=Oracle())
    seen = yield call.in_mode(upstream=None).as_experiment(keeps_values=True)
    for name, result in seen.outcome.results.items():
        if expected := subject.base.oracle.name2expected.get(name):
            # A result that has the indexed axis, such as a table that is written to, moves with it.
            axes = [axis for axis, length in enumerate(result.shape) if length == size]
            versions = [result.values, *(result.values.take(moved, axis) for axis in axes)]
            if all(expected.match(replace(result, values=each)).error > 1 for each in versions):
                return False
    return seen.outcome.is_ok


def may_be_indexed(subject: Subject, growth: Growth) -> Steps[bool]:
    """Whether another argument may hold indices or lengths along the axes."""
    axes = growth.axes
    for number, argument in enumerate(subject.example.arguments):
        used = None if number in axes.numbers else used_indices(argument)
        if used is None or used[-1] > axes.size:
            continue
        if not growth.returns_more or used[-1] == axes.size:
            return True
        if (yield from indexes(subject, number, axes.members)) is not False:
            return True
    return False
