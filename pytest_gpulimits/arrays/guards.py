"""Guard zones: bytes of a known pattern on each side of an array.

A write just outside an array causes no fault, so the zones are checked for changes afterwards.
"""

import itertools
import linecache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..exceptions import caller
from ..frameworks import dtype_name, to_host, wait_for
from ..frameworks.protocol import Array, Framework
from ..machine.usage import usage

# Enough for an overrun by a whole block of 1024 threads that write 16 bytes each.
GUARD_BYTES = 2**14

# The bits of each type's infinity. Adding a little gives a signalling NaN, which makes a good
# pattern: it spoils the result of a stray read, and any arithmetic on it changes its bits.
_DTYPE2INFINITY = {
    "float16": np.uint16(0x7C00),
    "bfloat16": np.uint16(0x7F80),
    **dict.fromkeys(["float32", "complex64"], np.uint32(0x7F80_0000)),
    **dict.fromkeys(["float64", "complex128"], np.uint64(0x7FF0_0000_0000_0000)),
}
# For bytes of no known type. Adding up to 14 gives two bytes that, repeated, are NaN as any float.
_ANY_NAN = np.uint16(0xFFF0)
_serials = itertools.count()


def pattern(dtype: Any, serial: int) -> NDArray[np.uint8]:
    """Return the 8 bytes that an array's guard zones repeat. `dtype` is None if it is not known.

    Each `serial` gets a different pattern. Otherwise a copy that overran both its source and its
    target would leave the target's zone unchanged.
    """
    if dtype is None:
        value = _ANY_NAN + np.uint16(1 + serial % 14)
    else:
        base: Any = _DTYPE2INFINITY.get(dtype_name(dtype), np.uint8(0xB0))
        value = base + type(base)(1 + serial % 63)
    return np.full(8 // value.nbytes, value).view(np.uint8)


def _describe(written: NDArray[Any], size: int) -> str:
    """Describe writes to these flat indices, which lie outside an array of `size` elements."""
    count, first, last = len(written), written[0], written[-1]
    where = "before its start" if first < 0 else f"past its end at {size:,}"
    span = f"index {first:,}" if count == 1 else f"indices {first:,} to {last:,}"
    return f"{count:,} value{'s' * (count > 1)} written {where}, at flat {span}"


class Guarded:
    """An array and its guard zones, laid out in the bytes `raw`.

    `raw` holds a zone of `before` bytes, which may be 0, then the array, and then another zone.

    Attributes:
        flat: The array.
        _pattern: What each zone should hold.
        _start2zone: Each zone's bytes, by the flat index of the array at which it starts.
        _origin: The file and line of the user's code that made the array.
    """

    def __init__(self, framework: Framework, raw: Array, dtype: Any, before: int) -> None:
        self.framework = framework
        self.flat = raw[before : len(raw) - GUARD_BYTES].view(dtype)
        self._pattern = np.resize(pattern(dtype, next(_serials)), GUARD_BYTES)
        self._start2zone = {len(self.flat): raw[len(raw) - GUARD_BYTES :]}
        if before:
            self._start2zone[-before // self.flat.dtype.itemsize] = raw[:before]
        for zone in self._start2zone.values():
            framework.write(zone, ..., framework.adopt(self._pattern))
        wait_for(raw)  # Or a stray write on another stream could come first, and be covered.
        self._origin = caller()

    @property
    def name(self) -> str:
        """The line that made the array."""
        return "{}:{}: ".format(*self._origin) + linecache.getline(*self._origin).strip()

    def breaches(self) -> list[str]:
        """Return a line of text for each zone that has changed, once all streams are done."""
        found = []
        for start, zone in sorted(self._start2zone.items(), key=lambda item: item[0]):
            changed = np.flatnonzero(to_host(zone) != self._pattern)
            if changed.size:
                at = start + np.unique(changed // self.flat.dtype.itemsize)
                found.append(_describe(at, len(self.flat)))
        return found


def allocate(framework: Framework, size: int, dtype: Any) -> Guarded:
    """Allocate `size` elements between two guard zones."""
    nbytes = size * framework.itemsize(dtype) + 2 * GUARD_BYTES
    raw = framework.empty(nbytes, framework.dtype("uint8"))
    if framework.on_host:  # The emulator's memory, which no pool counts.
        usage.track(raw, nbytes - 2 * GUARD_BYTES)
    return Guarded(framework, raw, dtype, GUARD_BYTES)
