"""Draw the small batch that `gpu_check.rows` uses as its example."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays.arguments import framework_for, sizes_of
from ...exceptions import ArgumentTypeError, InputError, is_explained
from ...frameworks import framework_of
from ...frameworks.protocol import Array, Framework
from ...launch.device import Device

__tracebackhide__ = is_explained

Values = range | Callable[[np.random.Generator, tuple[int, ...]], Any] | None


@dataclass(frozen=True)
class Input:
    """One array argument of the op, as the user described it."""

    framework: Framework
    row_shape: tuple[int, ...]
    dtype: Any
    values: Values  # Where its values are drawn from. None means the default for the dtype.

    def draw(self, rng: np.random.Generator, rows: int) -> Array:
        """Return an array of that many random rows."""
        shape, kind = (rows, *self.row_shape), self.framework.kind(self.dtype)
        values: Any = self.values
        if callable(values):
            drawn = values(rng, shape)
        elif values is not None:
            drawn = values.start + values.step * rng.integers(len(values), size=shape)
        elif kind in "fc":
            # Positive and far from zero, which suits nearly any op. Each row has a scale of its
            # own, so that even their sums differ.
            drawn = rng.uniform(0.5, 2, shape) + (
                1j * rng.uniform(0.5, 2, shape) if kind == "c" else 0
            )
            drawn *= rng.uniform(0.5, 2, (rows, *(1 for _ in self.row_shape)))
        else:
            drawn = rng.integers(2, size=shape) if kind == "b" else rng.integers(1, 100, shape)
        drawn = drawn if framework_of(drawn) else np.asarray(drawn)
        if tuple(drawn.shape) != shape:
            raise InputError(f"values gave shape {tuple(drawn.shape)}, and was asked for {shape}")
        array = self.framework.empty(math.prod(shape), self.dtype).reshape(shape)
        self.framework.write(array, ..., self.framework.adopt(drawn))
        return array


def read_inputs(device: Device, row_shape: Any, dtype: Any, values: Any) -> list[Input]:
    """Check the arguments of `gpu_check.rows`, and return an `Input` for each array."""
    if not isinstance(dtype, list | tuple):
        row_shape, dtype, values = [row_shape], [dtype], [values]
    values = [None] * len(dtype) if values is None else values
    if not dtype or any(
        not isinstance(x, list | tuple) or len(x) != len(dtype) for x in (row_shape, values)
    ):
        raise InputError(
            "for several inputs, give row_shape, dtype and any values as lists of one length, "
            "as in [(10,), ()], [float32, int64], values=[None, range(10)]"
        )
    for each in values:
        if not (each is None or callable(each) or (isinstance(each, range) and each)):
            raise ArgumentTypeError(
                f"values is {each!r}; give a range with something in it, or a function such as "
                "lambda rng, shape: rng.normal(size=shape)"
            )
    inputs = [
        Input(framework_for(device, kind), sizes_of(shape), kind, each)
        for shape, kind, each in zip(row_shape, dtype, values, strict=True)
    ]
    if any(0 in each.row_shape for each in inputs):
        raise InputError(f"row_shape is {row_shape!r}; a row must hold something")
    return inputs
