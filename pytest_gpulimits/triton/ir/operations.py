"""The table of TTIR's operations: which touch memory, and how the others compute a value."""

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from .affected import affected_result
from .integers import DATA, HASHED, LOADED, SHIFTED, Arithmetic, Formula, Lanes, Value, whole
from .ttir import Module, Operation, Type

Handler = Callable[[Arithmetic, Operation, Sequence[Value]], Value | None]

READS = ("tt.load", "tt.descriptor_load")
ACCESSES = (
    *READS,
    *("tt.store", "tt.atomic_rmw", "tt.atomic_cas", "tt.descriptor_store", "tt.descriptor_reduce"),
)
ENDS = ("tt.return", "scf.yield", "scf.condition", "tt.reduce.return", "tt.scan.return")
# These take a pointer, and touch no memory through it.
_HARMLESS = (*ENDS, "tt.print", "tt.make_tensor_descriptor", "tt.call", "cf.br", "cf.cond_br")

_BITS2DTYPE = {1: np.bool_, 8: np.int8, 16: np.int16, 32: np.int32, 64: np.int64}
# A product with an odd constant of this size starts a hash. Vocabulary sizes are smaller.
_LEAST_MULTIPLIER = 2**20


def _quotient(left: Lanes, right: Lanes) -> Any:
    """Divide, rounding towards zero as a GPU does."""
    return (left - np.fmod(left, right)) // right


def _address(itemsize: int, start: Lanes, offset: Lanes) -> Any:
    distance = np.multiply(offset, itemsize, dtype=np.int64)
    fits = start.ndim == distance.ndim and all(map(operator.le, start.shape, distance.shape))
    return np.add(start, distance, out=distance if fits else None)  # New pages are slow to touch.


def _high_half(left: Lanes, right: Lanes) -> Any:
    return left.astype(np.uint64) * right.astype(np.uint64) >> 32


# An overflow of any value is followed through sums and products, so it is found if it goes straight
# to an address. Through the operations on bits, only that of an index is.
_NO_INDEX = DATA | SHIFTED | HASHED
ADD = Formula(operator.add, "{} + {} = ")
SELECT = Formula(np.where)
_FORMULAS = {
    "arith.addi": ADD,
    "arith.subi": Formula(operator.sub, "{} - {} = "),
    "arith.muli": Formula(operator.mul, "{} * {} = "),
    "arith.shli": Formula(operator.lshift, "{} << {} = ", adds_on_overflow=SHIFTED),
    "arith.trunci": Formula(operator.pos, "narrowed, "),
    "arith.extsi": Formula(operator.pos),
    "arith.extui": Formula(operator.pos, unsigned=True),
    "arith.select": SELECT,
    "arith.divsi": Formula(_quotient, forgives=HASHED),
    "arith.divui": Formula(_quotient, unsigned=True, forgives=HASHED),
    "arith.remsi": Formula(np.fmod, forgives=HASHED),
    "arith.minsi": Formula(np.minimum, forgives=HASHED),
    "arith.maxsi": Formula(np.maximum, forgives=HASHED),
    "arith.minui": Formula(np.minimum, unsigned=True, forgives=HASHED),
    "arith.maxui": Formula(np.maximum, unsigned=True, forgives=HASHED),
    "arith.ori": Formula(operator.or_, forgives=HASHED),
    "arith.shrsi": Formula(operator.rshift, forgives=HASHED | SHIFTED),
    "arith.shrui": Formula(operator.rshift, unsigned=True, forgives=_NO_INDEX),
    "arith.remui": Formula(np.fmod, unsigned=True, forgives=_NO_INDEX),
    "arith.andi": Formula(operator.and_, forgives=_NO_INDEX),
    "math.absi": Formula(abs, forgives=_NO_INDEX),
    "arith.xori": Formula(operator.xor, forgives=_NO_INDEX, adds=HASHED),
    "tt.mulhiui": Formula(_high_half, unsigned=True, forgives=_NO_INDEX, adds=HASHED),
}
# The operations that are known on masks.
_MASK_FORMULAS = {
    "arith.andi": Formula(operator.and_),
    "arith.ori": Formula(operator.or_),
    "arith.xori": Formula(operator.xor),
    "arith.extsi": Formula(lambda mask: -mask.astype(np.int8)),
    "arith.extui": Formula(lambda mask: mask),
}


def dtype_of(kind: Type) -> Any:
    """Return the dtype that holds an integer or an address, or None for any other type."""
    return _BITS2DTYPE.get(kind.bits)


def may_write(operation: Operation) -> bool:
    """Whether the operation itself may write through a pointer that it takes."""
    name = operation.name
    return not (name in HANDLERS or name in _HARMLESS or name in READS or operation.regions)


@lru_cache(maxsize=2**14)
def _formula(operation: Operation) -> tuple[Formula | None, Any]:
    """Return an elementwise operation's formula, if it is known, and the dtype of its result."""
    name, before, after = operation.name, operation.types[0], operation.types[-1]
    constants = [each for each in operation.constants if each is not None]
    if name == "tt.addptr":
        return Formula(partial(_address, before.itemsize)), np.int64
    if name == "arith.cmpi":
        predicate = operation.word(r"(\w+),")
        forgives = HASHED | SHIFTED if constants else HASHED  # `(w << k) < 0` tests a bit.
        function, unsigned = getattr(operator, predicate[-2:]), predicate.startswith("u")
        return Formula(function, unsigned=unsigned, forgives=forgives), np.bool_
    if before.bits == 1 and name != "arith.select":
        return _MASK_FORMULAS.get(name), dtype_of(after)

    formula = _FORMULAS[name]
    if (name, after.bits) == ("tt.mulhiui", 64) or not dtype_of(after):
        return None, None
    if name == "arith.muli" and any(n % 2 and abs(n) >= _LEAST_MULTIPLIER for n in constants):
        formula = formula._replace(adds=HASHED)
    elif name == "arith.xori" and (constants == [-1] or _moves_lanes(operation)):
        formula = Formula(operator.xor)
    elif name == "arith.trunci" and after.bits == 1:
        formula = Formula(lambda lanes: lanes & 1 != 0, forgives=_NO_INDEX)
    elif name == "arith.trunci" and after.bits < 32:
        formula = formula._replace(forgives=_NO_INDEX)
    return formula, dtype_of(after)


def _moves_lanes(xor: Operation) -> bool:
    """Whether the `^` is one of those with which `tl.flip` and `tl.sort` swap lanes."""
    return any(each.is_in_triton and each.file.endswith("standard.py") for each in xor.places[:1])


def _elementwise(math: Arithmetic, operation: Operation, operands: Sequence[Value]) -> Value | None:
    formula, dtype = _formula(operation)
    if formula is None:
        return None
    if operation.name == "arith.shli" and operands[0].traits & LOADED:  # It packs or unpacks bits.
        formula = formula._replace(adds_on_overflow=SHIFTED | HASHED)
    return math.apply(operation, formula, operands, dtype)


def _constant(math: Arithmetic, operation: Operation, operands: Sequence[Value]) -> Value | None:
    kind = operation.types[0] if operation.types else Type((), "i1", False)
    if operation.value is None or not dtype_of(kind):
        return None
    return Value(np.full((1,) * (len(kind.shape) + 1), operation.value).astype(dtype_of(kind)))


def _range(math: Arithmetic, operation: Operation, operands: Sequence[Value]) -> Value:
    start, end = operation.attribute("start"), operation.attribute("end")
    return Value(np.arange(start, end, dtype=np.int32)[:, None])


def _same(math: Arithmetic, operation: Operation, operands: Sequence[Value]) -> Value | None:
    return operands[0] if operation.types[-1].bits else None


@lru_cache(maxsize=2**14)
def _move(operation: Operation) -> Callable[[Lanes], Lanes]:
    """Return the function that moves lanes as the operation does."""
    before, after = operation.types[0].shape, operation.types[-1].shape
    if operation.name == "tt.broadcast":
        return lambda lanes: lanes
    if operation.name == "tt.splat":
        return operator.itemgetter((None,) * len(after))
    if operation.name == "tt.expand_dims":
        return operator.itemgetter((*[slice(None)] * operation.attribute("axis"), None))
    if operation.name == "tt.trans":
        order = [int(axis) for axis in operation.word(r"array<i32: ([\d, ]+)>").split(",")]
        return lambda lanes: lanes.transpose([*order, -1])
    if operation.name == "tt.unsplat":
        return np.ravel
    return lambda lanes: whole(lanes, before).reshape(*after, -1)


def _rearrange(math: Arithmetic, operation: Operation, operands: Sequence[Value]) -> Value:
    return operands[0].rearranged(_move(operation))


_MOVES = ("tt.splat", "tt.broadcast", "tt.expand_dims", "tt.trans", "tt.reshape", "tt.unsplat")
_PURE = ("arith.", "math.", "tt.dot", "tt.reduce", "tt.scan", *_MOVES)
HANDLERS: dict[str, Handler] = {
    **dict.fromkeys((*_FORMULAS, "arith.cmpi", "tt.addptr"), _elementwise),
    **dict.fromkeys(_MOVES, _rearrange),
    **dict.fromkeys(("tt.bitcast", "arith.bitcast", "tt.int_to_ptr", "tt.ptr_to_int"), _same),
    "arith.constant": _constant,
    "tt.make_range": _range,
}


@lru_cache(maxsize=2**12)
def float_operations(module: Module) -> frozenset[Operation]:
    """Return the operations that only compute with floats. They matter only after an overflow."""
    return frozenset(
        each
        for each in module.operations
        if each.results and each.name.startswith(_PURE) and any(not e.bits for e in each.types)
    )


def compute(math: Arithmetic, operation: Operation, operands: Sequence[Any]) -> Any:
    """Return the result of an operation that touches no memory. Any operand may be unknown."""
    name = operation.name
    for each in operands:
        if type(each) is not Value or each.at_most:
            break
    else:
        if name in HANDLERS:
            return HANDLERS[name](math, operation, operands)
    if not any(operands):
        return None
    if name in _MOVES:
        return operands[0].rearranged(_move(operation))
    if name in ("arith.andi", "arith.ori") and operation.types[0].bits == 1:
        masks = [each for each in operands if type(each) is Value]
        if len(masks) == 2 or (masks and name == "arith.andi"):
            bound = math.apply(operation, _MASK_FORMULAS[name], [masks[0], masks[-1]], np.bool_)
            return bound._replace(at_most=True)
        return None
    if name == "arith.uitofp" and type(operands[0]) is Value and operation.types[0].bits > 1:
        operands = [math.apply(operation, _FORMULAS["arith.extui"], operands, np.int64)]
    return affected_result(operation, operands)
