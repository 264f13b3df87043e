"""Arrays for one test."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

import numpy as np

from ..exceptions import ArgumentTypeError, InputError, UnsupportedError, is_explained
from ..hardware.hollow_memory import HollowMemory, merged
from ..launch.device import Device
from .hollow import GUARD_ELEMENTS, Hollow, as_ranges, default_windows, fill_memory
from .libraries import Array, Library, NumpyLike, Torch, is_torch
from .poison import poison

__tracebackhide__ = is_explained

Shape = SupportsIndex | Sequence[SupportsIndex]


class Arrays:
    """Makes arrays on a device, and gives their memory back when its `with` block ends."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._held: list[tuple[Library, Array]] = []
        self._hollow: list[HollowMemory] = []

    def __enter__(self) -> "Arrays":
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        # A traceback's arrays are yet to be printed. They are unmapped when it lets go of them.
        if exception_type is None:
            for memory in self._hollow:
                memory.unmap()
        self._hollow.clear()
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

    def hollow(
        self,
        shape: Shape,
        dtype: Any,
        real: slice | Iterable[slice] | None = None,
        fill: Any = None,
    ) -> Hollow:
        """An array of any size, with real memory only in its `windows`, which start poisoned.

        `real` adds windows. Everything else shares one filler, which holds `fill`: a number, or a
        function of indices that count up to 2^20 over and over. By default that is poison too.
        """
        sizes, library = _sizes(shape), self._library(dtype)
        size, itemsize = math.prod(sizes), library.empty(0, dtype).dtype.itemsize
        if size * itemsize >= 2**63:
            raise InputError(f"shape is {shape!r}, which is past any address space")
        asked = [] if real is None else as_ranges("real", real, size)
        windows = merged([*default_windows(size), *asked])
        if size == 0:
            return Hollow(library.empty(0, dtype).reshape(sizes), ())
        in_bytes = (range(w.start * itemsize, w.stop * itemsize) for w in windows)
        try:
            source = self._device._machine.virtual_memory(library.ordinal())
            memory = HollowMemory(source, size * itemsize, in_bytes, GUARD_ELEMENTS * itemsize)
        except UnsupportedError as error:
            raise UnsupportedError(f"cannot make a hollow array: {error}") from None
        self._hollow.append(memory)
        flat = library.over(memory, dtype)
        fill_memory(library, flat, memory, fill)
        hollow = Hollow(flat.reshape(sizes), [slice(w.start, w.stop) for w in windows])
        for window in hollow.windows:
            poison(library, flat[window])
        return hollow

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
