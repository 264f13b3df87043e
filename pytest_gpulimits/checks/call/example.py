"""The example call: an op and its arguments, as every probe sees them."""

import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...exceptions import InputError, is_explained
from ...frameworks import framework_of, to_host, wait_for
from ...frameworks.protocol import Array, Framework
from ...frameworks.toolkits import Toolkit, toolkit_for
from ...frameworks.toolkits.numpy import Sizes
from . import nesting

__tracebackhide__ = is_explained

_SAMPLE_ELEMENTS = 2**20


@dataclass(frozen=True, eq=False)
class Argument:
    """One array that the op is given.

    Attributes:
        name: What messages call it: the op's parameter, and the keys that lead to it.
        values: Our own copy of its values. The op never gets this array itself.
        order: Its axes, from the largest stride to the smallest. Every run keeps this order.
        needs_gradient, is_leaf: As torch uses those words.
    """

    name: str
    toolkit: Toolkit
    values: Array
    order: Sizes
    needs_gradient: bool = False
    is_leaf: bool = True

    @classmethod
    def of(cls, name: str, framework: Framework, array: Array) -> "Argument":
        toolkit = toolkit_for(framework)
        strides, shape = toolkit.strides(array), array.shape
        # The stride of a broadcast axis or of an axis of size 1 says nothing of the order.
        placed = [axis for axis, size in enumerate(shape) if size > 1 and strides[axis]]
        ranked = iter(sorted(placed, key=lambda axis: -abs(strides[axis])))
        order = tuple(next(ranked) if axis in placed else axis for axis in range(len(shape)))
        gradient = toolkit.needs_gradient(array)
        return cls(name, toolkit, toolkit.snapshot(array), order, gradient, toolkit.is_leaf(array))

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
    def kind(self) -> str:
        """The kind of its dtype, as in `numpy.dtype.kind`."""
        return self.framework.kind(self.values.dtype)

    def dense_strides(self, shape: Sequence[int]) -> Sizes:
        """Return the strides of an array of that shape with no gaps, in this argument's order."""
        strides, step = [0] * len(shape), 1
        for axis in reversed(self.order):
            strides[axis], step = step, step * max(1, shape[axis])
        return tuple(strides)

    def holding(self, values: Array) -> "Argument":
        """Return this argument with other values: an array of any framework, of any shape."""
        label = self.framework.label(self.values.dtype)
        return replace(self, values=self.framework.cast(self.framework.adopt(values), label))


class Example:
    """An op and the arguments of one call to it.

    Attributes:
        arguments: The arrays on the device, in order. One that is given twice is listed once.
        toolkit: That of the first of them.
        name2sample: A copy on the host of each one's first values, to be read after a GPU fault.
        _given: The arguments as the user nested them.
        _id2number: Each array's place in `arguments`.
    """

    def __init__(self, op: Callable[..., Any], given: Sequence[object], *, on_host: bool) -> None:
        self.op, self._given = op, tuple(given)
        self.arguments: list[Argument] = []
        self._id2number: dict[int, int] = {}
        for parameter, value in zip(_parameter_names(op, len(given)), given, strict=True):
            for name, leaf in nesting.leaves(value, parameter):
                framework = framework_of(leaf)
                usable = framework and framework.on_host == on_host
                if framework and usable and toolkit_for(framework).is_ordinary(leaf):
                    wait_for(leaf)
                    if self._id2number.setdefault(id(leaf), len(self.arguments)) == len(
                        self.arguments
                    ):
                        self.arguments.append(Argument.of(name, framework, leaf))
        if not self.arguments:
            where = "the host, as the device is emulated" if on_host else "the GPU"
            raise InputError(
                f"no argument of the op is an array on {where}; give the op and then its arrays, "
                "as in gpu_check.limits(op, x, weight)"
            )
        self.toolkit = self.arguments[0].toolkit
        self.name2sample = {
            each.name: to_host(each.values.reshape(-1)[:_SAMPLE_ELEMENTS])
            for each in self.arguments
        }

    @property
    def toolkits(self) -> list[Toolkit]:
        """One toolkit for each framework that the arguments use."""
        return list({each.framework.name: each.toolkit for each in self.arguments}.values())

    def nested(self, arrays: Sequence[Any]) -> tuple[Any, ...]:
        """Return the op's arguments, with `arrays` in the places of `arguments`.

        Any other array, such as a list of lengths on the host, is copied, as the op may change it.
        """

        def choose(leaf: Any) -> Any:
            if id(leaf) in self._id2number:
                return arrays[self._id2number[id(leaf)]]
            framework = None if isinstance(leaf, np.generic) else framework_of(leaf)
            is_mutable = framework and framework.is_mutable
            return toolkit_for(framework).snapshot(leaf) if framework and is_mutable else leaf

        return tuple(nesting.replaced(self._given, choose))


def _parameter_names(op: Callable[..., Any], count: int) -> list[str]:
    """Return the names of the op's first parameters, with "arg0" and so on where it shows none."""
    names: list[str] = []
    with suppress(TypeError, ValueError):  # A built-in function may have no signature.
        parameters = inspect.signature(getattr(op, "forward", op)).parameters.values()
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return [*names[:count], *(f"arg{number}" for number in range(len(names), count))]
