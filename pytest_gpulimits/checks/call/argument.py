"""One array that the op is given."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...frameworks import to_host
from ...frameworks.protocol import Array, Framework
from ...frameworks.toolkits import Toolkit, toolkit_for
from ...frameworks.toolkits.numpy import Sizes

VECTOR_BYTES = 16  # The widest load, and so the most alignment that a kernel may be assuming.


@dataclass(frozen=True, eq=False)
class Argument:
    """An array's values, and how the user laid them out.

    Attributes:
        name: What messages call it: the op's parameter, and the keys that lead to it.
        values: Our own copy of its values. The op never gets this array itself.
        order: Its axes, from the largest stride to the smallest. Most runs keep this order.
        needs_gradient, is_leaf: As torch uses those words.
        given_strides: The strides of the user's array, in elements.
        given_offset: How many elements past a multiple of `VECTOR_BYTES` that array starts.
    """

    name: str
    toolkit: Toolkit
    values: Array
    order: Sizes
    needs_gradient: bool = False
    is_leaf: bool = True
    given_strides: Sizes = ()
    given_offset: int = 0

    @classmethod
    def of(cls, name: str, framework: Framework, array: Array) -> "Argument":
        toolkit = toolkit_for(framework)
        strides, shape = toolkit.strides(array), array.shape
        # The stride of a broadcast axis or of an axis of size 1 says nothing of the order.
        placed = [axis for axis, size in enumerate(shape) if size > 1 and strides[axis]]
        ranked = iter(sorted(placed, key=lambda axis: -abs(strides[axis])))
        order = tuple(next(ranked) if axis in placed else axis for axis in range(len(shape)))
        address = framework.address(array) if framework.is_mutable else 0
        return cls(
            name,
            toolkit,
            toolkit.snapshot(array),
            order,
            toolkit.needs_gradient(array),
            toolkit.is_leaf(array),
            strides,
            address % VECTOR_BYTES // framework.itemsize(array.dtype),
        )

    @property
    def framework(self) -> Framework:
        return self.toolkit.framework

    @property
    def shape(self) -> Sizes:
        return tuple(self.values.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.framework.itemsize(self.values.dtype)

    @property
    def dtype(self) -> str:
        """NumPy's name for its dtype."""
        return self.framework.label(self.values.dtype)

    @property
    def kind(self) -> str:
        """The kind of its dtype, as in `numpy.dtype.kind`."""
        return self.framework.kind(self.values.dtype)

    @property
    def is_view(self) -> bool:
        """Whether the user's array has gaps, overlaps or a reversed axis, or is not aligned."""
        if not (self.framework.is_mutable and self.size):
            return False
        axes = zip(self.shape, self.given_strides, self.dense_strides(self.shape), strict=True)
        return bool(self.given_offset) or any(n > 1 and given != dense for n, given, dense in axes)

    @cached_property
    def _largest(self) -> int:
        return int(to_host(self.values).max(initial=0))

    def gap_value(self, *, poisoned: bool) -> float:
        """Return what to put where the op must not read: poison, or else another value.

        Integers get valid indices, and poison differs from an argument that is all zeros.
        """
        if self.kind in "fc":
            return math.nan if poisoned else 0
        if poisoned:
            return 0 if self._largest else 1
        return self._largest

    def dense_strides(self, shape: Sequence[int]) -> Sizes:
        """Return the strides of an array of that shape with no gaps, in this argument's order."""
        strides, step = [0] * len(shape), 1
        for axis in reversed(self.order):
            strides[axis], step = step, step * max(1, shape[axis])
        return tuple(strides)

    def slabs(self, axis: int) -> int:
        """Return how many times the dense array runs through `axis`."""
        return math.prod(self.shape[outer] for outer in self.order[: self.order.index(axis)])

    def holding(self, values: Array) -> "Argument":
        """Return this argument with other values: an array of any framework, of any shape."""
        return replace(self, values=self.framework.cast(self.framework.adopt(values), self.dtype))

    def cast(self, dtype: str) -> "Argument":
        return replace(self, values=self.framework.cast(self.values, dtype))

    def second_half(self) -> NDArray[np.bool_]:
        """Return a mask of the values that lie in the second half of the dense array's memory."""
        steps = zip(
            np.indices(self.shape, sparse=True), self.dense_strides(self.shape), strict=True
        )
        return np.asarray(sum(index * stride for index, stride in steps) >= self.size // 2)

    def changed_where(self, mask: NDArray[np.bool_], *, is_larger: bool) -> "Argument":
        """Return this argument with larger or smaller values in the mask.

        Integers may be indices, so they get the largest or the least of their own values.
        """
        values = to_host(self.values)
        with np.errstate(all="ignore"):
            if self.kind in "fc" or not values.size:
                other = values * (2 if is_larger else 0.5)
            else:
                other = values.max() if is_larger else values.min()
            return self.holding(np.where(mask, other, values))

    def taking(self, axis: int, indices: Array) -> "Argument":
        """Return this argument with the slices along `axis` that a NumPy array of indices names."""
        return replace(self, values=self.toolkit.take(self.values, axis, indices))
