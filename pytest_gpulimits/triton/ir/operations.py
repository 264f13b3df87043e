"""The operations that only compute a value. The result of any other is unknown."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .integers import Arithmetic, Lanes, Value, as_unsigned, plain, quotient, wrap
from .ttir import Operation

Handler = Callable[[Arithmetic, Operation, Sequence[Value]], Value | None]

# Each function, and how to print it if it can overflow.
_FOLLOWED: dict[str, tuple[Callable[..., Lanes], str]] = {
    "arith.addi": (operator.add, "{} + {} = "),
    "arith.subi": (operator.sub, "{} - {} = "),
    "arith.muli": (operator.mul, "{} * {} = "),
    "arith.shli": (operator.lshift, "{} << {} = "),
    "arith.trunci": (operator.pos, "narrowed, "),
    "arith.shrsi": (operator.rshift, ""),
    "arith.divsi": (quotient, ""),
    "arith.divui": (quotient, ""),
    "arith.remsi": (np.fmod, ""),
    "arith.minsi": (np.minimum, ""),
    "arith.maxsi": (np.maximum, ""),
    "arith.minui": (np.minimum, ""),
    "arith.maxui": (np.maximum, ""),
    "arith.ori": (operator.or_, ""),
}
# Hashes and random number generators overflow on purpose, and then use these. So an overflow is
# not followed through them. The first two start a hash, and the rest make an index of one.
_HASHING: dict[str, Callable[..., Lanes]] = {
    "arith.xori": operator.xor,
    "tt.mulhiui": lambda left, right: left.astype(np.uint64) * right.astype(np.uint64) >> 32,
    "arith.andi": operator.and_,
    "arith.remui": np.fmod,
    "arith.shrui": operator.rshift,
    "math.absi": abs,
}
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_COMBINERS: dict[str, Any] = {
    "arith.addi": np.add,
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
}


def _read(
    operation: Operation, operands: Sequence[Value], unsigned: bool
) -> Sequence[Value] | None:
    """Return the operands as the operation reads them, or None if NumPy cannot hold those."""
    bits = operation.types[0].bits
    if not unsigned:
        return operands
    if bits == 64 and any((each.machine < 0).any() for each in operands):
        return None
    return [as_unsigned(each, bits) for each in operands]


def _followed(math: Arithmetic, operation: Operation, operands: Sequence[Value]) -> Value | None:
    function, template = _FOLLOWED[operation.name]
    if operation.types[0].bits == 1 and operation.name != "arith.ori":
        return None
    read = _read(operation, operands, operation.name.endswith("ui"))
    if read is None:
        return None
    value = math.apply(operation, function, read, operation.types[-1].bits, template)
    return value._replace(hashed=False) if operation.name == "arith.remsi" else value


def _hashing(math: Arithmetic, operation: Operation, operands: Sequence[Value]) -> Value | None:
    name, bits = operation.name, operation.types[0].bits
    if bits == 1:
        return math.apply(operation, _HASHING[name], operands, 1)
    read = _read(operation, operands, name.endswith("ui"))
    if read is None or (name, bits) == ("tt.mulhiui", 64):
        return None
    lanes = _HASHING[name](*[each.machine for each in read]).astype(np.int64)
    return plain(wrap(lanes, bits), hashed=name in ("arith.xori", "tt.mulhiui"))


def _compare(math: Arithmetic, operation: Operation, operands: Sequence[Value]) -> Value | None:
    predicate = operation.word(r"(\w+),")
    read = _read(operation, operands, predicate.startswith("u"))
    return None if read is None else math.apply(operation, _COMPARISONS[predicate[-2:]], read, 1)


def _select(math: Arithmetic, operation: Operation, operands: Sequence[Value]) -> Value:
    return math.apply(operation, np.where, operands, operation.types[-1].bits)


def _advance(math: Arithmetic, operation: Operation, operands: Sequence[Value]) -> Value:
    size = operation.types[0].itemsize
    moved = [each._replace(hashed=False) if each.hashed else each for each in operands]
    return math.apply(operation, lambda address, offset: address + offset * size, moved, 64)


def _extend(math: Arithmetic, operation: Operation, operands: Sequence[Value]) -> Value:
    (value,), bits = operands, operation.types[0].bits
    if bits == 1:
        sign = -1 if operation.name == "arith.extsi" else 1
        return math.apply(operation, lambda mask: mask.astype(np.int64) * sign, operands, 64)
    return value if operation.name == "arith.extsi" else as_unsigned(value, bits)


def _constant(math: Arithmetic, operation: Operation, operands: Sequence[Value]) -> Value | None:
    match = re.match(r" (?:dense<)?(true|false|-?\d+)>?(?: |$)", operation.text)
    if match and match[1] in ("true", "false"):
        return plain(np.bool_(match[1] == "true"))
    return plain(np.int64(match[1])) if match and operation.types[0].bits else None


def _range(math: Arithmetic, operation: Operation, operands: Sequence[Value]) -> Value:
    start, end = operation.attribute("start"), operation.attribute("end")
    return plain(np.arange(start, end, dtype=np.int64))


def _same(math: Arithmetic, operation: Operation, operands: Sequence[Value]) -> Value | None:
    return operands[0] if operation.types[-1].bits else None


def _rearrange(math: Arithmetic, operation: Operation, operands: Sequence[Value]) -> Value:
    before, after = operation.types[0].shape, operation.types[-1].shape

    def move(lanes: Lanes) -> Lanes:
        if operation.name == "tt.expand_dims":
            return np.expand_dims(lanes, operation.attribute("axis"))
        if operation.name == "tt.trans":
            order = operation.word(r"array<i32: ([\d, ]+)>")
            return lanes.transpose([int(axis) for axis in order.split(",")])
        return np.broadcast_to(lanes, before).reshape(after)

    return operands[0].rearranged(move) if np.ndim(operands[0].machine) else operands[0]


def _combine(math: Arithmetic, operation: Operation, operands: Sequence[Value]) -> Value | None:
    """A reduction or a forward scan, if its body is one of the usual operations."""
    body = operation.regions[0][0].operations
    combiner = _COMBINERS.get(body[0].name)
    if len(body) != 2 or len(operands) != 1 or not combiner or "reverse = true" in operation.text:
        return None
    method = combiner.reduce if operation.name == "tt.reduce" else combiner.accumulate
    kind, axis = operation.types[0], operation.attribute("axis")

    def combined(lanes: Lanes) -> Lanes:
        return method(np.broadcast_to(lanes, kind.shape), axis)

    template = "summed, " if combiner is np.add else ""
    return math.apply(operation, combined, operands, kind.bits, template)


# These keep the lanes' values, so they also suit a mask that is only an upper bound.
MOVES: dict[str, Handler] = {
    **dict.fromkeys(("tt.splat", "tt.broadcast"), _same),
    **dict.fromkeys(("tt.expand_dims", "tt.trans", "tt.reshape", "tt.unsplat"), _rearrange),
}
HANDLERS: dict[str, Handler] = {
    **MOVES,
    **dict.fromkeys(_FOLLOWED, _followed),
    **dict.fromkeys(_HASHING, _hashing),
    **dict.fromkeys(("tt.bitcast", "arith.bitcast", "tt.int_to_ptr", "tt.ptr_to_int"), _same),
    **dict.fromkeys(("arith.extsi", "arith.extui"), _extend),
    **dict.fromkeys(("tt.reduce", "tt.scan"), _combine),
    "arith.cmpi": _compare,
    "arith.constant": _constant,
    "arith.select": _select,
    "tt.addptr": _advance,
    "tt.make_range": _range,
}


def compute(math: Arithmetic, operation: Operation, operands: Sequence[Any]) -> Value | None:
    """Return the result of an operation in `HANDLERS`. Any operand may be unknown."""
    known = [each for each in operands if type(each) is Value]
    if len(known) == len(operands) and not any(each.at_most for each in known):
        return HANDLERS[operation.name](math, operation, known)
    if known and operation.name in MOVES:
        return MOVES[operation.name](math, operation, known)
    if known and operation.name == "arith.andi" and operation.types[0].bits == 1:
        both = math.apply(operation, operator.and_, [known[0], known[-1]], 1)
        return both._replace(at_most=True)
    return None
