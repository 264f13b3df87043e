"""What an integer argument may mean, as far as its values show. learning/ confirms each guess."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...frameworks import to_host
from ...frameworks.toolkits.numpy import Sizes
from .argument import Argument
from .axis_sets import AxisSet, listed
from .example import Example


def used_indices(argument: Argument) -> NDArray[Any] | None:
    """Return the values that could be indices, sorted. None if the argument holds no integers.

    A negative value is taken for padding.
    """
    if argument.kind not in "iu" or not argument.size:
        return None
    values = np.unique(to_host(argument.values))
    return values[values >= 0] if values[-1] >= 0 else None


def is_sorted(argument: Argument) -> bool:
    """Whether it is a list of integers that ascend, as an op may require."""
    if argument.kind not in "iu" or len(argument.shape) != 1 or argument.size < 3:
        return False
    steps = np.diff(to_host(argument.values).astype(np.int64))
    return bool(steps.min() >= 0 and steps.any())


def _cumulative(argument: Argument) -> NDArray[np.int64] | None:
    """Return its values if they start at 0 and ascend."""
    if argument.kind not in "iu" or len(argument.shape) != 1 or argument.size < 2:
        return None
    values = to_host(argument.values).astype(np.int64)
    return values if values[0] == 0 < values[-1] and np.diff(values).min() >= 0 else None


def offsets_among(arguments: Sequence[Argument]) -> list[int]:
    """Return the arguments that look like the cumulative lengths of segments.

    Sorted indices ascend too, but they have a companion of their own length, and end short of an
    axis's length. So does 0, 1, 2, unless it ends at one.
    """
    number2values = {n: v for n, e in enumerate(arguments) if (v := _cumulative(e)) is not None}
    sizes = {size for n, e in enumerate(arguments) if n not in number2values for size in e.shape}
    found = []
    for number, values in number2values.items():
        ends_at_an_axis, stands_alone = values[-1] in sizes, len(values) not in sizes
        if (np.diff(values) == 1).all():
            is_offsets = ends_at_an_axis and stands_alone
        else:
            is_offsets = ends_at_an_axis or stands_alone
        if is_offsets:
            found.append(number)
    return found


def resizable_shapes(arguments: Sequence[Argument]) -> list[Sizes]:
    """Return each argument's shape, but none for offsets, which cannot be cut or repeated."""
    offsets = offsets_among(arguments)
    return [() if number in offsets else each.shape for number, each in enumerate(arguments)]


def segmented_sets(arguments: Sequence[Argument]) -> Iterator[AxisSet]:
    """Yield guesses of the axes that offsets cut into segments, the likeliest first.

    A set has the axes as long as the last offset, and maybe those with an entry for each segment.
    """
    shapes, candidates = resizable_shapes(arguments), offsets_among(arguments)
    for length in dict.fromkeys(arguments[number].size for number in candidates):
        offsets = tuple(number for number in candidates if arguments[number].size == length)
        totals = [int(to_host(arguments[number].values)[-1]) for number in offsets]
        if not all(any(total in shape for shape in shapes) for total in totals):
            continue
        number2axes = {
            number: axes
            for number, shape in enumerate(shapes)
            if (axes := [axis for axis, size in enumerate(shape) if size in totals])
        }
        per_segment = [
            (number, shape.index(length - 1))
            for number, shape in enumerate(shapes)
            if number not in number2axes and length - 1 in shape
        ]
        for rank in range(max(map(len, number2axes.values()))):
            packed = [(n, axes[min(rank, len(axes) - 1)]) for n, axes in number2axes.items()]
            of_matrices = [(n, axis) for n, axis in packed if len(shapes[n]) > 1]
            choices = [(*packed, *per_segment), (*packed,), (*of_matrices, *per_segment)]
            for members in dict.fromkeys(filter(None, choices)):
                yield AxisSet(members, max(totals), offsets=offsets)
    yield from _counted_sets(arguments, shapes)


def _counted_sets(arguments: Sequence[Argument], shapes: Sequence[Sizes]) -> Iterator[AxisSet]:
    """Yield the axes that are as long as the sum of some integers, with those for each segment."""
    for counter, argument in enumerate(arguments):
        if argument.kind not in "iu" or len(shapes[counter]) != 1 or argument.size < 2:
            continue
        values = to_host(argument.values)
        total = int(values.sum())
        packed = [(n, shape.index(total)) for n, shape in enumerate(shapes) if total in shape]
        if values.min() < 0 or total in (0, argument.size) or not packed:
            continue
        per_segment = [
            (number, shape.index(argument.size))
            for number, shape in enumerate(shapes)
            if total not in shape and argument.size in shape
        ]
        for members in dict.fromkeys([(*packed, *per_segment), (*packed, (counter, 0))]):
            yield AxisSet(members, total, counts=(counter,))


def sizes_for(example: Example, axes: AxisSet) -> list[tuple[str, ...]]:
    """Return guesses of the integer arguments that follow the axes: all together, then each alone.

    Each equals the length of one of the axes, or its product with its neighbours.
    """
    products = set[int]()
    for number, axis in axes.members:
        shape = example.arguments[number].shape
        spans = itertools.product(range(axis + 1), range(axis + 1, len(shape) + 1))
        products.update(math.prod(shape[start:stop]) for start, stop in spans)
    products.update(example.arguments[number].size - 1 for number in axes.offsets)
    names = [name for name, value in example.name2integer.items() if value in products]
    exact = tuple(name for name in names if example.name2integer[name] == axes.size)
    guesses = [tuple(names), exact, *((name,) for name in names[:4])]
    return list(dict.fromkeys(filter(None, guesses)))


@dataclass(frozen=True)
class Lookup:
    """Argument `index` as indices into an axis that some tables share.

    Attributes:
        members: A table's number and its axis, for each.
        per_row: How many indices each slice along the axis has. It is over 1 where they count
            through several axes, as the slots of a paged cache do.
    """

    index: int
    members: tuple[tuple[int, int], ...]
    per_row: int = 1

    def describe(self, arguments: Sequence[Argument]) -> str:
        tables = [
            f"axis {axis} of {arguments[number].name}" if axis else arguments[number].name
            for number, axis in self.members
        ]
        pages = f", {self.per_row:,} to a row" if self.per_row > 1 else ""
        return f"{arguments[self.index].name} into {listed(tables)}{pages}"


def lookups_for(arguments: Sequence[Argument], index: int, *, paged: bool) -> list[Lookup]:
    """Return guesses of what an argument indexes: axes of one size together, then each alone."""
    shapes, used = resizable_shapes(arguments), used_indices(arguments[index])
    if used is None or index in offsets_among(arguments):
        return []
    key2members: dict[tuple[int, int, int], list[tuple[int, int]]] = {}
    for number, shape in enumerate(shapes):
        if number == index or 0 in shape:
            continue
        for axis, size in enumerate(shape):
            inner = shape[axis + 1 :]
            pages = {*inner, *itertools.accumulate(inner, lambda a, b: a * b)} - {1}
            for per_row in sorted(pages) if paged else [1]:
                if used[-1] < size * per_row and not (paged and used[-1] < per_row):
                    rank = shape[:axis].count(size)
                    key2members.setdefault((size, per_row, rank), []).append((number, axis))
    found = []
    # The axis that the indices fill best is the likeliest.
    for key in sorted(key2members, key=lambda each: (each[0] * each[1], each[2])):
        together = tuple(key2members[key])
        for members in dict.fromkeys([together, *((each,) for each in together)]):
            found.append(Lookup(index, members, key[1]))
    return found
