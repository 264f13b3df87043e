"""Walk a kernel's TTIR for a batch of programs, which take each step together.

The walker computes integers and follows control flow. An analysis subclasses it, to say what an
access to memory does. Floats and operations that are not in the table give unknown values.
"""

import itertools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...hardware.specs.records import Dim3
from .integers import Affected, Arithmetic, Formula, Lanes, Value, is_all, is_any, scalar, whole
from .operations import (
    ACCESSES,
    ADD,
    ENDS,
    HANDLERS,
    SELECT,
    compute,
    dtype_of,
    float_operations,
    may_write,
)
from .ttir import Block, Module, Operation

# Work is counted in elements, and each operation costs this many more.
_OPERATION_WORK = 2**12
_BATCH_ELEMENTS = 2**17  # Programs run together until their largest tensor has this many.

_ARGUMENT = Formula(operator.pos, "as an argument, ")

Path = Callable[[], list[Any]]  # Runs one side of a branch, and returns what that gives.


class Descriptor(NamedTuple):
    """A TMA descriptor. Each part is a `Value`, or None if it is unknown."""

    base: Any
    shape: Sequence[Any]
    strides: Sequence[Any]


class TooMuchWork(Exception):
    """The walk has taken, or would take, more work than it is allowed."""


class Walker(ABC):
    """Runs the programs of one launch.

    Attributes:
        arithmetic: Computes the integers.
        ids: Each program's id in the batch, on each axis.
        active: Which programs of the batch come to the present operation.
        in_doubt: Whether they may not come here after all, as an unknown value guards this code.
        most_while_trips: After this many, the rest of a `while` loop is in doubt. It may be waiting
            for a program that has not begun.
        _arguments: Each parameter's value: a Python integer, a `Descriptor`, or None if unknown.
        _work, _most_work: How much has been done, and how much may be.
        _values: Each value so far, by number. An unknown one is None or absent.
        _invariants: The values found so far that are the same in every program and every trip.
        _on_floats: The operations that are passed over while nothing has overflowed.
    """

    most_while_trips = 2**12

    def __init__(
        self,
        module: Module,
        grid: Dim3,
        arguments: Sequence[int | Descriptor | None],
        arithmetic: Arithmetic,
        most_work: float,
    ) -> None:
        self._module, self._grid, self._arguments = module, grid, arguments
        self.arithmetic = arithmetic
        self.ids: Sequence[Lanes] = ()
        self.active: Lanes = np.ones(1, bool)
        self.in_doubt = False
        self._work, self._most_work = 0, most_work
        self._values: dict[int, Any] = {}
        self._invariants: dict[int, Any] = {}
        self._on_floats = float_operations(module)

    @abstractmethod
    def access(self, operation: Operation, operands: list[Any]) -> Value | None:
        """Make a load, a store or an atomic, and return the integers that it gives."""

    @abstractmethod
    def unknown_effect(self, operation: Operation) -> None:
        """Take note of an unknown operation, which may use any pointer among its operands."""

    def pointer_from(self, address: Value) -> Value:
        """Return the pointer that an integer is cast to."""
        return address

    def is_decided(self, operation: Operation, value: Any) -> bool:
        """Whether `value`, which steers a loop or a branch, is known."""
        return type(value) is Value and not value.at_most

    def is_invariant(self, value: Any) -> bool:
        """Whether `value` is known to be the same in every program and every trip."""
        return value is not None and any(value is each for each in self._invariants.values())

    def run_grid(self) -> Iterator[None]:
        """Run every program, and yield after each batch. Raise TooMuchWork as early as possible."""
        programs = math.prod(self._grid)
        batch = max(1, _BATCH_ELEMENTS // self._module.most_elements)
        if programs / batch * _BATCH_ELEMENTS > self._most_work:
            raise TooMuchWork
        for start in range(0, programs, batch):
            before, stop = self._work, min(start + batch, programs)
            self.run(np.unravel_index(np.arange(start, stop), self._grid, order="F"))
            yield
            self._foresee(before, (programs - stop) / batch)

    def run(self, ids: Sequence[Any]) -> None:
        """Run a batch of programs, given their ids on each axis."""
        self.ids = [np.array(each, np.int32, ndmin=1) for each in ids]
        self.active = np.ones(len(self.ids[0]), bool)
        self._values = dict(self._invariants)
        kernel = self._module.kernel
        with np.errstate(all="ignore"):
            arguments = [self._argument(n) for n in range(len(kernel.types))]
            self.run_region(kernel, 0, arguments)

    def _argument(self, position: int) -> Any:
        kernel, value = self._module.kernel, self._arguments[position]
        number, dtype = kernel.regions[0][0].arguments[position], dtype_of(kernel.types[position])
        if number in self._invariants:
            return self._invariants[number]
        if not isinstance(value, int):
            return self._keep(number, value)
        if not dtype:  # An integer that was given for a float.
            return self._keep(number, None)
        given = Value(np.array([value % 2**64], np.uint64).view(np.int64))
        return self._keep(number, self.arithmetic.apply(kernel, _ARGUMENT, [given], dtype))

    def _keep(self, number: int, value: Any) -> Any:
        """Keep an invariant for later programs, unless it refers to this batch's overflows."""
        if getattr(value, "cause", None) is None:
            self._invariants[number] = value
        return value

    def _foresee(self, before: int, repeats: float) -> None:
        """Raise TooMuchWork if the work since `before` cannot be repeated that many times."""
        if self._work + (self._work - before) * repeats > self._most_work:
            raise TooMuchWork

    def run_region(self, owner: Operation, number: int, arguments: Sequence[Any]) -> list[Any]:
        """Run one of an operation's bodies, and return what it gives."""
        if number >= len(owner.regions):
            return []
        return self._block(owner.regions[number], owner.regions[number][0], arguments)

    def _block(self, region: list[Block], block: Block, arguments: Sequence[Any]) -> list[Any]:
        values, invariants = self._values, self._invariants
        values.update(_paired(block.arguments, arguments))
        for operation in block.operations:
            name, results = operation.name, operation.results
            if results and results[0] in invariants:
                continue
            self._work += _OPERATION_WORK
            if operation in self._on_floats and not self.arithmetic.has_overflowed:
                continue
            operands = list(map(values.get, operation.operands))
            if name in _NAME2STEP:
                values.update(_paired(results, _NAME2STEP[name](self, operation, operands)))
            elif name in HANDLERS:
                value = values[results[0]] = compute(self.arithmetic, operation, operands)
                if type(value) is Value:
                    self._work += value.machine.size
                if all(map(invariants.__contains__, operation.operands)):
                    self._keep(results[0], value)
            elif name in ENDS:
                return operands
            elif operation.targets:
                return self._branch(region, operation, operands)
            else:
                if not name.startswith(("arith.", "math.")) and may_write(operation):
                    self.unknown_effect(operation)
                if results:
                    values[results[0]] = compute(self.arithmetic, operation, operands)
            for number in operation.last_uses:
                if number not in invariants:
                    values.pop(number, None)
        return []

    @contextmanager
    def _only(self, chosen: Lanes) -> Iterator[None]:
        outer, self.active = self.active, self.active & chosen
        try:
            yield
        finally:
            self.active = outer

    @contextmanager
    def _doubting(self) -> Iterator[None]:
        outer, self.in_doubt = self.in_doubt, True
        try:
            yield
        finally:
            self.in_doubt = outer

    def _merged(
        self, operation: Operation, chosen: Lanes, firsts: Sequence[Any], seconds: Sequence[Any]
    ) -> list[Any]:
        """Return the first values in the programs that are `chosen`, and else the second."""
        if is_all(chosen):
            return list(firsts)
        merged: list[Any] = []
        for first, second in zip(firsts, seconds, strict=False):
            if first is second:
                merged.append(first)
            elif type(first) is Value and type(second) is Value:
                operands, dtype = [Value(chosen), first, second], first.machine.dtype
                value = self.arithmetic.apply(operation, SELECT, operands, dtype)
                merged.append(value._replace(at_most=first.at_most or second.at_most))
            else:
                merged.append(None)
        return merged

    def _either(self, operation: Operation, condition: Any, first: Path, second: Path) -> list[Any]:
        if not self.is_decided(operation, condition):
            possible = condition.machine if type(condition) is Value else self.active
            with self._doubting():
                with self._only(possible):
                    first()
                second()
            return []
        chosen = condition.machine
        if not is_any(self.active & ~chosen):
            return first()
        if not is_any(self.active & chosen):
            return second()
        with self._only(chosen):
            firsts = first()
        with self._only(~chosen):
            return self._merged(operation, chosen, firsts, second())

    def _if(self, operation: Operation, operands: list[Any]) -> list[Any]:
        paths = [partial(self.run_region, operation, number, []) for number in (0, 1)]
        return self._either(operation, operands[0], *paths)

    def _branch(self, region: list[Block], operation: Operation, operands: list[Any]) -> list[Any]:
        blocks = {block.label: block for block in region}
        paths = [
            partial(self._block, region, blocks[label], [self._values.get(n) for n in passed])
            for label, passed in operation.targets
        ]
        if operation.name == "cf.br":
            return paths[0]()
        if operation.name == "cf.cond_br":
            return self._either(operation, operands[0], *paths)
        with self._doubting():
            for path in paths:
                path()
        return []

    def _for(self, loop: Operation, operands: list[Any]) -> list[Any]:
        bounds, carried = operands[:3], operands[3:]
        decided = [self.is_decided(loop, each) for each in bounds]
        if all(decided) and not (self.active & (bounds[2].machine <= 0)).any():
            return self.run_trips(loop, bounds, carried)
        with self._doubting():
            self.run_region(loop, 0, [])
        return []

    def run_trips(self, loop: Operation, bounds: list[Value], carried: list[Any]) -> list[Any]:
        """Run a `for` loop whose start, end and step are known, and return what it carries."""
        counter, end, step = bounds
        trips = -((counter.exact - end.exact) // np.maximum(step.exact, 1))
        trips = np.where(self.active, trips, 0)
        count = int(trips.max())
        for trip in range(count):
            before, going = self._work, trips > trip
            with self._only(going):
                results = self.run_region(loop, 0, [counter, *carried])
                carried = self._merged(loop, going, results, carried)
                counter = self.next_counter(loop, counter, step)
            self._work += _OPERATION_WORK
            # The first trip also computes the invariants.
            self._foresee(before, count - trip - 1 if trip == 1 else 0)
        return carried

    def next_counter(self, loop: Operation, counter: Value, step: Value) -> Value:
        """Step a loop's counter. That is done after the last trip too, and the result is tested."""
        stepped = self.arithmetic.apply(loop, ADD, [counter, step], counter.machine.dtype)
        self.is_decided(loop, stepped)
        return stepped

    def _while(self, loop: Operation, carried: list[Any]) -> list[Any]:
        going, results = self.active, list[Any]()
        for _ in range(self.most_while_trips):
            with self._only(going):
                condition, *passed = self.run_region(loop, 0, carried)
                if not self.is_decided(loop, condition):
                    break
            results = self._merged(loop, going, passed, results or passed)
            going = going & condition.machine
            if not going.any():
                return results
            with self._only(going):
                carried = self.run_region(loop, 1, passed)
            self._foresee(self._work, 0)
        with self._doubting(), self._only(going):
            self.run_region(loop, 1, self.run_region(loop, 0, [])[1:])
        return []

    def _combine(self, operation: Operation, operands: list[Any]) -> list[Any]:
        """Reduce or scan in a logarithmic number of steps, as the combination is associative."""
        if not all(type(each) is Value and not each.at_most for each in operands):
            affected: Affected | None = compute(self.arithmetic, operation, operands)
            return [affected] * len(operands)
        axis, shape = operation.attribute("axis"), operation.types[0].shape
        order = slice(None, None, -1 if "reverse = true" in operation.text else 1)
        rows = _moved(operands, lambda lanes: np.moveaxis(whole(lanes, shape), axis, 0)[order])
        for distance in (2**n for n in range(shape[axis].bit_length() - 1)):
            if operation.name == "tt.reduce":
                left, right = slice(0, None, 2), slice(1, None, 2)
            else:
                left, right = slice(-distance), slice(distance, None)
            pairs = [*_moved(rows, operator.itemgetter(left))]
            pairs += _moved(rows, operator.itemgetter(right))
            combined = self.run_region(operation, 0, pairs)
            if not all(type(each) is Value for each in combined):
                return []
            combined = _moved(combined, partial(whole, shape=pairs[0].machine.shape[:-1]))
            if operation.name == "tt.scan":
                combined = [_joined(*each, distance) for each in zip(rows, combined, strict=True)]
            rows = combined
        if operation.name == "tt.reduce":
            return _moved(rows, operator.itemgetter(0))
        return _moved(rows, lambda lanes: np.moveaxis(lanes[order], 0, axis))

    def _access(self, operation: Operation, operands: list[Any]) -> list[Any]:
        if type(operands[0]) is Value:
            self._work += operands[0].machine.size
        return [self.access(operation, operands)]

    def _axis(self, operation: Operation, operands: list[Any]) -> list[Any]:
        axis = "xyz".index(operation.word(r" ([xyz]) "))
        if operation.name == "tt.get_program_id":
            return [Value(self.ids[axis])]
        return [self._keep(operation.results[0], scalar(self._grid[axis], np.int32))]

    def _call(self, operation: Operation, operands: list[Any]) -> list[Any]:
        return self.run_region(self._module.functions[operation.callee], 0, operands)

    def _descriptor(self, operation: Operation, operands: list[Any]) -> list[Any]:
        rank = len(operands) // 2
        return [Descriptor(operands[0], operands[1 : 1 + rank], operands[1 + rank :])]

    def _to_pointer(self, operation: Operation, operands: list[Any]) -> list[Any]:
        return [self.pointer_from(operands[0])] if type(operands[0]) is Value else []


# The operations that need more than their operands' values.
_NAME2STEP: dict[str, Callable[[Walker, Operation, list[Any]], list[Any]]] = {
    **dict.fromkeys(ACCESSES, Walker._access),
    **dict.fromkeys(("tt.get_num_programs", "tt.get_program_id"), Walker._axis),
    **dict.fromkeys(("tt.reduce", "tt.scan"), Walker._combine),
    "scf.for": Walker._for,
    "scf.if": Walker._if,
    "scf.while": Walker._while,
    "tt.call": Walker._call,
    "tt.int_to_ptr": Walker._to_pointer,
    "tt.make_tensor_descriptor": Walker._descriptor,
}


def _paired(numbers: Sequence[int], values: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    """Pair each number with its value, or with None where the values have run out."""
    return zip(numbers, itertools.chain(values, itertools.repeat(None)), strict=False)


def _moved(values: Sequence[Value], move: Callable[[Lanes], Lanes]) -> list[Value]:
    return [each.rearranged(move) for each in values]


def _joined(old: Value, new: Value, count: int) -> Value:
    """Return the first `count` rows of `old`, and then those of `new`."""

    def join(first: Lanes, second: Lanes) -> Lanes:
        return np.concatenate([np.broadcast_to(first[:count], (count, *second.shape[1:])), second])

    machine = join(old.machine, new.machine)
    if old.cause is None and new.cause is None:
        return Value(machine, new.traits)
    causes = [np.full(e.machine.shape, -1) if e.cause is None else e.cause for e in (old, new)]
    return Value(machine, new.traits, join(old.exact, new.exact), join(*causes))
