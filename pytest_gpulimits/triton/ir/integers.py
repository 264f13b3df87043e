"""Integer arithmetic that keeps two results: the GPU's, and the one with no 32-bit overflow."""

import bisect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .ttir import Operation, Place

# A NumPy scalar or array of int64, or of bool for a mask. An axis of size 1 stands for any size.
Lanes = Any


class Value(NamedTuple):
    """An integer, mask or address in each lane of a tensor. An unknown value is None instead.

    - `machine`: what the GPU computes, with its sign extended.
    - `exact`: what it would compute if nothing overflowed.
    - `cause`: None if those are equal. Otherwise, in each lane that differs, the number under
      which `Arithmetic` keeps the overflow.
    - `hashed`: it comes from a hash, where overflow is intended and is not followed.
    - `at_most`: it is a mask that is right where false, and unknown where true.
    """

    machine: Lanes
    exact: Lanes
    cause: Lanes | None = None
    hashed: bool = False
    at_most: bool = False

    def rearranged(self, move: Callable[[Lanes], Lanes]) -> "Value":
        """Return the value with its lanes moved."""
        machine = move(self.machine)
        if self.cause is None:
            return self._replace(machine=machine, exact=machine)
        return self._replace(machine=machine, exact=move(self.exact), cause=move(self.cause))


def plain(lanes: Lanes, *, hashed: bool = False) -> Value:
    """Return a value that has not overflowed."""
    return Value(lanes, lanes, hashed=hashed)


def wrap(lanes: Lanes, bits: int) -> Lanes:
    """Return the signed integers that the low `bits` bits of `lanes` make."""
    if bits == 1:
        return lanes if lanes.dtype == bool else (lanes & 1).astype(bool)
    return lanes if bits == 64 else lanes.astype(f"int{bits}").astype(np.int64)


def as_unsigned(value: Value, bits: int) -> Value:
    """Return the value as an unsigned operation reads it."""
    if bits == 64:
        return value
    machine = value.machine.astype(np.int64) & (1 << bits) - 1
    if value.cause is None:
        return plain(machine, hashed=value.hashed)
    # Wrapping below zero is an idiom, as in `unsigned(i - 1) < n`.
    return _compared(machine, np.where(value.exact < 0, machine, value.exact), value.cause)


def _compared(machine: Lanes, exact: Lanes, cause: Lanes) -> Value:
    differs = machine != exact
    if not differs.any():  # The overflows have cancelled.
        return plain(machine)
    machine, exact, cause = np.broadcast_arrays(machine, exact, np.where(differs, cause, -1))
    return Value(machine, exact, cause)


def quotient(left: Lanes, right: Lanes) -> Lanes:
    """Divide, rounding towards zero as a GPU does."""
    return (left - np.fmod(left, right)) // right


class Overflow(NamedTuple):
    """An overflow in one lane: where it is written, and the sum that shows it."""

    places: Sequence[Place]
    text: str


class _Record(NamedTuple):
    """An operation that overflowed. Its lanes are numbered from `first`."""

    first: int
    places: Sequence[Place]
    template: str
    operands: Sequence[Lanes]
    exact: Lanes


class Arithmetic:
    """Computes values, and remembers each overflow, so that a later use can name it.

    Attributes:
        _records: The operations that overflowed, in order.
        _numbered: How many lanes those have in all.
    """

    def __init__(self) -> None:
        self._records: list[_Record] = []
        self._numbered = 0

    def apply(
        self,
        operation: Operation,
        function: Callable[..., Lanes],
        operands: Sequence[Value],
        bits: int,
        template: str = "",
    ) -> Value:
        """Return `function` of the operands, in `bits` bits.

        Give a `template`, such as "{} * {} = ", if the function can overflow.
        """
        wide = function(*[each.machine for each in operands])
        machine = wrap(wide, bits)
        if any(each.hashed for each in operands):
            return plain(machine, hashed=bits > 1)
        causes = [each.cause for each in operands if each.cause is not None]
        # Narrower integers are data, and a 64-bit overflow can only be a hash's.
        overflows = template and bits == 32 and (wide != machine).any()
        if not (causes or overflows) or bits in (8, 16):
            return plain(machine)
        exact = function(*[each.exact for each in operands]) if causes else wide
        cause: Lanes = -1
        if overflows:
            cause = self._numbered + np.arange(wide.size).reshape(wide.shape)
            lanes = [each.machine for each in operands]
            self._records.append(_Record(self._numbered, operation.places, template, lanes, wide))
            self._numbered += wide.size
        for earlier in reversed(causes):  # The first overflow is the one to name.
            if operation.name in ("tt.reduce", "tt.scan"):  # These mix their lanes.
                earlier = earlier.max()
            cause = np.where(earlier >= 0, earlier, cause)
        return _compared(machine, exact, cause)

    def overflow(self, cause: int) -> Overflow:
        """Return the overflow that one lane's `Value.cause` stands for."""
        record = self._records[bisect.bisect(self._records, cause, key=lambda e: e.first) - 1]
        lane, shape = cause - record.first, record.exact.shape
        exact = record.exact.reshape(-1)[lane]
        count = record.template.count("{}")
        operands = [np.broadcast_to(each, shape).flat[lane] for each in record.operands[:count]]
        text = f"{record.template.format(*operands)}{exact} wraps to {wrap(exact, 32)} in int32"
        return Overflow(record.places, text)
