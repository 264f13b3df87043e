"""Which parts of a run's arrays are read back: all of a small one, and windows of a large one."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ...frameworks.toolkits.numpy import Sizes
from ..oracles.results import Windows
from .memory.allocators import scaled

_MOST_ELEMENTS = 2**18  # About the most that one window holds.


def _ends(size: int) -> list[range]:
    return [range(8), range(size - 8, size)]


@dataclass(frozen=True)
class Reading:
    """Read every array whole. The other readings override this one."""

    def windows(self, name: str, shape: Sizes) -> Windows:
        return {}


@dataclass(frozen=True)
class OnDevice(Reading):
    """Leave each result's values as an array of its own framework."""


@dataclass(frozen=True)
class LastRows(Reading):
    """Of an axis that has `size` rows after `skipped` others, read only those."""

    skipped: int
    size: int

    def windows(self, name: str, shape: Sizes) -> Windows:
        total = self.skipped + self.size
        return {shape.index(total): [range(self.skipped, total)]} if total in shape else {}


@dataclass(frozen=True)
class Rows(Reading):
    """Read the parts that correspond to `rows` of an axis that has grown to `length`.

    Attributes:
        name2small: Each array's shape at a small length, which shows which of its axes grow.
            None means that this is that small run.
        name2resized: The axes of each that may be long at any length. If they make it large, only
            their ends are read.
        whole_elements: An array of up to this many elements is read whole along those that grow.
    """

    length: int
    rows: Sequence[range]
    name2small: Mapping[str, Sizes] | None
    name2resized: Mapping[str, Collection[int]] = field(default_factory=dict)
    whole_elements: int = 0

    def windows(self, name: str, shape: Sizes) -> Windows:
        small = shape if self.name2small is None else self.name2small.get(name, ())
        if len(small) != len(shape):
            return {axis: _ends(size) for axis, size in enumerate(shape) if size > 64}
        enlarged = self.name2resized.get(name, ()) if math.prod(small) > _MOST_ELEMENTS else ()
        found = {
            axis: _ends(size)
            for axis, size in enumerate(shape)
            if axis in enlarged and size == small[axis] and size > 64
        }
        if math.prod(shape) <= self.whole_elements:
            return found
        grown = [axis for axis, size in enumerate(shape) if size != small[axis]]
        # A result may grow faster than the arguments, and its windows with it.
        others = math.prod(size for axis, size in enumerate(shape) if axis not in grown)
        most = max(4, int((_MOST_ELEMENTS / others) ** (1 / max(1, len(grown)))))
        for axis in grown:
            parts = scaled(self.rows, self.length, shape[axis])
            found[axis] = [part[-most:] if part.start else part[:most] for part in parts]
        return found
