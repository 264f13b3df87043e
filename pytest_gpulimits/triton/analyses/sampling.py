"""Choose a few programs of a launch's grid, and evaluate them."""

import bisect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from ...hardware.specs.records import Dim3
from ..ir.ttir import Operation
from .accesses import Buffer, Finding
from .evaluator import Kernel, Trace, run_program
from .provenance import ACCESSES

# A grid of up to this many programs is evaluated whole.
_SMALL_GRID = 8
# The most programs to add, in search of accesses that the grid's far corners do not reach.
_EXTRA_PROGRAMS = 24


@dataclass
class Evaluation:
    """What the sampled programs of one launch did.

    - `finding`, `program`: the first bug, if any, and the program that has it.
    - `reached`, `undecided`: as in `Trace`, over all of the programs.
    """

    finding: Finding | None = None
    program: Dim3 = (0, 0, 0)
    reached: set[Operation] = field(default_factory=set)
    undecided: set[Operation] = field(default_factory=set)
    farthest_bytes: int = 0
    farthest_elements: int = 0


def evaluate(kernel: Kernel) -> Evaluation:
    """Evaluate the grid's corners, programs near its end, and those that go furthest."""
    evaluation, traces = Evaluation(), dict[Dim3, Trace]()

    def run(program: Dim3) -> Trace:
        if program not in traces:
            evaluation.program = program
            traces[program] = trace = run_program(kernel, program)
            evaluation.reached |= trace.reached
            evaluation.undecided |= trace.undecided
            evaluation.farthest_bytes = max(evaluation.farthest_bytes, trace.farthest_bytes)
            evaluation.farthest_elements = max(
                evaluation.farthest_elements, trace.farthest_elements
            )
        return traces[program]

    grid = kernel.grid
    longest = grid.index(max(grid))
    functions = kernel.module.functions.values()
    unseen = {each for f in functions for each in f.inside() if each.name in ACCESSES}
    try:
        for program in _corners(grid):
            trace = run(program)
            if program[longest] == grid[longest] - 1:
                unseen -= trace.reached | trace.undecided
        for program in _near_the_end(grid):
            if unseen:
                unseen -= run(program).reached
        for program in _last_strides(grid, run):
            run(program)
        for buffer in kernel.buffers.values():
            if _misses_largest(buffer, traces.values()):
                _seek_largest(grid, buffer, run)
    except Finding as finding:
        evaluation.finding = finding.with_traceback(None)
    return evaluation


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


def _last_strides(grid: Dim3, run: Callable[[Dim3], Trace]) -> Iterator[Dim3]:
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


def _misses_largest(buffer: Buffer, traces: Iterable[Trace]) -> bool:
    """Whether the programs load from a buffer of indices, but not around its largest."""
    loads = [each for trace in traces for each in trace.index_loads if each[1] is buffer]
    return bool(loads) and not any(low <= (buffer.largest or 0) <= high for *_, low, high in loads)


def _seek_largest(grid: Dim3, buffer: Buffer, run: Callable[[Dim3], Trace]) -> None:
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
