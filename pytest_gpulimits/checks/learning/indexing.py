"""Find out which axes each integer argument indexes, and so how short those may be made."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...frameworks import to_host
from ..call import integers
from ..call.axis_sets import AxisSet
from ..call.integers import Lookup, used_indices
from ..oracles.oracle import Oracle
from ..oracles.results import Result
from ..steps import Steps
from .subject import Subject

_MOST_GUESSES = 12


def indexes(subject: Subject, lookup: Lookup) -> Steps[bool | None]:
    """Whether the guess is right. None if that cannot be told.

    It is if the results stay when the indices are exchanged for one another and the slices that
    they name are moved likewise, and change when the slices stay. Those calls are valid either
    way, as they have no larger index.
    """
    arguments, per_row = subject.example.arguments, lookup.per_row
    index, used = arguments[lookup.index], used_indices(arguments[lookup.index])
    assert used is not None
    rows = np.unique(used // per_row)
    if per_row > 1:  # The last row may be there only in part.
        rows = rows[:-1]
    # Sorted indices that recur, as a sparse matrix's rows do, may have to stay sorted.
    must_stay_sorted = integers.is_sorted(index) and len(used) < index.size
    if len(rows) < 2 or subject.random or subject.settings.is_dry or must_stay_sorted:
        return None
    first, axis = lookup.members[0]
    moved = np.arange(arguments[first].shape[axis])
    moved[rows] = np.roll(rows, 1)
    values = to_host(index.values).astype(np.int64)
    row, within = np.divmod(values.clip(0), per_row)
    changed = {
        lookup.index: index.holding(np.where(values < 0, values, moved[row] * per_row + within))
    }
    call = subject.vary(f"{lookup.describe(arguments)}, permuted", oracle=Oracle())
    call = call.forward_only().as_experiment(keeps_values=True)
    alone = call.holding("the indices alone", changed)
    for member, axis in lookup.members:
        changed[member] = changed.get(member, arguments[member]).taking(axis, moved.argsort())

    verdicts = []
    for each in call.holding("the tables too", changed), alone:
        seen = yield each
        if not seen.outcome.is_ok:
            return False
        verdicts.append(all(_stays(subject, r, moved) for r in seen.outcome.results.values()))
        if not verdicts[0]:
            return False
    return None if verdicts[1] else True


def _stays(subject: Subject, result: Result, moved: NDArray[np.int64]) -> bool:
    """A result that has the indexed axis, such as a table that is written to, moves with it."""
    expected = subject.base.oracle.name2expected.get(result.name)
    if expected is None:
        return True
    axes = [axis for axis, length in enumerate(result.shape) if length == len(moved)]
    versions = [result.values, *(result.values.take(moved, axis) for axis in axes)]
    return any(expected.match(replace(result, values=each)).error <= 1 for each in versions)


def lookups(subject: Subject, index: int) -> Steps[dict[Lookup, bool | None]]:
    """Return the guesses for an argument that are confirmed. If none is, those that may be right.

    Indices that count through several axes are guessed only if no single axis is confirmed.
    """
    open_guesses: dict[Lookup, bool | None] = {}
    for paged in False, True:
        guesses = integers.lookups_for(subject.example.arguments, index, paged=paged)
        for lookup in guesses[:_MOST_GUESSES]:
            verdict = yield from indexes(subject, lookup)
            if verdict:
                return {lookup: True}
            # A wrong guess of pages makes indices too large, which only a dry run survives.
            if verdict is None and not (paged and (open_guesses or not subject.settings.is_dry)):
                open_guesses[lookup] = None
    return open_guesses


def least_length(subject: Subject, axes: AxisSet, *, returns_more: bool) -> Steps[int]:
    """Return how short the axes can be cut, with every index and length in the call still valid.

    `returns_more` says whether the shape of a result follows the axes.
    """
    least, arguments = 0, subject.example.arguments
    for number, argument in enumerate(arguments):
        used = used_indices(argument)
        is_counter = number >= len(subject.example.passed) and not argument.shape
        if (
            used is None
            or number in (*axes.offsets, *axes.counts)
            or is_counter
            or axes.numbers == [number]
        ):
            continue
        largest = int(used[-1])
        lookup2verdict = yield from lookups(subject, number)
        into = [each for each in lookup2verdict if set(each.members) & set(axes.members)]
        if into:
            least = max(least, largest // into[0].per_row + 1)
        elif any(lookup2verdict.values()):
            continue  # It indexes other axes.
        elif largest == axes.size or not (returns_more or number in axes.numbers):
            least = max(least, largest + 1)  # It may hold lengths, or index in a way not guessed.
    return min(least, axes.size)
