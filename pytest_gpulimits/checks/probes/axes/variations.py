"""Run the op at one length of a growing axis, on real or hollow memory, and compare its results."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

from ....hardware.memory.intervals import merged
from ....hardware.specs.sizes import GIB
from ....launch.device import Device
from ...learning.growth import Growth
from ...learning.subject import Check
from ...oracles import comparison
from ...oracles.comparison import Difference
from ...oracles.results import Outcome, Result
from ...run.allocators import HollowRows, RealMemory
from ...run.in_process import Run
from .size_model import Extent, Model, Point

_SLACK_BYTES = 2**26  # Added to a large run's need, for workspaces and the pool's rounding.
_HOLLOW_BYTES = GIB, 2 * GIB  # The physical memory that a hollow run may take: the least and most.
_NEAR_BYTES = 2**21  # The most real memory for the neighbours on each side of a compared row.
_MOST_SLABS = 64  # Each time that an array runs through the axis, it needs real pages of its own.


@dataclass
class Sighting:
    """A run at one length, and where its results are wrong."""

    length: int
    hollow: bool
    run: Run
    outcome: Outcome
    differences: list[Difference] = field(default_factory=list)

    @property
    def is_clean(self) -> bool:
        return not (self.outcome.problem or self.differences)

    @property
    def is_wrong(self) -> bool:
        """Whether it failed by more than rounding could explain."""
        return bool(self.outcome.failure) or any(each.gross for each in self.differences)


class GrowingRuns:
    """Makes the runs of one growing axis. `model` predicts their sizes."""

    def __init__(self, check: Check, growth: Growth, model: Model) -> None:
        self._check, self._growth, self._model = check, growth, model

    def need(self, length: int) -> int:
        """Return the real memory for a run."""
        if len(self._model.points) < 2:
            layouts = self._growth.layouts(length).values()
            return 4 * sum(each.reach * each.argument.itemsize for each in layouts)
        arguments, peak, _ = self._model.memory(length)
        return arguments + int(1.05 * peak) + min(_SLACK_BYTES, peak // 2)

    def _slabs(self) -> set[int]:
        """Return how many times each argument and result runs through the axis."""
        growth, found = self._growth, {1}
        for number, axis in growth.axes.members:
            block = growth.blocks[number]
            found.add(
                math.prod(block.shape[outer] for outer in block.order[: block.order.index(axis)])
            )
        for relation in growth.relations.values():
            found.update(relation.reference.slabs[axis] for axis in relation.periods)
        return found

    def hollow_obstacle(self, length: int) -> str | None:
        """Return why hollow memory cannot serve at that length, or None if it may."""
        growth = self._growth
        if not all(each.framework.is_mutable for each in self._check.example.toolkits):
            return "JAX keeps its arrays in its own memory"
        if len(growth.axes.members) > len(growth.blocks) or self._model.power() > 1:
            return "an array grows along two axes"
        if max(self._slabs()) > _MOST_SLABS:
            return "the axis lies too far inside its arrays"
        if self._model.memory(length)[2] > _HOLLOW_BYTES[0] // 2:
            return "the op takes memory from an allocator that cannot be swapped"
        return None

    def sight(
        self,
        length: int,
        marks: Collection[int],
        ignored: Collection[str],
        *,
        hollow: bool = False,
        measured: bool = False,
        seconds: float = 0,
        resume: bool = True,
    ) -> Sighting:
        """Run the op, and compare the rows around `marks` of the results that are not `ignored`."""
        growth, runner = self._growth, self._check.runner
        slabs = self._slabs() if hollow else {1}
        rows = growth.windows(length, [] if slabs != {1} else [length // 3, *marks])
        memory: Callable[[Device], RealMemory]
        if hollow:
            budget = min(max(runner.room(), _HOLLOW_BYTES[0]), _HOLLOW_BYTES[1])
            # A result's rows may depend on the arguments' rows nearby, so those are real too.
            near = self._near_rows()
            real = merged(range(max(0, w.start - near), min(length, w.stop + near)) for w in rows)
            memory = partial(HollowRows, rows=length, windows=real, slabs=slabs, budget=budget)
            need = min(budget, runner.room())
        else:
            peak = self._model.memory(length)[1] if len(self._model.points) > 1 else 0
            memory = partial(RealMemory, poison_bytes=int(1.02 * peak))
            need = self.need(length)
        run = Run(
            f"grow {growth.axes.members} {length} {hollow}",
            growth.layouts(length),
            memory,
            need,
            partial(growth.parts, length, rows),
            partial(growth.weights, length),
            measured=measured and self._check.baseline.measurable,
            seconds=seconds,
            resume=resume,
        )
        outcome = runner.run(run)
        skipped = {*ignored, *self.unseen(hollow)}
        found = [
            self._difference(r, length) for n, r in outcome.results.items() if n not in skipped
        ]
        return Sighting(length, hollow, run, outcome, list(filter(None, found)))

    def _near_rows(self) -> int:
        """Return how many rows on each side of a compared row it may depend on.

        A result that repeats exactly may still mix rows within a period, as a chunked scan does.
        Very wide rows are then taken to stand alone, as more of them would not fit.
        """
        growth = self._growth
        if growth.is_row_wise:
            return 0
        relations = growth.relations.values()
        if any(each.edge or set(each.periods.values()) - {growth.period} for each in relations):
            return 2 * growth.period
        widest = max(block.size * block.itemsize for block in growth.blocks.values())
        return min(growth.period, _NEAR_BYTES * growth.period // widest)

    def unseen(self, hollow: bool) -> list[str]:
        """Return the results that depend on all rows, which hollow memory does not have."""
        return [
            name for name, each in self._growth.relations.items() if hollow and not each.is_local
        ]

    def _difference(self, result: Result, length: int) -> Difference | None:
        baseline, repeats = self._check.baseline, length / self._growth.period
        relation = self._growth.relations.get(result.name)
        if relation and relation.fits_dtype(repeats):
            loose = baseline.rtol is None and baseline.atol is None
            return relation.difference(result, repeats, loose=loose)
        return None if baseline.has_nan(result.name) else comparison.poison_in(result)

    def point(self, sighting: Sighting) -> Point:
        """Return what a run shows of the op's sizes."""
        layouts, outcome = self._check.runner.layouts(sighting.run), sighting.outcome
        given = {e.argument.name: Extent(math.prod(e.shape), e.argument.itemsize) for e in layouts}
        results = {n: Extent(math.prod(r.shape), r.itemsize) for n, r in outcome.results.items()}
        named, found = {**given, **results}, outcome.measurement
        # Where only an array's bytes are known, it is taken to have the widest dtype in the call.
        widest, known = max(e.itemsize for e in named.values()), {e.nbytes for e in named.values()}
        others = {
            Extent(math.prod(shape), itemsize) if itemsize else Extent(shape[0] // widest, widest)
            for shape, itemsize in found.arrays
            if itemsize or shape[0] not in known
        }
        arguments, peak = sum(each.nbytes for each in given.values()), found.peak
        if not sighting.run.measured or not self._check.example.toolkit.framework.is_mutable:
            peak = arguments + 2 * sum(each.nbytes for each in results.values())
        return Point(sighting.length, named, frozenset(others), arguments, peak, found.foreign)
