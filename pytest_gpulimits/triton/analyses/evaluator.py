"""Run the integer operations of one program of a Triton launch, and judge each of its accesses.

A finding is an address, mask, loop bound or branch that a 32-bit overflow has changed, or an access
outside its argument's storage. An operation that is not known makes a value unknown, and an access
that depends on one is *undecided*, never a finding.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...hardware.specs.records import Dim3
from ..ir import loops
from ..ir.integers import Arithmetic, Value, plain
from ..ir.operations import HANDLERS, compute
from ..ir.ttir import Block, Module, Operation
from . import accesses
from .accesses import Buffer, Descriptor, Finding
from .provenance import ACCESSES, READS

# A loop runs this many trips at its start and at its end. If it carries an integer that cannot be
# extrapolated, or is a `while`, it runs whole if it is no longer than _MOST_TRIPS.
_FIRST_TRIPS, _LAST_TRIPS, _MOST_TRIPS = 2, 2, 64

_ENDS = ("tt.return", "scf.yield", "scf.condition")
# These take a pointer, and touch no memory through it.
_HARMLESS = (*_ENDS, "tt.print", "tt.make_tensor_descriptor", "tt.call", "cf.br", "cf.cond_br")


def may_write(operation: Operation) -> bool:
    """Whether the operation itself may write through a pointer that it takes."""
    name = operation.name
    return not (name in HANDLERS or name in _HARMLESS or name in READS or operation.regions)


@dataclass(frozen=True)
class Kernel:
    """A kernel with the arguments of one launch.

    - `sources`: the positions of the arguments that each pointer may come from.
    - `arguments`: each parameter's value: a Python integer, a `Descriptor`, or None if unknown.
    - `buffers`: the tensor at each position that has one.
    - `slack`: how many bytes outside its storage an access may lie.
    - `invariants`: the values found so far that are the same in every program and every trip.
    """

    module: Module
    sources: Mapping[int, frozenset[int]]
    grid: Dim3
    arguments: Sequence[int | Descriptor | None]
    buffers: Mapping[int, Buffer]
    slack: int = 0
    invariants: dict[int, Any] = field(default_factory=dict)

    def reachable(self, pointers: Sequence[int]) -> list[Buffer]:
        """Return the buffers that the values may point into."""
        positions = {n for pointer in pointers for n in self.sources.get(pointer, ())}
        return [self.buffers[n] for n in sorted(positions) if n in self.buffers]


@dataclass
class Trace:
    """What one program did, short of a finding.

    - `reached`: the accesses that had an active lane, and were found sound.
    - `undecided`: those that could not be judged.
    - `index_loads`: the first and last address of each load, in order, from a buffer of indices.
    - `loop2counters`: the values of each `for` loop's counter, the first time that it was reached.
    """

    reached: set[Operation] = field(default_factory=set)
    undecided: set[Operation] = field(default_factory=set)
    index_loads: list[tuple[Operation, Buffer, int, int]] = field(default_factory=list)
    loop2counters: dict[Operation, range] = field(default_factory=dict)
    farthest_bytes: int = 0
    farthest_elements: int = 0

    def note_distance(self, nbytes: int, itemsize: int) -> None:
        self.farthest_bytes = max(self.farthest_bytes, nbytes)
        self.farthest_elements = max(self.farthest_elements, nbytes // itemsize)


def run_program(kernel: Kernel, program: Dim3) -> Trace:
    """Evaluate one program, or raise its first Finding."""
    with np.errstate(all="ignore"):
        return _Program(kernel, program).run()


class _Program:
    """One program as it runs.

    Attributes:
        _values: Each value so far, by number. An unknown one is None or absent.
        _doubtful: Whether the program may not come here, as an unknown value guards this code.
    """

    def __init__(self, kernel: Kernel, program: Dim3) -> None:
        self._kernel, self._program = kernel, program
        self._math, self._trace = Arithmetic(), Trace()
        self._values = dict(kernel.invariants)
        self._doubtful = False
        self._handlers: dict[str, Callable[[Operation, list[Any]], Sequence[Any]]] = {
            **dict.fromkeys(ACCESSES, self._access),
            "scf.for": self._for,
            "scf.if": self._if,
            "scf.while": self._while,
            "tt.call": self._call,
            "tt.get_num_programs": self._axis,
            "tt.get_program_id": self._axis,
            "tt.make_tensor_descriptor": self._descriptor,
        }

    def run(self) -> Trace:
        function, values = self._kernel.module.kernel, list[Any]()
        for kind, given in zip(function.types, self._kernel.arguments, strict=True):
            if isinstance(given, int):
                lanes = plain(np.uint64(given % 2**64).astype(np.int64))
                note = "as an argument, "
                values.append(self._math.apply(function, operator.pos, [lanes], kind.bits, note))
            else:
                values.append(given)
        entry = function.regions[0][0]
        for number, value in zip(entry.arguments, values, strict=True):
            self._keep(number, value)
        self._block(function.regions[0], entry, values)
        return self._trace

    def _keep(self, number: int, value: Any) -> None:
        """Keep an invariant for later programs, unless it refers to this one's overflows."""
        if getattr(value, "cause", None) is None:
            self._kernel.invariants[number] = value

    def _block(self, region: list[Block], block: Block, arguments: Sequence[Any]) -> list[Any]:
        """Run from `block` to the end of its region, and return what the region gives."""
        values, invariants = self._values, self._kernel.invariants
        values.update(dict.fromkeys(block.arguments))
        values.update(zip(block.arguments, arguments, strict=False))
        for operation in block.operations:
            if operation.results and operation.results[0] in invariants:
                continue
            name, operands = operation.name, [values.get(n) for n in operation.operands]
            if name in HANDLERS:
                value = values[operation.results[0]] = compute(self._math, operation, operands)
                if all(n in invariants for n in operation.operands):
                    self._keep(operation.results[0], value)
            elif name in self._handlers:
                results = self._handlers[name](operation, operands)
                values.update(dict.fromkeys(operation.results))
                values.update(zip(operation.results, results, strict=False))
            elif name in _ENDS:
                return operands
            elif operation.targets:
                return self._branch(region, operation, operands)
            elif name not in _HARMLESS and self._kernel.reachable(operation.operands):
                self._trace.undecided.add(operation)
            for number in operation.last_uses:
                if number not in invariants:
                    values.pop(number, None)
        return []

    def _body(self, operation: Operation, number: int, arguments: Sequence[Any]) -> list[Any]:
        if number >= len(operation.regions):
            return []
        return self._block(operation.regions[number], operation.regions[number][0], arguments)

    @contextmanager
    def _in_doubt(self) -> Iterator[None]:
        outer, self._doubtful = self._doubtful, True
        try:
            yield
        finally:
            self._doubtful = outer

    def _decides(self, operation: Operation, value: Value | None) -> bool:
        """Whether `value`, which steers a loop or a branch, is known. An overflow is a finding."""
        if value is None or value.at_most:
            return False
        if value.cause is not None and not self._doubtful:
            accesses.require_exact(self._math, operation, value)
        return value.cause is None

    def _axis(self, operation: Operation, operands: list[Any]) -> list[Any]:
        sizes = self._program if operation.name == "tt.get_program_id" else self._kernel.grid
        return [plain(np.int64(sizes["xyz".index(operation.word(r" ([xyz]) "))]))]

    def _descriptor(self, operation: Operation, operands: list[Any]) -> list[Any]:
        rank = len(operands) // 2
        return [Descriptor(operands[0], operands[1 : 1 + rank], operands[1 + rank :])]

    def _call(self, operation: Operation, operands: list[Any]) -> list[Any]:
        return self._body(self._kernel.module.functions[operation.callee], 0, operands)

    def _if(self, operation: Operation, operands: list[Any]) -> list[Any]:
        if self._decides(operation, operands[0]):
            return self._body(operation, 0 if operands[0].machine else 1, [])
        with self._in_doubt():
            self._body(operation, 0, [])
            self._body(operation, 1, [])
        return []

    def _branch(self, region: list[Block], operation: Operation, operands: list[Any]) -> list[Any]:
        def go(label: str, passed: Sequence[int]) -> list[Any]:
            block = next(each for each in region if each.label == label)
            return self._block(region, block, [self._values.get(n) for n in passed])

        if operation.name == "cf.br":
            return go(*operation.targets[0])
        if operation.name == "cf.cond_br" and self._decides(operation, operands[0]):
            return go(*operation.targets[0 if operands[0].machine else 1])
        with self._in_doubt():
            for target in operation.targets:
                go(*target)
        return []

    def _while(self, operation: Operation, carried: list[Any]) -> list[Any]:
        for _ in range(_MOST_TRIPS):
            condition, *passed = self._body(operation, 0, carried)
            if not self._decides(operation, condition):
                break
            if not condition.machine:
                return passed
            carried = self._body(operation, 1, passed)
        with self._in_doubt():
            self._body(operation, 1, self._body(operation, 0, [])[1:])
        return []

    def _for(self, loop: Operation, operands: list[Any]) -> list[Any]:
        bounds, carried = operands[:3], operands[3:]
        if not all([self._decides(loop, each) for each in bounds]) or bounds[2].machine <= 0:  # noqa: C419
            with self._in_doubt():
                self._body(loop, 0, [])
            return []
        counters = range(*[int(each.machine) for each in bounds])
        self._trace.loop2counters.setdefault(loop, counters)
        widths, count = loops.linear_widths(loop), len(counters)
        irregular = any(v is not None and w is None for v, w in zip(carried, widths, strict=True))
        first = count if irregular and count <= _MOST_TRIPS else min(count, _FIRST_TRIPS)
        wanted = {*range(first), *range(max(0, count - _LAST_TRIPS), count)}
        previous, done, loads = carried, 0, []
        while pending := [trip for trip in wanted if done <= trip < count]:
            trip = min(pending)
            if trip > done:
                carried = [
                    loops.extrapolated(*each, trip - done)
                    for each in zip(previous, carried, widths, strict=True)
                ]
            previous, mark = carried, len(self._trace.index_loads)
            carried = self._body(loop, 0, [plain(np.int64(counters[trip])), *carried])
            done = trip + 1
            loads.append(self._trace.index_loads[mark:])
            if done == _FIRST_TRIPS:
                for more in loops.trips_to_overflow(previous, carried, widths):
                    wanted |= {done + more, done + more + 1}  # It overflows, and then is used.
                wanted.update(_trips_to_largest(*loads[:2]))
        if counters:  # The step after the last trip is taken too, and its result is tested.
            last = [plain(np.int64(counters[-1])), bounds[2]]
            bits = loop.types[-1].bits
            self._decides(loop, self._math.apply(loop, operator.add, last, bits, "{} + {} = "))
        return carried

    def _access(self, operation: Operation, operands: list[Any]) -> list[Any]:
        judge = self._tma if "descriptor" in operation.name else self._pointers
        try:
            return [judge(operation, operands)]
        except Finding:
            if not self._doubtful:
                raise
            self._trace.undecided.add(operation)
            return []

    def _pointers(self, operation: Operation, operands: list[Any]) -> Value | None:
        """Judge a load, store or atomic, and return the integers that it loads."""
        at = {"tt.load": 1, "tt.store": 2, "tt.atomic_rmw": 2}.get(operation.name, len(operands))
        pointer, mask = operands[0], operands[at] if at < len(operands) else None
        uncertain = at < len(operands) and (mask is None or mask.at_most)
        buffers, kind = self._kernel.reachable(operation.operands[:1]), operation.types[0]
        try:
            accesses.require_exact(self._math, operation, mask, part="mask of the ")
            if mask is not None and not mask.machine.any():
                return operands[2] if operation.name == "tt.load" and len(operands) > 2 else None
            if pointer is None:
                self._trace.undecided.add(operation)
                return None
            accesses.require_exact(self._math, operation, pointer, mask.machine if mask else True)
            addresses = accesses.active_addresses(pointer, mask)
            accesses.require_inside(
                operation, addresses, kind.itemsize, buffers, self._kernel.slack
            )
        except Finding:
            if not uncertain:
                raise
            self._trace.undecided.add(operation)
            return None
        self._trace.reached.add(operation)
        self._trace.note_distance(accesses.farthest(addresses, buffers), kind.itemsize)
        if operation.name != "tt.load" or kind.element[0] != "i" or uncertain or len(buffers) != 1:
            return None
        if buffers[0].largest is not None:
            ends = int(addresses.min()), int(addresses.max())
            self._trace.index_loads.append((operation, buffers[0], *ends))
        if len(operands) > 2 and operands[2] is None:
            return None
        other = operands[2] if len(operands) > 2 else None
        return accesses.read(pointer, mask, other, int(kind.element[1:]), buffers[0])

    def _tma(self, operation: Operation, operands: list[Any]) -> None:
        """Judge an access through a TMA descriptor."""
        descriptor = operands[0]
        offsets = operands[1 : 1 + len(descriptor.shape)] if descriptor else []
        parts = [descriptor.base, *descriptor.shape, *descriptor.strides] if descriptor else [None]
        for part in (*parts, *offsets):
            accesses.require_exact(self._math, operation, part)
        if any(part is None for part in (*parts, *offsets)):
            self._trace.undecided.add(operation)
            return
        block = operation.types[-1]
        corners = accesses.block_corners(descriptor, offsets, block.shape, block.itemsize)
        if corners.size:
            buffers = self._kernel.reachable(operation.operands[:1])
            accesses.require_inside(operation, corners, block.itemsize, buffers, self._kernel.slack)
            self._trace.reached.add(operation)
            self._trace.note_distance(accesses.farthest(corners, buffers), block.itemsize)


def _trips_to_largest(
    first: Sequence[tuple[Operation, Buffer, int, int]],
    second: Sequence[tuple[Operation, Buffer, int, int]],
) -> Iterator[int]:
    """Yield the trip in which each load would read its buffer's largest index, from two trips."""
    for (load, buffer, low, high), (again, _, moved, _) in zip(first, second, strict=False):
        if load is again and moved != low and buffer.largest is not None:
            yield (buffer.largest - (low if moved > low else high)) // (moved - low)
