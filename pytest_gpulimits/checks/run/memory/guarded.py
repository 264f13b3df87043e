"""Arrays between guard zones, so that a stray access shows without a fault."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ....arrays import guards
from ....arrays.poison import UNTYPED_POISON
from ....frameworks.protocol import Array
from ....frameworks.toolkits import Toolkit
from ....launch.device import Device
from ...call.argument import Argument
from .allocators import RunAllocator

# Only an op's first allocations get guard zones, as those are kept until the run ends.
_MOST_GUARDED, _GUARDED_BYTES = 64, 2**27
_LEAST_ZONE, _LARGEST_ZONE = 2**16, 2**26
_ZEROS = bytes(8)


class _Zones(NamedTuple):
    """The zones of one array: all of `raw` but for the range `array`. They repeat `pattern`."""

    name: str
    toolkit: Toolkit
    raw: Array
    array: range
    pattern: bytes

    def changes(self) -> tuple[Array, Array]:
        """Return masks of the bytes that have changed, before the array and after it."""
        size, end = self.array.start, self.array.stop
        intact = self.toolkit.filled(size + len(self.pattern), self.pattern)
        after = self.raw[end:] != intact[end % len(self.pattern) :][:size]
        return self.raw[:size] != intact[:size], after

    def is_breached(self) -> Array:
        before, after = self.changes()
        return (before | after).any()

    def breach(self) -> str:
        size, to_numpy = self.array.start, self.toolkit.framework.to_numpy
        before, after = self.changes()
        if (past := np.flatnonzero(to_numpy(after))).size:
            return f"the op writes up to {past[-1] + 1:,} bytes past the end of {self.name}"
        distance = size - np.flatnonzero(to_numpy(before))[0]
        return f"the op writes up to {distance:,} bytes before the start of {self.name}"


class GuardedAllocator(RunAllocator):
    """See `GuardedMemory` for the settings."""

    def __init__(
        self, device: Device, reach: int, poisons: bool, zeroed: Collection[str], allocations: bool
    ) -> None:
        super().__init__(device)
        self.poisons = poisons
        self._reach, self._zeroed, self._allocations = reach, zeroed, allocations
        self._zones: list[_Zones] = []
        self._count_left, self._bytes_left = _MOST_GUARDED, _GUARDED_BYTES

    def _between_zones(
        self, name: str, toolkit: Toolkit, nbytes: int, dtype: Any, zone_bytes: int
    ) -> Array:
        pattern = _ZEROS
        if self.poisons and name not in self._zeroed:
            pattern = guards.pattern(dtype, len(self._zones)).tobytes()
        start = min(max(zone_bytes, _LEAST_ZONE), _LARGEST_ZONE) // 512 * 512
        raw = toolkit.filled(nbytes + 2 * start, pattern)
        self._zones.append(_Zones(name, toolkit, raw, range(start, start + nbytes), pattern))
        return raw[start : start + nbytes]

    def flat(self, argument: Argument, size: int) -> Array:
        if not size:
            return super().flat(argument, size)
        dtype, itemsize = argument.values.dtype, argument.itemsize
        # An op may take a broadcast argument for a dense one, and read that far.
        zone_bytes = self._reach * max(size, argument.size) * itemsize
        raw = self._between_zones(
            argument.name, argument.toolkit, size * itemsize, dtype, zone_bytes
        )
        return raw.view(dtype)

    def _allocate(self, toolkit: Toolkit, nbytes: int, dtype: Any) -> Array | None:
        if not self._count_left or nbytes > self._bytes_left:
            return None
        self._count_left -= 1
        self._bytes_left -= nbytes
        name = f"an array of {nbytes:,} bytes that the op allocated"
        array = self._between_zones(name, toolkit, nbytes, dtype, nbytes)
        if self.poisons:
            toolkit.framework.write(array, ..., UNTYPED_POISON)
        return array

    @contextmanager
    def allocating(self, toolkits: Sequence[Toolkit]) -> Iterator[None]:
        with ExitStack() as stack:
            for toolkit in toolkits if self._allocations else ():
                stack.enter_context(toolkit.replacing_empty(partial(self._allocate, toolkit)))
            yield

    def breach(self) -> str | None:
        if not self.poisons:
            return None
        # All comparisons are queued before any is read, as each wait is slow on a shared GPU.
        flags = [each.is_breached() for each in self._zones]
        breached = (each for each, flag in zip(self._zones, flags, strict=True) if flag)
        return next((each.breach() for each in breached), None)
