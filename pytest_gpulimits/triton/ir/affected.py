"""Follow an index's overflow through values that are not computed, such as floats.

It is a bug only in the lanes that are stored in the end, as others may be masked.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from .integers import DATA, HASHED, Affected, Lanes, Value, whole
from .ttir import Operation

_ELEMENTWISE = ("arith.", "math.", "tt.precise_", "tt.extern_", "tt.clampf", "tt.fp_to_fp")
# These keep a wrong integer's high bits. Any other operation may drop them, or read it as unsigned.
_KEEP_HIGH_BITS = ("arith.extsi", "arith.minsi", "arith.maxsi", "tt.reduce", "tt.scan")
_SUMS = ("arith.addi", "arith.subi")
# An index that has overflowed changes all of the result of these.
_READ_WHOLE = ("arith.sitofp", "arith.divsi", "arith.remsi")


def index_cause(value: Any) -> Lanes | None:
    """Return a value's `cause`, unless it is data or a hash, whose overflow may well be meant."""
    if type(value) is Value:
        return None if value.traits & (DATA | HASHED) else value.cause
    return value.cause if type(value) is Affected else None


def affected_result(operation: Operation, operands: Sequence[Any]) -> Affected | None:
    """Return the unknown result of an operation if an overflow changes it, and otherwise None."""
    if all(index_cause(each) is None for each in operands):
        return None
    name = operation.name
    if name == "arith.select":
        return _choice(operation, *operands)
    followed = [each for each in (_followed(operation, each) for each in operands) if each]
    if not followed:
        return None
    causes = [each.cause for each in followed]
    if name.startswith(_ELEMENTWISE):
        cause = reduce(np.maximum, causes)
    elif name == "tt.reduce":
        cause = reduce(np.maximum, causes).max(operation.attribute("axis"))
    elif name in ("tt.dot", "tt.scan"):  # Any lane of the program may be changed.
        each_program = [each.reshape(-1, each.shape[-1]).max(0) for each in causes]
        cause = reduce(np.maximum, each_program)[(None,) * (causes[0].ndim - 1)]
    else:
        return None
    return Affected(cause, all(each.keeps_low_bits for each in followed))


def _followed(operation: Operation, operand: Any) -> Affected | None:
    """Return what an operand's overflow does to the result, or None if it may do nothing."""
    name, cause = operation.name, index_cause(operand)
    if cause is None:
        return None
    is_known = type(operand) is Value
    if name in _READ_WHOLE or (name == "arith.uitofp" and is_known):
        return Affected(cause)
    if not (is_known or operand.keeps_low_bits):
        return Affected(cause)
    # In a sum of 32 bits, an overflow of the unknown operand may cancel this one.
    is_wide_sum = name in _SUMS and operation.types[0].bits == 64
    if is_wide_sum or (name in _KEEP_HIGH_BITS and not is_known):
        return Affected(cause, keeps_low_bits=True)
    return None


def _choice(operation: Operation, condition: Any, first: Any, second: Any) -> Affected | None:
    """Return what overflows do to the result of `tl.where`."""
    causes = [index_cause(each) for each in (condition, first, second)]
    own, if_true, if_false = (np.array([-1]) if each is None else each for each in causes)
    if type(condition) is not Value:
        chosen = np.maximum(if_true, if_false)
    elif condition.at_most:
        chosen = np.where(condition.machine, np.maximum(if_true, if_false), if_false)
    else:
        chosen = np.where(condition.machine, if_true, if_false)
    cause = np.maximum(own, chosen)
    if not (cause >= 0).any():
        return None
    arms = [each for each in (first, second) if index_cause(each) is not None]
    keeps_low_bits = causes[0] is None and all(type(e) is Value or e.keeps_low_bits for e in arms)
    # The condition may be a scalar, which does not show the rank of the result.
    return Affected(whole(cause, operation.types[-1].shape), keeps_low_bits)
