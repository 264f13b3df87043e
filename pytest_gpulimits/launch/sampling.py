"""Choose the blocks that may write some rows of a long axis, and a sample of the others.

Those others are spread evenly over the grid, and lie at each power of 2.

The choice rests on a guess: that the blocks take the rows in order, or in reverse. So if a run with
it goes wrong, that says nothing of the op, and the run must be made again with all blocks.
"""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..hardware.memory.intervals import merged
from .planner import Launch

_SPREAD_BLOCKS = 512  # How many more blocks run, at even distances over the whole grid.
_MARGIN_BLOCKS = 4  # These run on each side of the rows too, as a grid is often rounded up.
_MOST_RANGES = 2**15  # Listing more would take longer than most launches do.

# Blocks can affect one another only through these.
_COMMUNICATION = re.compile(r"atomic|volatile|__threadfence")


def has_independent_blocks(source: str) -> bool:
    """Whether no block of the source's kernels can wait for another, or add to what it wrote."""
    return not _COMMUNICATION.search(source)


@dataclass(frozen=True)
class BlockSample:
    """A choice of blocks for any launch.

    Attributes:
        length: That of the axis.
        rows: The parts of it whose blocks must run.
        slabs: The numbers of times that an array may run through the axis, and so a grid too.
        elements: Those of the largest argument, if the grid is taken to be too small for it, so
            that its blocks stride. None if the grid is taken to grow with the axis.
    """

    length: int
    rows: tuple[range, ...]
    slabs: frozenset[int] = frozenset({1})
    elements: int | None = None

    def blocks(self, launch: Launch) -> list[range]:
        """Return linear block numbers. The grid's longest axis is taken to follow the rows."""
        count, size = math.prod(launch.grid), max(launch.grid)
        inner = math.prod(launch.grid[: launch.grid.index(size)])
        along = self._along(size, math.prod(launch.block))
        if count // (size * inner) * len(along) > _MOST_RANGES:
            return [range(count)]
        chosen = [
            range(outer + each.start * inner, outer + each.stop * inner)
            for outer in range(0, count, size * inner)
            for each in along
        ]
        # An odd step meets every remainder of a power of 2.
        spread = range(0, count, count // _SPREAD_BLOCKS | 1)
        powers = [range(2**n - 1, 2**n + 1) for n in range((count - 1).bit_length())]
        return merged([*chosen, *powers, *(range(block, block + 1) for block in spread)])

    def _along(self, size: int, threads: int) -> list[range]:
        """Return the indices that match `rows`, along a grid's axis of that size."""
        found = list(self._tiles(size))
        found += [range(size - each.stop, size - each.start) for each in found]
        if self.elements is not None:
            # A block takes a row, or a thread takes a row, or a thread takes an element.
            for count in (self.length, -(-self.length // threads), -(-self.elements // threads)):
                for each in self._tiles(count) if count > size else ():
                    start = each.start % size
                    found += [range(start, start + len(each)), range(start + len(each) - size)]
        return merged(range(each.start, min(size, each.stop)) for each in found)

    def _tiles(self, count: int) -> Iterator[range]:
        """Yield those that hold `rows`, of that many equal tiles of an array."""
        for slabs in self.slabs:
            total = slabs * self.length
            for first, rows in itertools.product(range(0, total, self.length), self.rows):
                start, stop = ((first + end) * count // total for end in (rows.start, rows.stop))
                yield range(max(0, start - _MARGIN_BLOCKS), min(count, stop + _MARGIN_BLOCKS))
