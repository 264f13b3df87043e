"""An array that an op gave in one run, as read back to the host."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ...arrays.poison import UNTYPED_POISON
from ...frameworks import to_host
from ...frameworks.protocol import Array, Framework
from ...frameworks.toolkits import Toolkit, toolkit_for
from ...frameworks.toolkits.numpy import Sizes

Windows = Mapping[int, Sequence[range]]  # The parts to read, of each axis that is not read whole.
Origin = Literal["returned", "gradient", "argument"]


def cut_out(toolkit: Toolkit, array: Array, windows: Windows) -> Array:
    """Return those parts of the array, joined together."""
    for axis, each in windows.items():
        array = toolkit.pieces(array, axis, each)
    return array


@dataclass(frozen=True, eq=False)
class Result:
    """One array that the op returned, gave as a gradient, or changed in place.

    Attributes:
        name: An expression for it, such as `result[1]`, `x.grad` or `x`.
        slabs: For each axis, the product of the axes that have larger strides.
        values: What was read of it.
        unwritten: A mask of the `values` that are still poison. None if none is NaN.
        indices: For each axis that was not read whole, the indices that were.
        expression: How the user's reference gives it, if that is not its name.
        run: The `PastRun` that gave it, for a reproducer to make again. None if no run gives it.
        taken, scale: The slices of that run's result that it has, axis by axis, and their factor.
    """

    name: str
    origin: Origin
    shape: Sizes
    dtype: str
    itemsize: int
    slabs: Sizes
    values: NDArray[Any] = field(default_factory=lambda: np.zeros(0))
    unwritten: NDArray[np.bool_] | None = None
    indices: Mapping[int, NDArray[Any]] = field(default_factory=dict)
    expression: str = ""
    run: object = None
    taken: tuple[tuple[int, NDArray[Any]], ...] = ()
    scale: float = 1

    @classmethod
    def unread(cls, name: str, origin: Origin, framework: Framework, array: Array) -> "Result":
        """Describe the array, and read none of its values."""
        shape, strides = tuple(array.shape), toolkit_for(framework).strides(array)
        slabs = tuple(
            math.prod(size for size, other in zip(shape, strides, strict=True) if other > stride)
            for stride in strides
        )
        dtype, itemsize = framework.label(array.dtype), framework.itemsize(array.dtype)
        return cls(name, origin, shape, dtype, itemsize, slabs)

    def read(self, framework: Framework, array: Array, windows: Windows) -> "Result":
        """Return this result with the values of `array` in `windows`."""
        toolkit = toolkit_for(framework)
        indices = {
            axis: np.concatenate([np.arange(window.start, window.stop) for window in each])
            for axis, each in windows.items()
        }
        part = cut_out(toolkit, array, windows)
        values = to_host(part)
        unwritten = toolkit.holds_byte(part, UNTYPED_POISON) if (values != values).any() else None
        return replace(self, values=values, unwritten=unwritten, indices=indices)

    def without_values(self) -> "Result":
        return replace(self, values=np.zeros(0), unwritten=None, indices={})

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nans(self) -> NDArray[np.bool_]:
        """A mask of the `values` that are NaN."""
        return np.asarray(self.values != self.values)

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.values).all())

    @cached_property
    def peak(self) -> float:
        """The largest finite magnitude of the `values`, or 0."""
        return float(abs(self.values[np.isfinite(self.values)] * 1.0).max(initial=0))

    def position(self, at: Sequence[int]) -> Sizes:
        """Return the index in the whole array of `values[at]`."""
        return tuple(
            int(self.indices[axis][i] if axis in self.indices else i) for axis, i in enumerate(at)
        )
