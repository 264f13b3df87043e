"""Run every program of a launch on the CPU, for the sake of the integers that it writes.

A later launch may load those as indices, or the wrapper read them, as in routing tokens to experts.
Floats are not computed. An array that may get a value which was not computed becomes unknown.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...hardware.specs.records import Dim3
from ..ir import lockstep
from ..ir.lockstep import whole
from ..ir.ttir import Block, Module, Operation
from .evaluator import may_write

# Work is counted in elements. An operation costs this many more, and a launch may take this much,
# which is a few seconds.
_OPERATION_WORK, _MOST_WORK = 2**12, 2**33
_BATCH_ELEMENTS = 2**17  # Programs run together until their largest tensor has this many.
_MOST_TRIPS = 2**12  # A `while` loop that runs on may be waiting for a program that has not begun.

_ENDS = "tt.return", "scf.yield", "scf.condition", "tt.reduce.return", "tt.scan.return"
_ATOMICS: dict[str, Any] = {
    **{"add": np.add, "max": np.maximum, "min": np.minimum},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
}


class Memory(NamedTuple):
    """A storage whose values are known, and the address of its first byte."""

    address: int
    contents: NDArray[np.uint8]


class _GiveUp(Exception):
    """Nothing that the launch writes can be known."""


def execute(
    module: Module,
    sources: Mapping[int, frozenset[int]],
    grid: Dim3,
    arguments: Sequence[int | None],
    memories: Mapping[int, Memory],
    wanted: set[int],
) -> set[int]:
    """Run a launch, and return those of the `wanted` positions whose arrays are still known.

    `memories` has the known storage at each position. `sources` is as `provenance` gives it.
    """
    run, programs = _Run(module, sources, grid, dict(memories)), math.prod(grid)
    operations = [each for function in module.functions.values() for each in function.inside()]
    largest = max((math.prod(kind.shape) for each in operations for kind in each.types), default=1)
    batch = max(1, _BATCH_ELEMENTS // largest)
    try:
        # The first program alone shows whether there is anything to know.
        for start, stop in itertools.pairwise([0, *range(1, programs, batch), programs]):
            before = run.work
            with np.errstate(all="ignore"):
                run.programs(start, stop, arguments)
            ahead = (run.work - before) * (programs - stop) / batch
            if not wanted & run.memories.keys() or (start and run.work + ahead > _MOST_WORK):
                return set()
    except _GiveUp:
        return set()
    return wanted & run.memories.keys()


def _merged(chosen: Any, firsts: Sequence[Any], seconds: Sequence[Any]) -> list[Any]:
    """Return the first values in the programs that are `chosen`, and the second in the others."""
    if chosen.all():
        return list(firsts)
    pairs = zip(firsts, seconds, strict=False)
    return [None if a is None or b is None else np.where(chosen, a, b) for a, b in pairs]


class _Run:
    """A launch as it runs. A batch of programs takes each step together.

    Attributes:
        memories: The storage at each position, while its values are known.
        work: How much has been done.
        _values: Each value by its number. An unknown one is None or absent.
        _ids: Each program's id, on each axis.
        _active: Which programs of the batch come to the present operation.
    """

    def __init__(
        self,
        module: Module,
        sources: Mapping[int, frozenset[int]],
        grid: Dim3,
        memories: dict[int, Memory],
    ) -> None:
        self._module, self._sources, self._grid = module, sources, grid
        self.memories, self.work = memories, 0
        self._values: dict[int, Any] = {}
        self._ids: Sequence[Any] = ()
        self._active: Any = np.ones(1, bool)
        self._handlers: dict[str, Callable[[Operation, list[Any]], Sequence[Any]]] = {
            **dict.fromkeys(("tt.get_num_programs", "tt.get_program_id"), self._axis),
            **dict.fromkeys(("tt.reduce", "tt.scan"), self._combine),
            **dict.fromkeys(("tt.store", "tt.atomic_rmw"), self._write),
            "scf.for": self._for,
            "scf.if": self._if,
            "scf.while": self._while,
            "tt.call": lambda call, operands: self._body(
                module.functions[call.callee], 0, operands
            ),
            "tt.load": self._load,
        }

    def programs(self, start: int, stop: int, arguments: Sequence[int | None]) -> None:
        """Run the programs that have those numbers."""
        ids = np.unravel_index(np.arange(start, stop), self._grid, order="F")
        self._ids = [each.astype(np.int32) for each in ids]
        self._active = np.ones(stop - start, bool)
        values = [
            None if given is None or not kind.bits
            else np.array([given % 2**64], np.uint64).astype(lockstep.dtype_of(kind))
            for kind, given in zip(self._module.kernel.types, arguments, strict=True)
        ]  # fmt: skip
        self._body(self._module.kernel, 0, values)

    def _body(self, owner: Operation, number: int, arguments: Sequence[Any]) -> list[Any]:
        if number >= len(owner.regions):
            return []
        return self._block(owner.regions[number], owner.regions[number][0], arguments)

    def _block(self, region: list[Block], block: Block, arguments: Sequence[Any]) -> list[Any]:
        values = self._values
        values.update(itertools.zip_longest(block.arguments, arguments))
        for operation in block.operations:
            name, operands = operation.name, [values.get(n) for n in operation.operands]
            if name in _ENDS:
                return operands
            if operation.targets:
                return self._branch(region, operation, operands)
            results: Sequence[Any] = []
            if name in self._handlers:
                results = self._handlers[name](operation, operands)
            elif all(each is not None for each in operands) and operation.results:
                results = [lockstep.compute(operation, operands)]
            if name not in self._handlers and (not results or results[0] is None):
                self._spoil(operation)
            values.update(
                itertools.zip_longest(operation.results, results[: len(operation.results)])
            )
            for each in operation.last_uses:
                values.pop(each, None)
            self.work += _OPERATION_WORK + sum(each.size for each in results if each is not None)
            if self.work > _MOST_WORK:
                raise _GiveUp
        return []

    def _spoil(self, operation: Operation) -> None:
        """Forget every array that an operation, which is not being run, may write."""
        for each in operation, *operation.inside():
            if each.name == "tt.call":
                raise _GiveUp
            if may_write(each):
                for memory in self._reachable(each.operands):
                    self.memories = {
                        n: m for n, m in self.memories.items() if m.address != memory.address
                    }

    def _reachable(self, pointers: Sequence[int]) -> list[Memory]:
        positions = {n for pointer in pointers for n in self._sources.get(pointer, ())}
        return [self.memories[n] for n in positions if n in self.memories]

    @contextmanager
    def _only(self, chosen: Any) -> Iterator[None]:
        outer, self._active = self._active, self._active & chosen
        yield
        self._active = outer

    def _either(
        self, condition: Any, first: Callable[[], list[Any]], second: Callable[[], list[Any]]
    ) -> list[Any]:
        if not (self._active & ~condition).any():
            return first()
        if not (self._active & condition).any():
            return second()
        with self._only(condition):
            firsts = first()
        with self._only(~condition):
            return _merged(condition, firsts, second())

    def _axis(self, operation: Operation, operands: list[Any]) -> list[Any]:
        axis = "xyz".index(operation.word(r" ([xyz]) "))
        is_id = operation.name == "tt.get_program_id"
        return [self._ids[axis] if is_id else np.array([self._grid[axis]], np.int32)]

    def _if(self, operation: Operation, operands: list[Any]) -> list[Any]:
        if operands[0] is None:
            self._spoil(operation)
            return []
        return self._either(
            operands[0], lambda: self._body(operation, 0, []), lambda: self._body(operation, 1, [])
        )

    def _branch(self, region: list[Block], operation: Operation, operands: list[Any]) -> list[Any]:
        def going(label: str, passed: Sequence[int]) -> Callable[[], list[Any]]:
            block = next(each for each in region if each.label == label)
            values = [self._values.get(n) for n in passed]
            return lambda: self._block(region, block, values)

        ways = [going(*target) for target in operation.targets]
        if operation.name == "cf.br":
            return ways[0]()
        if operation.name != "cf.cond_br" or operands[0] is None:
            raise _GiveUp
        return self._either(operands[0], *ways)

    def _for(self, loop: Operation, operands: list[Any]) -> list[Any]:
        counter, end, step, *carried = operands
        if counter is None or end is None or step is None:
            self._spoil(loop)
            return []
        going = self._active
        while (going := going & (counter < end)).any():
            with self._only(going):
                carried = _merged(going, self._body(loop, 0, [counter, *carried]), carried)
            counter, self.work = counter + step, self.work + _OPERATION_WORK
        return carried

    def _while(self, loop: Operation, carried: list[Any]) -> list[Any]:
        going, results = self._active, list[Any]()
        for _ in range(_MOST_TRIPS):
            with self._only(going):
                condition, *passed = self._body(loop, 0, carried)
            if condition is None:
                break
            results = _merged(going, passed, results or passed)
            if not (going := going & condition).any():
                return results
            with self._only(going):
                carried = self._body(loop, 1, passed)
        self._spoil(loop)
        return []

    def _combine(self, operation: Operation, operands: list[Any]) -> list[Any]:
        """Reduce or scan in a logarithmic number of steps, as the combination is associative."""
        if any(each is None for each in operands):
            return []
        axis, shape = operation.attribute("axis"), operation.types[0].shape
        order = slice(None, None, -1 if "reverse = true" in operation.text else 1)
        rows = [np.moveaxis(whole(each, shape), axis, 0)[order] for each in operands]
        for distance in (2**n for n in range(shape[axis].bit_length() - 1)):
            if operation.name == "tt.reduce":
                left, right = [each[::2] for each in rows], [each[1::2] for each in rows]
            else:
                left, right = [e[:-distance] for e in rows], [e[distance:] for e in rows]
            combined = self._body(operation, 0, [*left, *right])
            if any(each is None for each in combined):
                return []
            if operation.name == "tt.scan":
                combined = [
                    np.concatenate(
                        [np.broadcast_to(old[:distance], (distance, *new.shape[1:])), new]
                    )
                    for old, new in zip(rows, combined, strict=True)
                ]
            rows = combined
        if operation.name == "tt.reduce":
            return [each[0] for each in rows]
        return [np.moveaxis(each[order], 0, axis) for each in rows]

    def _locate(
        self, operation: Operation, pointer: Any, masks: list[Any]
    ) -> tuple[Any, ...] | None:
        """Return the array that an access reaches, its active lanes, and their indices."""
        kind, positions = operation.types[0], self._sources.get(operation.operands[0], ())
        found = self._reachable(operation.operands[:1])
        if (
            any(each is None for each in (pointer, *masks))
            or kind.element[0] != "i"
            or len(found) != len(positions)
            or len({each.address for each in found}) != 1
        ):
            return None
        address, contents = found[0]
        items = contents[: len(contents) // kind.itemsize * kind.itemsize].view(f"i{kind.itemsize}")
        lanes = whole(self._active & masks[0] if masks else self._active, kind.shape)
        indices = (np.broadcast_to(pointer, lanes.shape)[lanes] - address) // kind.itemsize
        if indices.size and not 0 <= indices.min() <= indices.max() < len(items):
            raise _GiveUp
        return items, lanes, indices

    def _load(self, operation: Operation, operands: list[Any]) -> list[Any]:
        pointer, *masks = operands[:2]
        other = operands[2] if len(operands) > 2 else 0
        if other is None or (located := self._locate(operation, pointer, masks)) is None:
            return []
        items, lanes, indices = located
        loaded = np.empty(lanes.shape, bool if operation.types[0].element == "i1" else items.dtype)
        loaded[...] = other
        loaded[lanes] = items[indices]
        return [loaded]

    def _write(self, operation: Operation, operands: list[Any]) -> list[Any]:
        pointer, value, *masks = operands
        action = operation.word(r"(\w+),") if operation.name == "tt.atomic_rmw" else None
        located = None if value is None else self._locate(operation, pointer, masks)
        if located is None or (action and action not in _ATOMICS):
            self._spoil(operation)
            return []
        items, lanes, indices = located
        values = np.broadcast_to(value, lanes.shape)[lanes]
        if action is None:
            items[indices] = values
            return []
        before = None
        if action == "add" and operation.results[0] not in operation.last_uses:
            before = np.zeros(lanes.shape, items.dtype)
            before[lanes] = items[indices] + _earlier_sums(indices, values)
        _ATOMICS[action].at(items, indices, values)
        return [before]


def _earlier_sums(indices: Any, values: Any) -> Any:
    """Return, for each lane, the sum of the values of the earlier lanes that have its index."""
    order = np.argsort(indices, kind="stable")
    sums = np.cumsum(values[order]) - values[order]
    firsts = np.searchsorted(indices[order], indices[order])
    return (sums - sums[firsts])[np.argsort(order)]
