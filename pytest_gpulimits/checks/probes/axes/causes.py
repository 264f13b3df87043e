"""Name the limit at which a growing axis fails, but only where the runs have shown it."""

import itertools
import math

from ...learning.growth import Growth
from ..powers import GRID_LIMIT
from .rungs import Rung


def what_passes(growth: Growth, rung: Rung, passed: int, *, bad_launch: bool) -> str:
    """Give the length that has `passed`, and any limit that lies between it and the failure."""
    text = f"length {passed:,} passes"
    product = _grid_product(growth, passed, rung.length)
    # A launch that the driver takes is within the limits of its grid.
    why = "the limit of grid.y and z" if bad_launch else "as it would with a cap or a 16-bit index"
    at_grid = f"it fails once {product}, {why}"
    if rung.is_past and not rung.is_at_grid and passed == rung.twin and not bad_launch:
        other = f" (or else {at_grid})" if product else ""
        return f"{text}, just below the limit: look for a 32-bit integer{other}"
    return f"{text}: {at_grid}" if product else text


def _grid_product(growth: Growth, passed: int, failed: int) -> str | None:
    """Name the product of axes that passes 65,535 between two near lengths, if one does."""
    if failed > max(1.02 * passed, passed + 2 * growth.step):
        return None
    for number, axis in growth.axes.members:
        block = growth.blocks[number]
        others = [other for other, size in enumerate(block.shape) if other != axis and size > 1]
        for count in range(len(others) + 1):
            for chosen in itertools.combinations(others, count):
                factor = math.prod(block.shape[other] for other in chosen)
                if passed * factor <= GRID_LIMIT < failed * factor:
                    product = " * ".join(
                        f"{block.name}.shape[{a}]" for a in sorted([axis, *chosen])
                    )
                    return f"{product} passes {GRID_LIMIT:,}"
    return None
