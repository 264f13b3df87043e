"""Choose the blocks that may write some rows of a long axis, and a sample of the others.

Those others are spread evenly over the grid, and lie at each power of 2.

The choice rests on a guess: that the blocks take the rows in order, or in reverse. So if a run with
it goes wrong, that says nothing of the op, and the run must be made again with all blocks.
"""

import math
import re
from dataclasses import dataclass

from ..hardware.memory.intervals import merged
from .planner import Launch

_SPREAD_BLOCKS = 512  # How many more blocks run, at even distances over the whole grid.
# A grid is often rounded up or clamped, which shifts its blocks. So this share more runs on each
# side of the rows.
_MARGIN_SHARE = 2**-15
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
    """

    length: int
    rows: tuple[range, ...]
    slabs: frozenset[int] = frozenset({1})

    def blocks(self, launch: Launch) -> list[range]:
        """Return linear block numbers. The grid's longest axis is taken to follow the rows."""
        count, size = math.prod(launch.grid), max(launch.grid)
        inner = math.prod(launch.grid[: launch.grid.index(size)])
        along = self._along(size)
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

    def _along(self, size: int) -> list[range]:
        """Return the indices that match `rows`, along a grid's axis of that size."""
        margin = 2 + int(size * _MARGIN_SHARE)
        found = []
        for slabs in self.slabs:
            total = slabs * self.length
            for first in range(0, total, self.length):
                for rows in self.rows:
                    start = max(0, (first + rows.start) * size // total - margin)
                    stop = min(size, (first + rows.stop) * size // total + margin)
                    found += [range(start, stop), range(size - stop, size - start)]
        return merged(found)
