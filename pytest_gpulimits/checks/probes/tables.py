"""Move the rows that an integer argument indexes past 2^31 and 2^32, and its values with them."""

from dataclasses import dataclass, replace

from ...frameworks import to_host
from ...hardware.specs.sizes import GIB
from ..call.argument import Argument
from ..call.integers import Lookup
from ..learning.indexing import lookups
from ..learning.subject import Subject
from ..oracles.closeness import value_range
from ..run.layouts import Dense, Raised, Shifted
from ..run.memory.allocators import MOST_SLABS
from ..run.memory.kinds import RealMemory, WindowedMemory
from ..run.outcome import Status
from ..run.reading import LastRows
from ..run.upstream import ShiftedUpstream
from ..run.variation import Variation
from ..steps import Observation, Steps
from .powers import LARGEST_BYTES, POWERS

_FEW_ROWS = 17
_MEASURED_BYTES = 2**24  # The size of the tables in the run that measures the op's memory.


def probe(subject: Subject) -> Steps[None]:
    """Try each integer argument with the tables that it indexes, or else with those that it may."""
    for number, index in enumerate(subject.example.arguments):
        if number >= len(subject.example.passed) and not index.shape:
            continue  # A module's counter.
        tried = set[tuple[int, int]]()
        for lookup in (yield from lookups(subject, number)):
            shifting = _Shifting(subject, lookup)
            if tried.isdisjoint(lookup.members) and (yield from shifting.may_hold()):
                tried.update(lookup.members)
                if (yield from shifting.past_the_limits()).outcome.fatal:
                    return


@dataclass(frozen=True)
class _Shifting:
    """The calls that put more rows in front of those that a lookup uses."""

    subject: Subject
    lookup: Lookup

    @property
    def _indices(self) -> Argument:
        return self.subject.example.arguments[self.lookup.index]

    @property
    def _tables(self) -> list[Argument]:
        return [self.subject.example.arguments[number] for number, _ in self.lookup.members]

    @property
    def _size(self) -> int:
        return self._tables[0].shape[self.lookup.members[0][1]]

    @property
    def _slabs(self) -> list[int]:
        axes = (axis for _, axis in self.lookup.members)
        return [table.slabs(axis) for table, axis in zip(self._tables, axes, strict=True)]

    @property
    def _name(self) -> str:
        return self.lookup.describe(self.subject.example.arguments)

    def _bytes(self, rows: int) -> int:
        return sum(rows * each.size // self._size * each.itemsize for each in self._tables)

    def _after(self, rows: int, *, real: bool = True) -> Variation:
        """Return the call that has that many more rows in front. It is not known to be valid."""
        arguments = self.subject.example.arguments
        layouts: dict[int, Dense] = {
            number: Shifted(arguments[number], rows, real, axis)
            for number, axis in self.lookup.members
        }
        layouts[self.lookup.index] = Raised(self._indices, rows * self.lookup.per_row)
        strides = (
            t.size // self._size // n for t, n in zip(self._tables, self._slabs, strict=True)
        )
        call = self.subject.vary(
            f"{self._name}, after {rows:,} rows",
            layouts,
            reading=LastRows(rows, self._size),
            time_limit=self.subject.settings.time_limit,
            valid_because=None,
            doubt="the integers may not index that table",
            is_large=True,
            least_reach=rows * min(strides),
        )
        upstream = call.mode.upstream and ShiftedUpstream(rows, self._size, real)
        return call.in_mode(upstream=upstream)

    def _limits(self) -> list[tuple[int, str]]:
        """Return the rows that take each table past each limit, with the limit's name.

        The rows of an inner axis pass it once in the whole table, and later within each slab.
        """
        largest_index = value_range(self._indices.dtype)[1]
        room = largest_index - int(to_host(self._indices.values).max())
        widest = max(each.size // self._size * each.itemsize for each in self._tables)
        most_rows = min(room // self.lookup.per_row, LARGEST_BYTES // widest)
        rows2limit = dict[int, str]()
        for power in POWERS:
            for table, slabs in zip(self._tables, self._slabs, strict=True):
                rows = -(-(2**power) // (table.size // self._size))
                rows2limit.setdefault(rows, f"2^{power} elements of {table.name}")
                rows = -(-(2**power) // (table.size // self._size // slabs))
                rows2limit.setdefault(rows, f"2^{power} elements along that axis of {table.name}")
        return [
            (rows, limit)
            for rows, limit in sorted(rows2limit.items())
            if rows <= most_rows and self.subject.allows(self._after(rows).layouts)
        ]

    def may_hold(self) -> Steps[bool]:
        """Whether the indices can pass a limit, and the results stay with a few rows in front."""
        call = self._after(_FEW_ROWS)
        if not (self._limits() and self.subject.allows(call.layouts)):
            return False
        return (yield call.as_experiment()).is_clean

    def past_the_limits(self) -> Steps[Observation]:
        """Try each limit, until the op fails or refuses. Return the last run."""
        few = max(2 * _FEW_ROWS, _MEASURED_BYTES // self._bytes(1))
        control = self._after(_FEW_ROWS)
        call = replace(self._after(few), memory=RealMemory(), control=control)
        call = call.in_mode(measured=self.subject.measurable)
        seen = measured = yield replace(call, reported=False)
        if not measured.is_clean:
            return (yield call)
        for rows, limit in self._limits():
            call = self._past(rows, measured, rows / few)
            seen = yield replace(call, what=f"{self._name}, past {limit}")
            if seen.has_failed or seen.outcome.fatal or seen.outcome.status is Status.REFUSED:
                break
        return seen

    def _past(self, rows: int, measured: Observation, scale: float) -> Variation:
        """The tables are hollow, which is exact. The op's copies of them are real if they fit."""
        subject, settings = self.subject, self.subject.settings
        found, is_mutable = measured.outcome.measurement, self._tables[0].framework.is_mutable
        # An op that allocates as much as a table, as for its gradient, does so at any size.
        copies = found.peak > _MEASURED_BYTES // 8 + subject.peak
        need = int(1.05 * (found.peak - subject.peak) * scale) if copies else 0
        if not is_mutable:
            need = 2 * self._bytes(rows + self._size)
        is_real = max(self._slabs) > MOST_SLABS
        if is_real and is_mutable and not settings.is_dry:
            need += self._bytes(rows + self._size)
        hollow = need > settings.room
        if hollow and (found.foreign or is_real or not is_mutable):
            return Variation("", obstacle=settings.memory_advice(need))

        def after(rows: int) -> Variation:
            call, total = self._after(rows, real=is_real), rows + self._size
            if not hollow:
                return replace(call, memory=RealMemory(need), need=need)
            memory = WindowedMemory(total, (range(rows, total),), GIB, frozenset({1, *self._slabs}))
            return replace(call, memory=memory, need=min(settings.room, GIB))

        call = replace(after(rows), control=after(max(_FEW_ROWS, rows - self._size - 1)))
        if hollow:
            note = f"seen on hollow memory alone; {settings.memory_advice(need, 'confirm')}"
            return replace(call, notes=(note,))
        follows = measured.evidence.comparison.compared and not measured.evidence.comparison.doubts
        if follows or (measured.outcome.evaluated and measured.has_reached):
            return replace(call, valid_because="with fewer rows in front, the op follows them")
        return call
