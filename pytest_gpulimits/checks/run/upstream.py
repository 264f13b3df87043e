"""How the gradient that the backward pass starts from is laid out, for each result."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ...frameworks import to_host
from ...frameworks.toolkits.numpy import Sizes
from ..call.argument import Argument
from .layouts import AsGiven, Dense, Shifted, Stepped, Tiled

_LONGEST_PERIOD = 2**20

Kind = Literal["stepped", "transposed", "broadcast", "even"]


@dataclass(frozen=True)
class Upstream:
    """The example's own gradient, repeated to fill the result. The others override this one."""

    def lay_out(self, name: str, example: Argument, shape: Sizes) -> Dense:
        """Return the layout for the result of that name and shape."""
        return Tiled(example, shape)


@dataclass(frozen=True)
class StridedUpstream(Upstream):
    """It has other strides, as autograd may give it any.

    Attributes:
        kind: "stepped" has a step of 2. "transposed" has its axes in the opposite order.
            "broadcast" has one value and strides of 0, as the gradient of a sum does, and "even" is
            a dense array of that value.
    """

    kind: Kind

    def lay_out(self, name: str, example: Argument, shape: Sizes) -> Dense:
        if not shape or 0 in shape:
            return Tiled(example, shape)
        is_even = self.kind in ("broadcast", "even")
        for axis, (small, large) in enumerate(zip(example.shape, shape, strict=True)):
            example = example.taking(axis, np.arange(large) % (1 if is_even else small))
        if self.kind == "stepped":
            return Stepped(example, example.order[-1])
        if self.kind == "transposed":
            return Dense(replace(example, order=example.order[::-1]))
        if self.kind == "broadcast":
            return AsGiven(replace(example, given_strides=(0,) * len(shape), given_offset=0))
        return Dense(example)


@dataclass(frozen=True)
class UnevenUpstream(Upstream):
    """Its values differ widely and have both signs. It is 0 for the results `muted`."""

    muted: tuple[str, ...] = ()

    def values(self, name: str, shape: Sizes) -> NDArray[np.float64]:
        """Each is a multiple of 1/8, which every float holds exactly."""
        if name in self.muted:
            return np.zeros(shape)
        rng = np.random.default_rng(list(name.encode()))
        return np.asarray(rng.integers(2, 14, shape) * rng.choice([-1, 1], shape) / 8)

    def lay_out(self, name: str, example: Argument, shape: Sizes) -> Dense:
        return Dense(example.holding(self.values(name, shape)))


@dataclass(frozen=True)
class TakenUpstream(Upstream):
    """It has the slices of the example's that the arguments have of theirs.

    Attributes:
        name2rows: For each result, the example's slices to take along each axis.
        name2live: For each result, how many slices along each axis are kept. The rest are 0.
        muted: The results for which it is all 0.
    """

    name2rows: Mapping[str, Mapping[int, NDArray[Any]]] = field(repr=False)
    name2live: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    muted: tuple[str, ...] = ()

    def lay_out(self, name: str, example: Argument, shape: Sizes) -> Dense:
        if not math.prod(shape):
            return Tiled(example, shape)
        for axis, rows in self.name2rows.get(name, {}).items():
            if axis < len(shape) and len(rows) == shape[axis]:
                example = example.taking(axis, rows % example.shape[axis])
        if name in self.muted:
            return Dense(example.holding(np.zeros(shape)))
        if axis2live := self.name2live.get(name):
            values = to_host(example.values)
            for axis, live in axis2live.items():
                values.swapaxes(0, axis)[live:] = 0
            example = example.holding(values)
        return Tiled(example, shape)


@dataclass(frozen=True)
class ShiftedUpstream(Upstream):
    """For a result that has a table's `size` rows after `rows` more, it comes after those too."""

    rows: int
    size: int
    real: bool

    def lay_out(self, name: str, example: Argument, shape: Sizes) -> Dense:
        for axis, (small, large) in enumerate(zip(example.shape, shape, strict=True)):
            if (small, large) == (self.size, self.rows + self.size):
                return Shifted(example, self.rows, self.real, axis)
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
