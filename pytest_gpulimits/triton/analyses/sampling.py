"""Evaluate a small launch whole, and a large one by a sample of its programs and loop trips."""

import bisect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from ...hardware.specs.records import Dim3
from ..ir import loops
from ..ir.integers import Value, scalar
from ..ir.operations import ACCESSES
from ..ir.ttir import Operation
from ..ir.walker import TooMuchWork
from .accesses import Buffer
from .bugs import KernelBug
from .evaluator import BoundKernel, Evaluation, Evaluator

# A launch is evaluated whole if no storage is larger than this, and it takes no more work than
# this, which is a fraction of a second.
_SMALL_BYTES, _SMALL_WORK = 2**24, 2**28
# In a grid of up to this many programs, each is sampled.
_SMALL_GRID = 8
# The most programs to add, in search of accesses that the grid's far corners do not reach.
_EXTRA_PROGRAMS = 24
# A loop runs this many trips at its start and at its end. If it carries an integer that cannot be
# extrapolated, or is a `while`, it runs whole if it is no longer than _MOST_TRIPS.
_FIRST_TRIPS, _LAST_TRIPS, _MOST_TRIPS = 2, 2, 64


def evaluate(kernel: BoundKernel) -> Evaluation:
    """Evaluate a launch, up to its first bug."""
    buffers = [*kernel.buffers.values(), *kernel.pointees]
    try:
        if all(len(each.storage) <= _SMALL_BYTES for each in buffers):
            with suppress(TooMuchWork):
                return _evaluate_whole(kernel)
        return _evaluate_sample(kernel)
    except KernelBug as bug:
        return Evaluation(bug.with_traceback(None))


def _evaluate_whole(kernel: BoundKernel) -> Evaluation:
    evaluator = Evaluator(kernel, _SMALL_WORK)
    for _ in evaluator.run_grid():
        pass
    return evaluator.evaluation


def _evaluate_sample(kernel: BoundKernel) -> Evaluation:
    """Evaluate the grid's corners, programs near its end, and those that go furthest."""
    sampler, grid = _Sampler(kernel), kernel.grid
    longest = grid.index(max(grid))
    unseen = {each for each in kernel.module.operations if each.name in ACCESSES}
    for program in _corners(grid):
        trace = sampler.trace(program)
        if program[longest] == grid[longest] - 1:
            unseen -= trace.reached | sampler.evaluation.undecided
    for program in _near_the_end(grid):
        if unseen:
            unseen -= sampler.trace(program).reached
    for program in _last_strides(grid, sampler.trace):
        sampler.trace(program)
    for buffer in kernel.buffers.values():
        if _misses_largest(buffer, sampler.program2trace.values()):
            _seek_largest(grid, buffer, sampler.trace)
    return sampler.evaluation


class _IndexLoad(NamedTuple):
    """A load from a buffer of indices, with its lowest and highest address."""

    operation: Operation
    buffer: Buffer
    low: int
    high: int


@dataclass
class _Trace:
    """What one program did, by which further programs are chosen.

    - `reached`: the accesses that had an active lane, and were found sound.
    - `index_loads`: in the order that they were made.
    - `loop2counters`: the values of each `for` loop's counter, the first time that it was reached.
    """

    reached: set[Operation] = field(default_factory=set)
    index_loads: list[_IndexLoad] = field(default_factory=list)
    loop2counters: dict[Operation, range] = field(default_factory=dict)


class _Sampler(Evaluator):
    """Evaluates one program at a time, and skips the middle trips of its loops.

    Attributes:
        program2trace: The programs that have run.
        _trace: That of the one that is running.
    """

    most_while_trips = _MOST_TRIPS

    def __init__(self, kernel: BoundKernel) -> None:
        super().__init__(kernel, math.inf)
        self.program2trace: dict[Dim3, _Trace] = {}
        self._trace = _Trace()

    def trace(self, program: Dim3) -> _Trace:
        """Run a program, unless it has run already."""
        if program not in self.program2trace:
            self._trace = self.program2trace[program] = _Trace()
            self.run(program)
        return self.program2trace[program]

    def is_decided(self, operation: Operation, value: Any) -> bool:
        # Until it first depends on its id, a program takes the way that every other does.
        if self.evaluation.is_complete and not self.is_invariant(value):
            self.evaluation.is_complete = False
        return super().is_decided(operation, value)

    def access(self, operation: Operation, operands: list[Any]) -> Value | None:
        self.evaluation.is_complete = False
        return super().access(operation, operands)

    def note_access(self, operation: Operation, buffer: Buffer, low: int, high: int) -> None:
        super().note_access(operation, buffer, low, high)
        self._trace.reached.add(operation)
        if operation.name == "tt.load" and buffer.largest is not None:
            self._trace.index_loads.append(_IndexLoad(operation, buffer, low, high))

    def run_trips(self, loop: Operation, bounds: list[Value], carried: list[Any]) -> list[Any]:
        start, stop, step = (each.machine.item() for each in bounds)
        counters, dtype = range(start, stop, max(step, 1)), bounds[0].machine.dtype
        traits = bounds[0].traits | bounds[2].traits
        self._trace.loop2counters.setdefault(loop, counters)
        widths, count = loops.linear_widths(loop), len(counters)
        pairs = zip(carried, widths, strict=True)
        irregular = any(type(value) is Value and width is None for value, width in pairs)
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
            counter = scalar(counters[trip], dtype, traits)
            carried = self.run_region(loop, 0, [counter, *carried])
            done = trip + 1
            loads.append(self._trace.index_loads[mark:])
            if done == _FIRST_TRIPS:
                for more in loops.trips_to_overflow(previous, carried, widths):
                    wanted |= {done + more, done + more + 1}  # It overflows, and then is used.
                wanted.update(_trips_to_largest(*loads[:2]))
        if counters:
            self.next_counter(loop, scalar(counters[-1], dtype), bounds[2])
        return carried


def _trips_to_largest(first: Sequence[_IndexLoad], second: Sequence[_IndexLoad]) -> Iterator[int]:
    """Yield the trip in which each load would read its buffer's largest index, from two trips."""
    for (load, buffer, low, high), (again, _, moved, _) in zip(first, second, strict=False):
        if load is again and moved != low and buffer.largest is not None:
            yield (buffer.largest - (low if moved > low else high)) // (moved - low)


def _programs(axes: Sequence[Iterable[int]]) -> list[Dim3]:
    return list(itertools.product(axes[0], axes[1], axes[2]))


def _corners(grid: Dim3) -> list[Dim3]:
    """Return the corners, farthest first, or every program of a small grid."""
    whole = math.prod(grid) <= _SMALL_GRID
    return _programs([range(n)[::-1] if whole else (n - 1, 0) for n in grid])


def _near_the_end(grid: Dim3) -> list[Dim3]:
    """Return the programs nearest the far corner, as a triangular kernel's corners do nothing."""
    near = _programs([range(n)[:-9:-1] for n in grid])
    return sorted(near, key=sum, reverse=True)[:_EXTRA_PROGRAMS]


def _last_strides(grid: Dim3, run: Callable[[Dim3], _Trace]) -> Iterator[Dim3]:
    """Yield the program that takes the last item of each grid-stride loop, which any may do."""
    far = grid[0] - 1, grid[1] - 1, grid[2] - 1

    def along(axis: int, coordinate: int) -> Dim3:
        x, y, z = (coordinate if n == axis else far[n] for n in range(3))
        return x, y, z

    for axis in (axis for axis in range(3) if far[axis]):
        for loop, first in run(along(axis, 0)).loop2counters.items():
            last = run(far).loop2counters.get(loop)
            if last is not None and (last.stop, last.step) == (first.stop, first.step):
                pitch = (last.start - first.start) // far[axis]
                if pitch > 0:
                    rest = (first.stop - 1 - first.start) % first.step
                    yield along(axis, min(rest // pitch, far[axis]))


def _misses_largest(buffer: Buffer, traces: Iterable[_Trace]) -> bool:
    """Whether the programs load from a buffer of indices, but not around its largest."""
    loads = [each for trace in traces for each in trace.index_loads if each.buffer is buffer]
    return bool(loads) and not any(low <= (buffer.largest or 0) <= high for *_, low, high in loads)


def _seek_largest(grid: Dim3, buffer: Buffer, run: Callable[[Dim3], _Trace]) -> None:
    """Run the program that loads the buffer's largest value, by interpolation or bisection.

    This assumes that later programs load later addresses. Where they do not, it only runs a few
    other programs.
    """
    target, found = buffer.largest or 0, [0, 0, 0]

    def start(axis: int, coordinate: int) -> float:
        """Return the lowest address in the buffer that a program along `axis` loads."""
        x, y, z = (coordinate if n == axis else found[n] for n in range(3))
        loads = run((x, y, z)).index_loads
        return min((low for _, loaded, low, _ in loads if loaded is buffer), default=math.inf)

    def pitch(axis: int) -> float:
        return (start(axis, grid[axis] - 1) - start(axis, 0)) / (grid[axis] - 1)

    axes = sorted((axis for axis in range(3) if grid[axis] > 1), key=pitch, reverse=True)
    for axis in [axis for axis in axes if pitch(axis) > 0]:
        steps = (target - start(axis, 0)) / pitch(axis)
        guess = int(min(steps, grid[axis] - 1)) if steps > 0 else 0
        is_last = guess == grid[axis] - 1
        if start(axis, guess) > target or not (is_last or start(axis, guess + 1) > target):
            after = bisect.bisect(range(grid[axis]), float(target), key=partial(start, axis))
            guess = max(0, after - 1)
        found[axis] = guess
        start(axis, guess)
