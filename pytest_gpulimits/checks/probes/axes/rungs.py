"""Choose the lengths at which to try an axis: just below and just past each limit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...call.axis_sets import listed
from ..powers import GRID_LIMIT, LARGEST_BYTES, POWERS
from .size_model import DOUBT, TEMPORARY, Scaling

_AT_GRID = ((f"{GRID_LIMIT:,}", ""),)
_PAST_ELEMENTS = 2**12  # A run goes at least this far past a limit, and by at least two rows.


@dataclass(frozen=True)
class Rung:
    """A length to run at: just below some limits, just past them, or on the way to them.

    Attributes:
        limits: Those limits, as a power of 2 and a unit, such as "2^31 elements", and an array.
        row: The index along the axis at which they lie.
        twin: For a rung just below, the length just past. For one just past, that just below.
    """

    length: int
    limits: tuple[tuple[str, str], ...] = ()
    row: int = 0
    twin: int | None = None

    @property
    def is_past(self) -> bool:
        return self.twin is not None and self.twin < self.length

    @property
    def is_at_grid(self) -> bool:
        return self.limits == _AT_GRID

    @property
    def is_around_grid(self) -> bool:
        """Whether 65,535 lies between it and its twin, as it may at another limit too."""
        return min(self.length, self.twin or self.length) <= GRID_LIMIT < self.upper

    @property
    def upper(self) -> int:
        """The greater of its length and its twin's."""
        return max(self.length, self.twin or 0)

    def __str__(self) -> str:
        """Say where it lies, as in "past 2^31 elements of x"."""
        limit2names: dict[str, list[str]] = {}
        for limit, name in sorted(self.limits, key=lambda e: ("bytes" in e[0], e[1] == TEMPORARY)):
            limit2names.setdefault(limit, []).append(name)
        if not limit2names:
            return f"at length {self.length:,}"
        limit, names = next(iter(limit2names.items()))
        arrays = f" of {listed(names[:3])}" if names[0] else ""
        return f"{'past' if self.is_past else 'just below'} {limit}{arrays}"


def rungs_to_try(
    arrays: Sequence[Scaling], round_up: Callable[[float], int], step: int, *, each_array: bool
) -> list[Rung]:
    """Return a rung just below and one just past 2^31 and 2^32, in elements and in bytes.

    Those are limits of the array that reaches them first, or else of `each_array`. One more rung
    lies past 65,535 along the axis itself, if that comes no later. They are sorted by length.
    """
    last = min(each.length_for(LARGEST_BYTES // each.itemsize) for each in arrays)
    found = []  # The lengths below and past, the row, and the limit.
    for power in POWERS:
        for unit in ("elements", "bytes"):
            counts = [2**power // (each.itemsize if unit == "bytes" else 1) for each in arrays]
            rows = [each.length_for(count) for each, count in zip(arrays, counts, strict=True)]
            for each, count, row in zip(arrays, counts, rows, strict=True):
                if row <= last and (each_array or row == min(rows)):
                    doubt = 0 if each.is_exact else DOUBT * count
                    below = round_up(each.length_for(count - 1 - doubt) - step + 1)
                    # Whole rows must *start* past a limit, for row * width to overflow.
                    past = round_up(max(row + 3, each.length_for(count + _PAST_ELEMENTS + doubt)))
                    found.append((below, past, row, (f"2^{power} {unit}", each.name)))
    rungs: list[Rung] = []
    for below, past, row, limit in sorted(found, key=lambda each: each[:3]):
        limits: tuple[tuple[str, str], ...] = (limit,)
        if rungs and below <= rungs[-1].length:  # Too near the last limit to be told from it.
            before, lower = rungs.pop(), rungs.pop()
            below, past, row = lower.length, max(past, before.length), before.row
            limits = (*before.limits, limit)
        rungs += [Rung(below, limits, row, twin=past), Rung(past, limits, row, twin=below)]
    grid = Rung(round_up(GRID_LIMIT + 2), _AT_GRID, GRID_LIMIT, round_up(GRID_LIMIT - step + 1))
    apart = all(not each.twin or not each.length <= grid.length <= each.twin for each in rungs)
    if rungs and apart and grid.length < rungs[-1].length:
        rungs.append(grid)
    return sorted(rungs, key=lambda each: each.length)
