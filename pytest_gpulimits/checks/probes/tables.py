"""Move the rows that an integer argument indexes past 2^31 and 2^32, and its values with them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...frameworks import dtype_name, to_host
from ...hardware.specs.sizes import GIB
from ..call.argument import Argument
from ..call.axis_sets import listed
from ..learning.indexing import holds_offsets, indexes, used_indices
from ..learning.subject import Subject
from ..oracles.closeness import value_range
from ..run.layouts import Dense, Raised, Shifted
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
    """Try each integer argument with the tables that it may index: together, or else singly."""
    for number, index in enumerate(subject.example.arguments):
        if number >= len(subject.example.passed) and not index.shape:
            continue  # A module's counter.
        for group in _candidates(subject.example.arguments, number, index):
            for tables in [group, *([each] for each in group if len(group) > 1)]:
                lookup = _Lookup(subject, number, tables)
                if not (yield from lookup.may_hold()):
                    continue
                if (yield from lookup.past_the_limits()).outcome.fatal:
                    return
                if tables is group:
                    break


def _candidates(arguments: Sequence[Argument], number: int, index: Argument) -> list[list[int]]:
    """Return the arguments that have enough rows for the indices, grouped by how many."""
    if (used := used_indices(index)) is None or holds_offsets(index):
        return []
    rows2tables: dict[int, list[int]] = {}
    for other, table in enumerate(arguments):
        if other != number and table.size and table.order[:1] == (0,) and table.shape[0] > used[-1]:
            rows2tables.setdefault(table.shape[0], []).append(other)
    return list(rows2tables.values())


@dataclass(frozen=True)
class _Lookup:
    """Argument `index` as indices into the first axis of the arguments `numbers`."""

    subject: Subject
    index: int
    numbers: Sequence[int]

    @property
    def _indices(self) -> Argument:
        return self.subject.example.arguments[self.index]

    @property
    def _tables(self) -> list[Argument]:
        return [self.subject.example.arguments[number] for number in self.numbers]

    @property
    def _size(self) -> int:
        return self._tables[0].shape[0]

    @property
    def _name(self) -> str:
        return f"{self._indices.name} into {listed(each.name for each in self._tables)}"

    def _bytes(self, rows: int) -> int:
        return sum(rows * each.size // self._size * each.itemsize for each in self._tables)

    def _after(self, rows: int, *, real: bool = True) -> Variation:
        """Return the call that has that many more rows in front. It is not known to be valid."""
        layouts: dict[int, Dense] = {
            number: Shifted(table, rows, real)
            for number, table in zip(self.numbers, self._tables, strict=True)
        }
        layouts[self.index] = Raised(self._indices, rows)
        call = self.subject.vary(
            f"{self._name}, after {rows:,} rows",
            layouts,
            reading=LastRows(rows, self._size),
            time_limit=self.subject.settings.time_limit,
            valid_because=None,
            doubt="the integers may not index that table",
            is_large=True,
            least_reach=rows * min(each.size for each in self._tables) // self._size,
        )
        upstream = call.mode.upstream and ShiftedUpstream(rows, self._size, real)
        return call.in_mode(upstream=upstream)

    def _limits(self) -> list[tuple[int, str]]:
        """Return the rows that take each table past each limit, with the limit's name."""
        largest_index = value_range(dtype_name(self._indices.values.dtype))[1]
        most_rows = largest_index - int(to_host(self._indices.values).max())
        widest = max(each.size // self._size * each.itemsize for each in self._tables)
        rows2limit = dict[int, str]()
        for power in POWERS:
            for table in self._tables:
                rows = -(-(2**power) // (table.size // self._size))
                if rows <= most_rows and rows * widest <= LARGEST_BYTES:
                    rows2limit.setdefault(rows, f"2^{power} elements of {table.name}")
        return sorted(rows2limit.items())

    def may_hold(self) -> Steps[bool]:
        """Whether the indices can pass a limit, and the results stay with a few rows in front."""
        members = [(number, 0) for number in self.numbers]
        if not self._limits() or (yield from indexes(self.subject, self.index, members)) is False:
            return False
        seen = yield self._after(_FEW_ROWS).as_experiment()
        return seen.is_clean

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
        hollow = need > settings.room
        if hollow and (found.foreign or not is_mutable):
            return Variation("", obstacle=settings.memory_advice(need))

        def after(rows: int) -> Variation:
            call, total = self._after(rows, real=False), rows + self._size
            if not hollow:
                return replace(call, memory=RealMemory(need), need=need)
            memory = WindowedMemory(total, (range(rows, total),), GIB)
            return replace(call, memory=memory, need=min(settings.room, GIB))

        call = replace(after(rows), control=after(max(_FEW_ROWS, rows - self._size - 1)))
        if hollow:
            note = f"seen on hollow memory alone; {settings.memory_advice(need, 'confirm')}"
            return replace(call, notes=(note,))
        follows = measured.evidence.comparison.compared and not measured.evidence.comparison.doubts
        if follows or (measured.outcome.evaluated and measured.has_reached):
            return replace(call, valid_because="with fewer rows in front, the op follows them")
        return call
