"""Describe the run at one length of a growing axis: its memory, what is read, and its oracle."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from enum import Enum

from ....hardware.memory.intervals import merged
from ....hardware.specs.sizes import GIB
from ....launch.sampling import BlockSample
from ...call.axis_sets import listed
from ...learning.growth import Growth
from ...learning.resized import MAY_BE_TIED, NAME_THE_AXES
from ...learning.subject import Subject
from ...oracles.difference import GROSS
from ...oracles.oracle import Oracle
from ...oracles.repeat import Relation, Repeated
from ...run.memory.allocators import MOST_SLABS
from ...run.memory.kinds import RealMemory, WindowedMemory
from ...run.variation import Variation
from .rungs import Rung, rungs_to_try
from .size_model import SizeModel

_SLACK_BYTES = 2**26  # Added to a large run's need, for workspaces and the pool's rounding.
_HOLLOW_BYTES = GIB, 2 * GIB  # The physical memory that a hollow run may take: the least and most.
_NEAR_BYTES = 2**21  # The most real memory for the neighbours on each side of a compared row.
# A run with a sample of the blocks gets these seconds, and this many times the last run's.
_SAMPLE_SECONDS, _SAMPLE_FACTOR = 10, 10

_MAY_BE_POSITIONS = "it may hold positions along the axis, and the repeats tie"
_DEGENERATE = "it is all 0 or infinite at small lengths, as when repeats make a matrix singular"
_AT_A_JUMP = "it jumps where inputs tie, and another method may settle a tie otherwise"


class Backing(Enum):
    """What a run's arrays lie on."""

    REAL = "real memory"
    HOLLOW = "hollow memory"
    NOTHING = "addresses alone, so that Triton launches are only evaluated"


@dataclass
class GrowingCalls:
    """Makes the variations of one growing axis.

    Attributes:
        model: Predicts their sizes. The ladder adds to it.
        drifted: The results that are no longer compared. The ladder adds to it.
    """

    subject: Subject
    growth: Growth
    model: SizeModel = field(default_factory=SizeModel)
    drifted: set[str] = field(default_factory=set)

    def rungs(self) -> list[Rung]:
        """Return the lengths around the limits. For `rows`, every array is taken past them."""
        growth = self.growth
        if not self.model.is_fitted:
            return []
        arrays, each_array = self.model.arrays(), growth.is_row_wise
        return rungs_to_try(arrays, growth.round_up, growth.step, each_array=each_array)

    def need(self, length: int) -> int:
        """Return the real memory for a run."""
        if not self.model.is_fitted:
            return 4 * self.growth.argument_bytes(length)
        arguments, peak, _ = self.model.memory(length)
        return arguments + int(1.05 * peak) + min(_SLACK_BYTES, peak // 2)

    def fits(self, rung: Rung) -> bool:
        """The two lengths around a limit use one kind of memory, so that they can be compared."""
        settings = self.subject.settings
        return settings.is_dry or self.need(rung.upper) <= settings.room

    def memory_advice(self, rung: Rung, purpose: str = "check") -> str:
        return self.subject.settings.memory_advice(self.need(rung.length), purpose)

    def hollow_obstacle(self, length: int) -> str | None:
        """Return why hollow memory cannot serve at that length, or None if it may."""
        growth = self.growth
        if not self.subject.example.is_mutable:
            return "JAX keeps its arrays in its own memory"
        if len(growth.axes.members) > len(growth.blocks) or self.model.power() > 1:
            return "an array grows along two axes"
        if max(self._slabs()) > MOST_SLABS:
            return "the axis lies too far inside its arrays"
        if self.model.memory(length)[2] > _HOLLOW_BYTES[0] // 2:
            return "the op takes memory from an allocator that cannot be swapped"
        return None

    def title(self, rung: Rung) -> str:
        return f"{self.growth.what}, {rung}"

    def at(self, rung: Rung, backing: Backing) -> Variation:
        """Return the run at that rung, with no control. It is reported only if it fails."""
        subject, growth, length = self.subject, self.growth, rung.length
        base = subject.base
        rows = self._compared_rows(length, backing)
        peak = self.model.memory(length)[1] if self.model.is_fitted else 0
        call = Variation(
            self.title(rung),
            growth.layouts(length),
            RealMemory(int(1.02 * peak)),
            growth.mode(base.mode, length),
            growth.reading(length, rows),
            0 if subject.settings.is_dry else self.need(length),
            subject.settings.time_limit,
            oracle=self._oracle(rung, self.drifted),
            valid_because=growth.valid_because,
            doubt=MAY_BE_TIED,
            cure=NAME_THE_AXES,
            is_large=True,
            goes_far=growth.goes_far,
            series=growth.what,
            reported=False,
            elements=self.model.elements(length) if self.model.is_fitted else None,
        )
        if rung.is_past and not rung.is_at_grid:
            call = replace(call, least_reach=growth.triton.farthest + 1)
        if backing is Backing.HOLLOW:
            return self._on_hollow_memory(call, rung, rows)
        if backing is Backing.NOTHING:
            call = call.in_mode(evaluated=True, near_misses=False)
            return replace(call, need=min(subject.settings.room, GIB))
        return call

    @property
    def can_sample(self) -> bool:
        """Whether the emulator runs the op, and every result would show a block that is missing."""
        settings, growth = self.subject.settings, self.growth
        compared = {name for name, each in growth.relations.items() if each.is_local} - self.drifted
        return settings.on_host and not settings.is_dry and compared == growth.reference.keys()

    def sampled(self, rung: Rung, seconds_before: float, *, strides: bool) -> Variation:
        """Return the run on hollow memory, with only a sample of each launch's blocks.

        It has no control, so it cannot fail. Its time limit is short, as a kernel may loop on what
        a missing block has left unwritten. `seconds_before` is the time of the last run, and
        `strides` says whether the blocks are taken to stride.
        """
        call = self.at(rung, Backing.HOLLOW)
        rows = self._with_neighbours(self._compared_rows(rung.length, Backing.HOLLOW), rung.length)
        elements = max(math.prod(each.shape) for each in call.layouts) if strides else None
        blocks = BlockSample(rung.length, rows, frozenset(self._slabs()), elements)
        seconds = min(call.time_limit, _SAMPLE_SECONDS + _SAMPLE_FACTOR * seconds_before)
        return replace(call.in_mode(blocks=blocks), time_limit=seconds)

    def _compared_rows(self, length: int, backing: Backing) -> list[range]:
        # Hollow memory has real rows at the same places in each slab, so few windows fit.
        has_slabs = backing is Backing.HOLLOW and self._slabs() != {1}
        marks = [] if has_slabs else [length // 3, *(each.row for each in self.rungs())]
        return self.growth.windows(length, marks)

    def _with_neighbours(self, rows: list[range], length: int) -> tuple[range, ...]:
        """Return the rows, with the arguments' rows nearby that their results may depend on."""
        near = self._near_rows()
        return tuple(
            merged(range(max(0, w.start - near), min(length, w.stop + near)) for w in rows)
        )

    def _oracle(self, rung: Rung, left_out: Collection[str]) -> Oracle:
        """Away from a limit, an op that has several right answers may have chosen another one."""
        subject, growth, length = self.subject, self.growth, rung.length
        may_choose = not (rung.limits or growth.is_row_wise)
        base, repeats = subject.base.oracle, length / growth.period
        margin = 1 if growth.is_row_wise else GROSS
        name2expected, name2doubt = {}, {}
        for name, relation in growth.relations.items():
            if name in left_out or not relation.fits_dtype(repeats):
                continue
            if not subject.settings.has_tolerances:
                relation = relation.allowing_for(length)
            name2expected[name] = Repeated(relation, repeats, margin)
            if name in subject.unreliable:
                name2doubt[name] = base.name2doubt[name]
            elif _may_hold_positions(relation, growth.lengths[0]):
                name2doubt[name] = _MAY_BE_POSITIONS
            elif not (growth.is_row_wise or relation.reference.peak):
                name2doubt[name] = _DEGENERATE
            elif may_choose and name in subject.at_a_jump:
                name2doubt[name] = _AT_A_JUMP
        return replace(
            base,
            name2expected=name2expected,
            name2doubt=name2doubt,
            is_extrapolated=not growth.is_row_wise,
            may_flip_signs=may_choose,
        )

    def _on_hollow_memory(self, call: Variation, rung: Rung, rows: list[range]) -> Variation:
        """Rows that share memory may break an op that is right, so the call is not known valid."""
        settings, length = self.subject.settings, rung.length
        budget = min(max(settings.room, _HOLLOW_BYTES[0]), _HOLLOW_BYTES[1])
        real = self._with_neighbours(rows, length)
        # These depend on all rows, which hollow memory does not have.
        unseen = [name for name, each in self.growth.relations.items() if not each.is_local]
        oracle = self._oracle(rung, {*self.drifted, *unseen})
        advice = self.memory_advice(rung)
        return replace(
            call,
            memory=WindowedMemory(length, real, budget, frozenset(self._slabs())),
            need=min(budget, settings.room),
            oracle=replace(oracle, nan_free=set(oracle.nan_free).difference(unseen)),
            valid_because=None,
            doubt="hollow memory cannot judge this op",
            cure=advice,
            blind_spot=f"hollow memory cannot judge {listed(unseen)}; {advice}" if unseen else None,
            remark="on hollow memory",
        )

    def _slabs(self) -> set[int]:
        """Return how many times each argument and result runs through the axis."""
        growth, found = self.growth, {1}
        for number, axis in growth.axes.members:
            found.add(growth.blocks[number].slabs(axis))
        for relation in growth.relations.values():
            found.update(relation.reference.slabs[axis] for axis in relation.periods)
        return found

    def _near_rows(self) -> int:
        """Return how many rows on each side of a compared row it may depend on.

        A result that repeats exactly may still mix rows within a period, as a chunked scan does.
        Very wide rows are then taken to stand alone, as more of them would not fit.
        """
        growth = self.growth
        if growth.is_row_wise:
            return 0
        relations = growth.relations.values()
        if any(each.edge or set(each.periods.values()) - {growth.period} for each in relations):
            return 2 * growth.period
        widest = max(block.size * block.itemsize for block in growth.blocks.values())
        return min(growth.period, _NEAR_BYTES * growth.period // widest)


def _may_hold_positions(relation: Relation, length: int) -> bool:
    """Whether the result could be indices into the axis, as `argmax` along it gives."""
    values = relation.reference.values
    if relation.periods or relation.power or values.dtype.kind not in "iu":
        return False
    return bool(((values >= 0) & (values < length)).all())
