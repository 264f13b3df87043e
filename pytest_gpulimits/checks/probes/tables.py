"""Move the rows that an integer argument indexes past 2^31 and 2^32, and its values with them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ...frameworks import dtype_name, to_host
from ...frameworks.toolkits.numpy import Sizes
from ...hardware.specs.sizes import GIB
from ..call.axis_sets import listed
from ..call.example import Argument
from ..findings import reproducer
from ..learning.indexing import holds_offsets, indexes, used_indices
from ..learning.subject import Check, memory_advice
from ..oracles.closeness import value_range
from ..oracles.results import Outcome, Windows
from ..run.allocators import HollowRows, RealMemory
from ..run.in_process import Run
from ..run.layouts import Dense, Raised, Shifted, Tiled
from ..trials import FAILED, NOT_CHECKED, PASSED, Trial
from .axes.size_model import LARGEST_BYTES, POWERS

_FEW_ROWS = 17
_CONTROL_BYTES = 2**24  # The size of the tables in the run that measures the op's memory.


def probe(check: Check) -> Iterator[Trial]:
    for lookup in _lookups(check):
        for trial, fatal in lookup.trials():
            yield trial
            if fatal:
                return


def _lookups(check: Check) -> Iterator["_Lookup"]:
    """Yield each integer argument with the tables that it may index: together, or else singly."""
    arguments = check.example.arguments
    for number, index in enumerate(arguments):
        if (used := used_indices(index)) is None or holds_offsets(index):
            continue
        rows2tables: dict[int, list[int]] = {}
        for other, table in enumerate(arguments):
            if (
                other != number
                and table.size
                and table.order[:1] == (0,)
                and table.shape[0] > used[-1]
            ):
                rows2tables.setdefault(table.shape[0], []).append(other)
        for group in rows2tables.values():
            for tables in [group, *([each] for each in group if len(group) > 1)]:
                lookup = _Lookup(check, number, tables)
                members = [(table, 0) for table in tables]
                if indexes(check, number, members) is not False and lookup.holds():
                    yield lookup
                    if tables is group:
                        break


@dataclass
class _Lookup:
    """Argument `index` as indices into the first axis of the arguments `tables`."""

    check: Check
    index: int
    tables: Sequence[int]

    def _arguments(self) -> list[Argument]:
        return [self.check.example.arguments[number] for number in self.tables]

    def _run(self, rows: int, *, real: bool = True) -> Run:
        """Return the run that has that many more rows in front."""
        size = self._arguments()[0].shape[0]
        layouts: dict[int, Dense] = {
            number: Shifted(table, rows, real)
            for number, table in zip(self.tables, self._arguments(), strict=True)
        }
        layouts[self.index] = Raised(self.check.example.arguments[self.index], rows)

        def windows(name: str, shape: Sizes) -> Windows:
            return {0: [range(rows, rows + size)]} if shape[:1] == (rows + size,) else {}

        def weights(example: Argument, shape: Sizes) -> Dense:
            shifted = shape[:1] == (rows + size,) and example.shape[:1] == (size,)
            return Shifted(example, rows, real) if shifted else Tiled(example, shape)

        return Run(
            f"tables {self.index} {self.tables} {rows}", layouts, windows=windows, weights=weights
        )

    def _most_rows(self) -> float:
        """Return how many rows can go in front before an index no longer fits its dtype."""
        index = self.check.example.arguments[self.index]
        return value_range(dtype_name(index.values.dtype))[1] - int(to_host(index.values).max())

    def holds(self) -> bool:
        """Whether the results stay with a few rows in front, and the indices can pass a limit."""
        if not self._limits():
            return False
        outcome = self.check.runner.run(replace(self._run(_FEW_ROWS), memory=self.check.guarded))
        return not (outcome.problem or self.check.baseline.difference(outcome))

    def _limits(self) -> list[tuple[int, str]]:
        """Return the rows that take each table past each limit, with the limit's name."""
        tables, rows2limit = self._arguments(), dict[int, str]()
        widest = max(each.size // each.shape[0] * each.itemsize for each in tables)
        for power in POWERS:
            for table in tables:
                rows = -(-(2**power) // (table.size // table.shape[0]))
                if rows <= self._most_rows() and rows * widest <= LARGEST_BYTES:
                    rows2limit.setdefault(rows, f"2^{power} elements of {table.name}")
        return sorted(rows2limit.items())

    def trials(self) -> Iterator[tuple[Trial, bool]]:
        """Yield each trial, and whether it has faulted."""
        check, tables = self.check, self._arguments()
        name = f"{check.example.arguments[self.index].name} into {listed(t.name for t in tables)}"
        row_bytes = sum(each.size // each.shape[0] * each.itemsize for each in tables)
        few = max(2 * _FEW_ROWS, _CONTROL_BYTES // row_bytes)
        measured = replace(self._run(few), measured=check.baseline.measurable)
        trial, control = check.try_unchanged("tables", f"{name}, after {few:,} rows", measured)
        if trial.verdict != PASSED:
            yield trial, control.fatal
            return
        for rows, limit in self._limits():
            trial, outcome = self._try(f"{name}, past {limit}", rows, rows / few, control)
            yield trial, outcome.fatal
            if trial.verdict != PASSED and trial.verdict != NOT_CHECKED:
                return

    def _try(self, what: str, rows: int, scale: float, control: Outcome) -> tuple[Trial, Outcome]:
        """The tables are hollow, which is exact. The op's copies of them are real if they fit."""
        check, tables, found = self.check, self._arguments(), control.measurement
        run, size = (
            replace(self._run(rows, real=False), seconds=control.seconds * scale),
            tables[0].shape[0],
        )
        # An op that allocates as much as a table, as for its gradient, does so at any size.
        copies = found.peak > _CONTROL_BYTES // 8 + check.baseline.peak
        need = int(1.05 * (found.peak - check.baseline.peak) * scale) if copies else 0
        if not tables[0].framework.is_mutable:
            need = 2 * sum((rows + size) * t.size // size * t.itemsize for t in tables)
        room = check.runner.room()
        hollow = need > room
        if hollow and (found.foreign or not tables[0].framework.is_mutable):
            return Trial("tables", what, NOT_CHECKED, memory_advice(need, room)), Outcome()
        if hollow:
            memory = partial(
                HollowRows, rows=rows + size, windows=[range(rows, rows + size)], budget=GIB
            )
            run = replace(run, memory=memory, need=min(room, GIB))
        else:
            run = replace(run, memory=partial(RealMemory, poison_bytes=need), need=need)
        outcome = check.runner.run(run)
        difference = check.baseline.difference(outcome)
        trial = check.judge("tables", what, run, outcome, difference)
        if trial.verdict != FAILED:
            return trial, outcome
        shifted = {name for name, each in control.results.items() if each.indices}
        assertions = [
            replace(each, got=f"[{rows}:]") if each.result in shifted else each
            for each in check.assertions(outcome, difference)
        ]
        script = reproducer.script(check.runner, check.runner.layouts(run), assertions)
        alone = [f"seen on hollow memory alone; {memory_advice(need, room, 'confirm')}"] * hollow
        return replace(trial, details=(*trial.details, *alone), reproducer=script), outcome
