"""Compare a large array where it lives, a chunk at a time."""

import itertools
import math
import numbers
import reprlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..exceptions import ArgumentTypeError, InputError, is_explained
from .hollow import Hollow
from .libraries import Array, Library, NumpyLike, dtype_name, library_of
from .mismatch import Mismatch
from .poison import POISON_BYTE, integer_poison

__tracebackhide__ = is_explained

# A chunk's float64 temporaries then take 32 MiB each on a GPU, and stay in the cache on the host.
_DEVICE_CHUNK = 2**22
_HOST_CHUNK = 2**15

# About one unit in the last place for the short types; room for a short sum in the long ones.
_DTYPE2RTOL = {
    "float16": 1e-3,
    "bfloat16": 8e-3,
    "float32": 1e-5,
    "float64": 1e-12,
    "complex32": 1e-3,
    "complex64": 1e-5,
    "complex128": 1e-12,
}

Where = tuple[int | slice, ...]


def assert_close(
    actual: Array, expected: Any, *, rtol: float | None = None, atol: float = 0
) -> None:
    """Fail unless |actual - expected| <= atol + rtol * |expected| everywhere. NaN never passes.

    `expected` is an array of the same shape, a scalar, or a function that maps an int64 array of
    flat indices to the values there. `rtol` defaults to what suits the dtype of `actual`.
    Of a `Hollow`, only the windows are checked.
    """
    windows = None
    if isinstance(actual, Hollow):
        actual, windows = actual.array, actual.windows
    if isinstance(expected, Hollow):
        _check_covers(expected, windows)
        expected = expected.array
    library = library_of(actual)
    if library is None:
        raise ArgumentTypeError(
            f"actual is a {type(actual).__name__}; give a NumPy, CuPy or torch array"
        )
    if library.kind(actual.dtype) not in "biufc":
        raise ArgumentTypeError(f"actual has dtype {actual.dtype}; give an array of numbers")
    if rtol is None:
        rtol = _DTYPE2RTOL.get(dtype_name(actual.dtype), 0)
    rtol, atol = tolerance("rtol", rtol), tolerance("atol", atol)
    shape = tuple(actual.shape)
    if not callable(expected):
        expected = _as_numbers(expected)
        if tuple(expected.shape) not in ((), shape):
            raise AssertionError(f"the shape is {shape}, expected {tuple(expected.shape)}")

    mismatch = Mismatch(shape, dtype_name(actual.dtype), actual.dtype.itemsize, rtol, atol)
    actual = _bools_as_bytes(library, actual)
    limit = _HOST_CHUNK if library.on_host else _DEVICE_CHUNK
    if windows is None:
        chunks = _chunks(shape, limit)
    else:
        mismatch.in_windows = sum(window.stop - window.start for window in windows)
        chunks = itertools.chain.from_iterable(_window_chunks(shape, w, limit) for w in windows)
    for where, start in chunks:
        got = library.adopt(actual[where]).reshape(-1)
        wanted = _expected_chunk(library, expected, where, start, len(got))
        _compare(library, got, wanted, start, mismatch)
    if mismatch.count:
        raise AssertionError(str(mismatch))


def tolerance(name: str, value: object) -> float:
    if not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
        raise InputError(f"{name} is {value!r}; give a finite number, 0 or more")
    return float(value)


def _chunks(shape: tuple[int, ...], limit: int) -> Iterator[tuple[Where, int]]:
    """Slices of at most `limit` elements in flat order, each with its first flat index.

    Slicing before flattening keeps a transposed or strided array from being copied whole.
    """
    if math.prod(shape) == 0:
        return
    if not shape:
        yield (), 0
        return
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= limit)
    inner = math.prod(shape[axis + 1 :])
    step = limit // inner
    for count, outer in enumerate(itertools.product(*map(range, shape[:axis]))):
        for first in range(0, shape[axis], step):
            yield (*outer, slice(first, first + step)), (count * shape[axis] + first) * inner


def _window_chunks(
    shape: tuple[int, ...], window: slice, limit: int
) -> Iterator[tuple[Where, int]]:
    """As `_chunks`, for a range of flat indices: the largest slice that fits, again and again."""
    start = window.start
    while start < window.stop:
        room, size = min(limit, window.stop - start), 1
        where: Where = ()
        for axis, extent in enumerate(shape):
            inner = math.prod(shape[axis + 1 :])
            at = start // inner % extent
            if inner <= room and start % inner == 0:
                count = min(room // inner, extent - at)
                where, size = (*where, slice(at, at + count)), count * inner
                break
            where = (*where, at)
        yield where, start
        start += size


def _check_covers(expected: Hollow, windows: Sequence[slice] | None) -> None:
    size = math.prod(expected.array.shape)
    for window in [slice(0, size)] if windows is None else windows:
        if size and not any(
            w.start <= window.start and window.stop <= w.stop for w in expected.windows
        ):
            raise InputError(
                f"expected is hollow, and has only filler in part of {window.start:,} to "
                f"{window.stop:,}; make both arrays hollow, with the same `real`"
            )


def _bools_as_bytes(library: Library, array: Array) -> Array:
    """As a bool, poison reads as True, and a copy may turn it into a real one."""
    return array.view(library.dtype("uint8")) if library.kind(array.dtype) == "b" else array


def _as_numbers(expected: Any) -> Array:
    library = library_of(expected)
    if library is not None and not isinstance(expected, np.ndarray | np.generic):
        return _bools_as_bytes(library, expected)
    with suppress(ValueError):  # A ragged list.
        array = np.asarray(expected)
        if NumpyLike(np).kind(array.dtype) in "biufc":
            return _bools_as_bytes(NumpyLike(np), array)
    raise ArgumentTypeError(f"expected gives {reprlib.repr(expected)}; it must give numbers")


def _expected_chunk(library: Library, expected: Any, where: Where, start: int, size: int) -> Array:
    if callable(expected):
        values = _as_numbers(expected(library.indices(start, start + size)))
    else:
        values = expected[where].reshape(-1) if expected.shape else expected
    if tuple(values.shape) not in ((), (size,)):
        raise InputError(
            f"expected gave shape {tuple(values.shape)} for {size} flat indices; "
            "it must give one value for each"
        )
    return library.adopt(values)


def _compare(library: Library, got: Array, wanted: Array, start: int, mismatch: Mismatch) -> None:
    kinds = library.kind(got.dtype) + library.kind(wanted.dtype)
    poison = None if kinds[0] in "fc" else integer_poison(library, got.dtype)
    wide = "complex128" if "c" in kinds else "float64"
    with np.errstate(all="ignore"):
        a, b = library.cast(got, wide), library.cast(wanted, wide)
        error = abs(a - b)
        if set(kinds) <= set("iu"):
            # float64 cannot tell large integers apart, and int64 wraps between distant ones.
            exact = library.cast(got, "int64") - library.cast(wanted, "int64")
            distant = error >= 2.0**62
            error = error * distant + abs(library.cast(exact, "float64")) * ~distant
            right = error == 0
        else:
            right = a == b
        if mismatch.rtol or mismatch.atol:
            near = (error <= mismatch.atol + mismatch.rtol * abs(b)) & (error < math.inf)
            right |= near if poison is None else near & (a != float(poison))
    if mismatch.dtype == "bool":
        right &= a != float(POISON_BYTE)  # Even if `expected` is unwritten too.
    if bool(right.all()):
        return
    wrong = library.indices(0, len(got))[~right]
    unwritten = ~right & ((a != a) if poison is None else (a == float(poison)))
    first = int(wrong[0])
    mismatch.add(
        count=len(wrong),
        poisoned=int(unwritten.sum()),
        first=start + first,
        last=start + int(wrong[-1]),
        got=got[first].item(),
        wanted=(wanted[first] if wanted.shape else wanted).item(),
    )
