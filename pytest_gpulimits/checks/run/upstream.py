"""How the gradient that the backward pass starts from is laid out, for each result."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from ...frameworks.toolkits.numpy import Sizes
from ..call.argument import Argument
from .layouts import Dense, Shifted, Stepped, Tiled

_LONGEST_PERIOD = 2**20


@dataclass(frozen=True)
class Upstream:
    """The example's own gradient, repeated to fill the result. The others override this one."""

    def lay_out(self, name: str, example: Argument, shape: Sizes) -> Dense:
        """Return the layout for the result of that name and shape."""
        return Tiled(example, shape)


@dataclass(frozen=True)
class SteppedUpstream(Upstream):
    """It has a step of 2, as autograd may give it any strides."""

    def lay_out(self, name: str, example: Argument, shape: Sizes) -> Dense:
        if shape and shape == example.shape:
            return Stepped(example, example.order[-1])
        return Tiled(example, shape)


@dataclass(frozen=True)
class ShiftedUpstream(Upstream):
    """For a result that has a table's `size` rows after `rows` more, it comes after those too."""

    rows: int
    size: int
    real: bool

    def lay_out(self, name: str, example: Argument, shape: Sizes) -> Dense:
        if shape[:1] == (self.rows + self.size,) and example.shape[:1] == (self.size,):
            return Shifted(example, self.rows, self.real)
        return Tiled(example, shape)


@dataclass(frozen=True)
class RepeatedUpstream(Upstream):
    """It repeats as its result does, when an axis has grown by `added` rows in steps of `period`.

    `name2resized` has the axes of each result whose size differs for another reason.
    """

    period: int
    added: int
    name2resized: Mapping[str, Collection[int]] = field(default_factory=dict, repr=False)

    def lay_out(self, name: str, example: Argument, shape: Sizes) -> Dense:
        for axis, (small, large) in enumerate(zip(example.shape, shape, strict=True)):
            period, rest = divmod((large - small) * self.period, self.added or 1)
            is_periodic = 0 < period <= _LONGEST_PERIOD and not rest
            if is_periodic and period != small and axis not in self.name2resized.get(name, ()):
                example = example.taking(axis, np.arange(period) % small)
        return Tiled(example, shape)
