"""Skip the middle trips of a long loop, by extrapolating the values that move by a constant."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .integers import Affected, Value, compared
from .ttir import Operation

_STEPS = ("arith.addi", "arith.subi", "tt.addptr")


@lru_cache(maxsize=1024)
def linear_widths(loop: Operation) -> list[int | None]:
    """Return, for each value that an `scf.for` carries, its width if it moves by a constant.

    That is decided from the code, as a value may move steadily for a few trips and then wrap round.
    The width is 0 for a value that stays the same after the first trip, and None for any other.
    """
    body = loop.regions[0][0]
    varying, makers = set(body.arguments), {}
    carried = body.arguments[1:]
    yielded = body.operations[-1].operands if carried else []
    varying -= {before for before, after in zip(carried, yielded, strict=True) if before == after}
    for operation in body.operations:
        if operation.regions or varying.intersection(operation.operands):
            varying.update(operation.results)
        makers.update(dict.fromkeys(operation.results, operation))

    def width(before: int, after: int) -> int | None:
        bits = 0
        while after in varying and after != before:
            step = makers.get(after)
            moving = [each for each in step.operands if each in varying] if step else []
            if step is None or step.name not in _STEPS or len(moving) != 1:
                return None
            if step.name == "arith.subi" and moving[0] != step.operands[0]:
                return None
            after, bits = moving[0], step.types[0].bits
        return bits

    return [width(before, after) for before, after in zip(carried, yielded, strict=True)]


def extrapolated(before: Any, after: Any, bits: int | None, trips: int) -> Any:
    """Return what a carried value becomes in `trips` more trips, given its last one."""
    if bits == 0 or type(after) is Affected:
        return after
    if bits is None or type(before) is not Value or type(after) is not Value:
        return None
    exact = after.exact + (after.exact - before.exact) * trips
    last = after.machine.astype(np.int64)
    machine = (last + (last - before.machine) * trips).astype(after.machine.dtype)
    if after.cause is None:
        return Value(machine, after.traits)
    # A lane that overflows in a skipped trip takes the cause of one that overflowed in this trip.
    cause = np.where(after.cause >= 0, after.cause, after.cause.max())
    return compared(machine, after.traits, exact, cause)


def trips_to_overflow(
    before: Sequence[Any], after: Sequence[Any], widths: Sequence[int | None]
) -> list[int]:
    """Return how many more trips each 32-bit value can make before the one that overflows it."""
    counts = []
    for old, new, bits in zip(before, after, widths, strict=True):
        if bits == 32 and type(old) is Value and type(new) is Value and new.cause is None:
            step, value = np.broadcast_arrays(new.exact - old.exact, new.exact)
            room = np.where(step > 0, 2**31 - 1 - value, value + 2**31)[step != 0]
            if room.size:
                counts.append(int((room // abs(step[step != 0])).min()))
    return counts
