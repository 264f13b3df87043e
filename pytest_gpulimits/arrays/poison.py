"""Poison: the values that mark memory as not yet written. They are defined here and nowhere else.

A floating-point array is poisoned with NaN. Integers have no NaN, so they get a byte pattern.
"""

import math
from typing import Any
from weakref import WeakSet

from ..frameworks import wait_for
from ..frameworks.protocol import Array, Framework, repeated_byte
from ..hardware.memory.hollow_memory import HollowMemory

# For integers and bools. Unlike 0 and -1, this byte repeated is no likely result, and is no bool.
_INTEGER_POISON = 0xA5

# For an allocator, which is not told the dtype. It is the only byte that, repeated, is a NaN in
# every floating-point type. Integers read it as -1, which is a common result.
UNTYPED_POISON = 0xFF

# Each open `Arrays` that has used `poisoning()`. Only while there is one does -1 count as poison.
untyped_poison_users: WeakSet[object] = WeakSet()

# Keeps the launch of one fill under 2^32 threads, whichever framework makes it.
_FILL_ELEMENTS = 2**30


def poisoned(memory: HollowMemory) -> HollowMemory:
    """Poison memory whose dtype is not known, and return it."""
    memory.fill(UNTYPED_POISON)
    return memory


def poison(framework: Framework, flat: Array) -> None:
    """Poison a flat array."""
    kind2value = {"f": math.nan, "c": complex(math.nan, math.nan)}
    fill(framework, flat, kind2value.get(framework.kind(flat.dtype), _INTEGER_POISON))


def poison_value(framework: Framework, dtype: Any) -> float:
    """Return what an element reads as after `poison`. Bools are read as bytes."""
    if (kind := framework.kind(dtype)) in "fc":
        return math.nan
    return repeated_byte(_INTEGER_POISON, dtype.itemsize, signed=kind == "i")


def untyped_poison_values(framework: Framework, dtype: Any, tolerant: bool) -> tuple[float, float]:
    """Return two values that an element may hold if `poisoning()` made it. NaN stands for none.

    With a tolerance, 8-bit integers have none: quantised results are often -1 or 255, and one off.
    """
    kind, bits = framework.kind(dtype), 8 * dtype.itemsize
    if not untyped_poison_users or kind in "fc" or (bits == 8 and tolerant):
        return math.nan, math.nan
    if kind != "i":
        return 2.0**bits - 1, math.nan
    return -1, 2.0 ** (bits - 1) - 1 if framework.fills_with_largest() else math.nan


def fill(framework: Framework, flat: Array, value: complex) -> None:
    """Set each element of a floating-point array to `value`, or each byte of any other array.

    It waits for the device, so that a kernel on another stream cannot come before the fill.
    """
    target = flat
    if framework.kind(flat.dtype) not in "fc":
        # Fill whole elements: a view as bytes is slow, as CuPy takes a thread for each.
        itemsize = framework.itemsize(flat.dtype)
        target = flat.view(framework.dtype(f"int{8 * itemsize}"))
        value = repeated_byte(int(value.real), itemsize)
    for start in range(0, len(target), _FILL_ELEMENTS):
        framework.write(target, slice(start, start + _FILL_ELEMENTS), value)
    wait_for(flat)
