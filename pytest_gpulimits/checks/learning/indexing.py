"""Find out whether an integer argument indexes an axis of the others."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...frameworks import to_host
from ..call.example import Argument
from ..oracles import comparison
from ..run.in_process import Run
from ..run.layouts import Dense
from .subject import Check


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


def indexes(check: Check, number: int, members: Sequence[tuple[int, int]]) -> bool | None:
    """Whether argument `number` indexes those axes. None if that cannot be told.

    It does if the results stay when its values are exchanged for one another, and the slices that
    they name are moved likewise. That call is valid either way, as it has no new index.
    """
    arguments, baseline = check.example.arguments, check.baseline
    index, used = arguments[number], used_indices(arguments[number])
    if used is None or len(used) < 2 or baseline.random or holds_offsets(index):
        return None
    size = arguments[members[0][0]].shape[members[0][1]]
    moved = np.arange(size)
    moved[used] = np.roll(used, 1)
    values = to_host(index.values)
    changed = {number: index.holding(np.where(values < 0, values, moved[values.clip(0)]))}
    for member, axis in members:
        each = changed.get(member, arguments[member])
        changed[member] = replace(
            each, values=each.toolkit.take(each.values, axis, moved.argsort())
        )
    layouts = {member: Dense(each) for member, each in changed.items()}
    outcome = check.runner.run(
        Run(f"indexes {number} {members}", layouts, check.guarded, weights=None)
    )
    for name, result in outcome.results.items():
        if name in baseline.results and name not in baseline.unstable:
            # A result that has the indexed axis, such as a table that is written to, moves with it.
            axes = [axis for axis, length in enumerate(result.shape) if length == size]
            versions = [result.values, *(result.values.take(moved, axis) for axis in axes)]
            wanted, tolerance = baseline.results[name].values, baseline.tolerances[name]
            if all(
                comparison.against(replace(result, values=v), wanted, tolerance) for v in versions
            ):
                return False
    return not outcome.problem
