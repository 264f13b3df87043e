"""Integer arithmetic that keeps two results: the GPU's, and the one with no overflow.

Hashes, random number generators and bit packing overflow on purpose. So each value has traits that
tell where it came from, and each operation stops following the overflows that have certain traits.
"""

import bisect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .ttir import Operation, Place

# An array with one more axis than its tensor: the last, which runs over a batch of programs. An
# axis of size 1 stands for any size. Its dtype is signed or bool, and an address is an int64.
Lanes = NDArray[Any]

# The traits, as bits. A value with none is an index: it is made of program ids, ranges and sizes.
LOADED = 1  # It depends on a tensor's values.
DATA = 2  # What overflowed was loaded, had 16 bits, or was too large to count anything in a tensor.
SHIFTED = 4  # A left shift has dropped some of its bits.
HASHED = 8  # It has been mixed, as by `^` or by a hash's multiplier.
UNPLACED = 16  # It is an address that came from an integer, and lies in no known tensor.


class Value(NamedTuple):
    """An integer, mask or address in each lane of a tensor. An unknown value is None instead.

    - `machine`: what the GPU computes.
    - `traits`: its own and those of all that it was computed from.
    - `overflowed`: if some lane differs from what it would be with no overflow, those true lanes.
    - `cause`: then, in each lane that differs, the number under which `Arithmetic` keeps the
      overflow, and -1 in the others.
    - `at_most`: it is a mask that is right where false, and unknown where true.
    """

    machine: Lanes
    traits: int = 0
    overflowed: Lanes | None = None
    cause: Lanes | None = None
    at_most: bool = False

    @property
    def exact(self) -> Lanes:
        """What the GPU would compute if nothing overflowed, in 64 bits."""
        if self.overflowed is not None:
            return self.overflowed
        return self.machine if self.machine.dtype == bool else self.machine.astype(np.int64)

    def rearranged(self, move: Callable[[Lanes], Lanes]) -> "Value":
        """Return the value with its lanes moved."""
        if self.overflowed is None or self.cause is None:
            return Value(move(self.machine), self.traits, None, None, self.at_most)
        moved = move(self.overflowed), move(self.cause)
        return Value(move(self.machine), self.traits, *moved, self.at_most)


class Affected(NamedTuple):
    """An unknown value, such as a float, that an index's overflow has changed.

    - `cause`: as in `Value`.
    - `keeps_low_bits`: its low 32 bits may be right all the same.
    """

    cause: Lanes
    keeps_low_bits: bool = False

    def rearranged(self, move: Callable[[Lanes], Lanes]) -> "Affected":
        return Affected(move(self.cause), self.keeps_low_bits)


def scalar(number: int, dtype: Any, traits: int = 0) -> Value:
    """Return a scalar that is the same in every program."""
    return Value(np.array([number], dtype), traits)


def whole(lanes: Lanes, shape: tuple[int, ...]) -> Lanes:
    """Return the lanes with every axis of their tensor at full size."""
    return np.broadcast_to(lanes, (*shape, lanes.shape[-1]))


def is_any(mask: Lanes) -> bool:
    """Whether some lane is true. On few lanes, `mask.any()` takes three times as long."""
    return bool(np.count_nonzero(mask))


def is_all(mask: Lanes) -> bool:
    return bool(np.count_nonzero(mask) == mask.size)


def compared(machine: Lanes, traits: int, exact: Lanes, cause: Lanes) -> Value:
    """Return a value that keeps `cause` in the lanes where its two results differ."""
    differs = machine != exact
    if not differs.any():  # The overflows have cancelled.
        return Value(machine, traits)
    machine, exact, cause = np.broadcast_arrays(machine, exact, np.where(differs, cause, -1))
    return Value(machine, traits, exact, cause)


def _unsigned(lanes: Lanes) -> Lanes:
    return lanes.view(f"u{lanes.itemsize}")


def _exact_unsigned(value: Value) -> Lanes:
    machine = _unsigned(value.machine).astype(np.uint64)
    if value.overflowed is None:
        return machine
    # Wrapping below zero is an idiom, as in `unsigned(i - 1) < n`.
    return np.where(value.overflowed < 0, machine, value.overflowed.astype(np.uint64))


class Formula(NamedTuple):
    """How to compute an elementwise operation.

    - `template`: if it can overflow, how to print it, such as "{} * {} = ".
    - `unsigned`: it reads its operands as unsigned.
    - `forgives`: if an operand has one of these traits, earlier overflows were meant.
    - `adds`, `adds_on_overflow`: traits of its result.
    """

    function: Callable[..., Lanes]
    template: str = ""
    unsigned: bool = False
    forgives: int = 0
    adds: int = 0
    adds_on_overflow: int = 0


class Wraparound(NamedTuple):
    """An overflow in one lane: where it is written, and the sum that shows it."""

    places: Sequence[Place]
    text: str


class _Overflowed(NamedTuple):
    """An operation that overflowed. Its lanes are numbered from `first`."""

    first: int
    places: Sequence[Place]
    template: str
    operands: Sequence[Lanes]
    wide: Lanes
    dtype: Any


class Arithmetic:
    """Computes values as a GPU does, and nothing more.

    Attributes:
        has_overflowed: Whether an overflow has been followed, which only a subclass does.
    """

    has_overflowed = False

    def apply(
        self, operation: Operation, formula: Formula, operands: Sequence[Value], dtype: Any
    ) -> Value:
        """Return the formula's result for the operands, in `dtype`."""
        return Value(_on_machine(formula, operands, dtype))


def _on_machine(formula: Formula, operands: Sequence[Value], dtype: Any) -> Lanes:
    lanes = [each.machine for each in operands]
    result = formula.function(*(map(_unsigned, lanes) if formula.unsigned else lanes))
    return result.astype(dtype, copy=False)


class CheckedArithmetic(Arithmetic):
    """Also follows each overflow, and remembers it, so that a later use can name it.

    Attributes:
        _largest_index: No index or count is larger than this.
        _too_large: The operations that have had a larger result, in any program so far.
        _records: The operations that overflowed, in order.
        _numbered: How many lanes those have in all.
    """

    def __init__(self, largest_index: int) -> None:
        self._largest_index = largest_index
        self._too_large: set[Operation] = set()
        self._records: list[_Overflowed] = []
        self._numbered = 0

    def forget_overflows(self) -> None:
        """Free the records, once no value refers to them."""
        self._records.clear()

    def apply(
        self, operation: Operation, formula: Formula, operands: Sequence[Value], dtype: Any
    ) -> Value:
        inherited, causes = 0, []
        for each in operands:
            inherited |= each.traits
            if each.cause is not None:
                causes.append(each.cause)
        if inherited & formula.forgives:
            causes = []
        traits = inherited | formula.adds
        if dtype == np.bool_ and traits & HASHED:  # What a hash selects is no hash.
            traits = traits & ~HASHED | LOADED

        cause: Any = -1
        if formula.template and _is_followed(dtype, inherited, formula):
            exact = formula.function(*[each.machine.astype(np.int64) for each in operands])
            machine = exact.astype(dtype)
            if is_any(exact != machine):
                cause = self._record(operation, formula, operands, exact, dtype)
                traits |= formula.adds_on_overflow
                if inherited & LOADED or dtype == np.int16:
                    traits |= DATA
            elif not causes:
                return Value(machine, traits)
        else:
            exact = machine = _on_machine(formula, operands, dtype)
            if not causes:
                return Value(machine, traits)

        if causes:
            read = [_exact_unsigned(each) if formula.unsigned else each.exact for each in operands]
            exact = formula.function(*read)
            if dtype != np.bool_:
                exact = exact.astype(dtype if dtype == np.int8 else np.int64).astype(np.int64)
        if formula.template:
            if max(int(exact.max()), -int(exact.min())) > self._largest_index:
                self._too_large.add(operation)
            if operation in self._too_large:
                traits |= DATA
        for earlier in reversed(causes):  # The first overflow is the one to name.
            cause = np.where(earlier >= 0, earlier, cause)
        return compared(machine, traits, exact, cause)

    def _record(
        self,
        operation: Operation,
        formula: Formula,
        operands: Sequence[Value],
        wide: Lanes,
        dtype: Any,
    ) -> Lanes:
        """Remember an overflow, and return the numbers of its lanes."""
        first, lanes = self._numbered, [each.machine for each in operands]
        self._records.append(
            _Overflowed(first, operation.places, formula.template, lanes, wide, dtype)
        )
        self._numbered += wide.size
        self.has_overflowed = True
        return np.arange(first, self._numbered).reshape(wide.shape)

    def wraparound(self, cause: int) -> Wraparound:
        """Return the overflow that one lane's `Value.cause` stands for."""
        record = self._records[bisect.bisect(self._records, cause, key=lambda e: e.first) - 1]
        lane, shape = cause - record.first, record.wide.shape
        wide = record.wide.flat[lane]
        operands = [np.broadcast_to(each, shape).flat[lane] for each in record.operands]
        text = f"{record.template.format(*operands)}{wide} wraps to {wide.astype(record.dtype)}"
        return Wraparound(record.places, f"{text} in {np.dtype(record.dtype)}")


def _is_followed(dtype: Any, inherited: int, formula: Formula) -> bool:
    """Whether a new overflow could be a bug. One of 8 or 64 bits is always meant."""
    if dtype == np.int32:
        return not inherited & formula.adds & HASHED  # A further round of a hash.
    return dtype == np.int16 and not inherited
