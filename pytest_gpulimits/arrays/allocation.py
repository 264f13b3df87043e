"""Arrays for one test."""

import math
import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from ..exceptions import ArgumentTypeError, InputError, is_explained
from ..launch.device import Device
from .libraries import Array, Library, NumpyLike, Torch, is_torch
from .poison import poison

__tracebackhide__ = is_explained

Shape = SupportsIndex | Sequence[SupportsIndex]


class Arrays:
    """Makes arrays on a device, and gives their memory back when its `with` block ends."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._held: list[tuple[Library, Array]] = []

    def __enter__(self) -> "Arrays":
        return self

    def __exit__(self, *exception: object) -> None:
        libraries = {type(library): library for library, _ in self._held}
        self._held.clear()
        for library in libraries.values():
            library.release_cached_memory()

    def poisoned(self, shape: Shape, dtype: Any) -> Array:
        """An array that `assert_close` refuses until it is written: NaN, or bytes of 0xA5.

        A torch dtype gives a torch tensor, and a NumPy dtype an array of `device.xp`.
        Integers have no NaN: an unwritten one passes only where those very bytes are expected.
        """
        sizes = _sizes(shape)
        library = self._library(dtype)
        flat = library.empty(math.prod(sizes), dtype)
        poison(library, flat)
        self._held.append((library, flat))
        return flat.reshape(sizes)

    def _library(self, dtype: Any) -> Library:
        if is_torch(dtype, "dtype"):
            return Torch("cpu" if self._device.emulated else "cuda")
        try:
            numeric = dtype is not None and NumpyLike(np).kind(dtype) in "biufc"
        except (TypeError, ValueError, SyntaxError):  # NumPy evaluates parts of a string.
            numeric = False
        if not numeric:
            raise ArgumentTypeError(
                f"dtype is {dtype!r}; give a NumPy or torch number type, such as np.float32"
            )
        return NumpyLike(self._device.xp)


def _sizes(shape: Shape) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    except TypeError:
        raise ArgumentTypeError(f"shape is {shape!r}; give an integer or a tuple of them") from None
    if any(size < 0 for size in sizes):
        raise InputError(f"shape is {shape!r}; no size may be negative")
    return sizes
