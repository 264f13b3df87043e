"""The integer operations of TTIR, on many programs at once, exactly as a GPU computes them.

A value is a NumPy array of its own dtype, with one more axis than its tensor: the last, which runs
over the programs. An axis of size 1 stands for any size. An address is an int64.
"""

import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .integers import quotient
from .ttir import Operation, Type

Batch = NDArray[Any]  # One value, in each of some programs.

_LOGICAL = {"arith.andi": operator.and_, "arith.ori": operator.or_, "arith.xori": operator.xor}
_ARITHMETIC: dict[str, Callable[..., Batch]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.shli": operator.lshift,
    "math.absi": abs,
    **dict.fromkeys(("arith.shrsi", "arith.shrui"), operator.rshift),
    **dict.fromkeys(("arith.divsi", "arith.divui"), quotient),
    **dict.fromkeys(("arith.remsi", "arith.remui"), np.fmod),
    **dict.fromkeys(("arith.minsi", "arith.minui"), np.minimum),
    **dict.fromkeys(("arith.maxsi", "arith.maxui"), np.maximum),
}
_SAME = "tt.broadcast", "tt.bitcast", "arith.bitcast", "tt.int_to_ptr", "tt.ptr_to_int"


def dtype_of(kind: Type) -> Any:
    return np.dtype(bool if kind.bits == 1 else f"int{kind.bits}")


def whole(batch: Batch, shape: tuple[int, ...]) -> Batch:
    """Return the value with every axis of its tensor at full size."""
    return np.broadcast_to(batch, (*shape, batch.shape[-1]))


def _unsigned(batch: Batch) -> Batch:
    return batch.view(f"u{batch.itemsize}")


def compute(operation: Operation, operands: list[Any]) -> Batch | None:
    """Return the result of an operation that has no effects, or None if it is not one of those."""
    name, first = operation.name, operands[0] if operands else np.empty(0)
    if name in _LOGICAL:
        return np.asarray(_LOGICAL[name](*operands))
    if name in _ARITHMETIC and first.dtype != bool:
        read = map(_unsigned, operands) if name.endswith("ui") else operands
        return _ARITHMETIC[name](*read).view(first.dtype)
    if name == "arith.cmpi":
        predicate = operation.word(r"(\w+),")
        read = map(_unsigned, operands) if predicate.startswith("u") else operands
        return np.asarray(getattr(operator, predicate[-2:])(*read))
    if name == "arith.select":
        return np.asarray(np.where(*operands))
    if name == "tt.addptr":
        return np.asarray(first + operands[1].astype(np.int64) * operation.types[0].itemsize)
    if name == "arith.constant":
        return _constant(operation)
    if name == "tt.make_range":
        start, end = operation.attribute("start"), operation.attribute("end")
        return np.arange(start, end, dtype=np.int32)[:, None]
    return _converted(operation, first) if operation.types and operation.types[-1].bits else None


def _constant(operation: Operation) -> Batch | None:
    match = re.match(r" (?:dense<)?(true|false|-?\d+)>?(?: |$)", operation.text)
    kind = operation.types[0] if operation.types else Type((), "i1", False)
    if not (match and kind.bits):
        return None
    value = int({"true": "1", "false": "0"}.get(match[1], match[1]))
    return np.full((1,) * (len(kind.shape) + 1), value).astype(dtype_of(kind))


def _converted(operation: Operation, batch: Batch) -> Batch | None:
    """Return the operand in another type or shape."""
    name, before, after = operation.name, operation.types[0], operation.types[-1]
    if name in _SAME:
        return batch
    if name == "arith.extsi":
        extended = batch.astype(dtype_of(after))
        return -extended if before.bits == 1 else extended
    if name == "arith.extui":
        return _unsigned(batch).astype(dtype_of(after))
    if name == "arith.trunci":
        return (batch & 1 if after.bits == 1 else batch).astype(dtype_of(after))
    if name == "tt.splat":
        return batch.reshape(*[1] * len(after.shape), -1)
    if name == "tt.expand_dims":
        return np.expand_dims(batch, operation.attribute("axis"))
    if name == "tt.reshape":
        return whole(batch, before.shape).reshape(*after.shape, -1)
    if name == "tt.unsplat":
        return batch.reshape(-1)
    if name == "tt.trans":
        order = operation.word(r"array<i32: ([\d, ]+)>").split(",")
        return batch.transpose([*map(int, order), -1])
    return None
