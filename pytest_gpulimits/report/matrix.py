"""Merge run records into a matrix of tests by hardware, with the problems listed first."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from .columns import UNKNOWN, Hardware, columns_of
from .escaping import one_line
from .record import RunRecord, TestRecord
from .results import FAILURES, PASSES, outcome_of, ran, rank, result_of_failure, result_of_miss


class Group(Enum):
    """The report's sections, in order. A test belongs to the first that fits its results."""

    EVERYWHERE = "Failed everywhere it ran"
    ONE = "Failed on one kind only"  # And passed on another.
    FAILED = "Other failures"
    OUTSIDE = "Failed outside GPU tests"
    NEVER = "Never ran on real hardware"
    REST = "Ran without failing"


class Source(NamedTuple):
    """One machine of one run: its `number` among all, its record's name, and its column."""

    number: int
    record: str
    host: str
    column: int
    hardware: Hardware
    real: bool


class ColumnCounts(NamedTuple):
    selected: int
    ran: int
    failed: int


@dataclass(slots=True)
class Row:
    """One test, or one module that was not collected.

    - `id`, `case`: as in the records.
    - `label`: the id, with the case's number if other tests share the id.
    - `results`: every result of the test, with where it came from. A run that selected it and
      never started it gives a result too.
    - `is_gpu_test`: False if every run that names it lists it among its other failures.
    """

    id: str
    case: int
    label: str
    results: list[tuple[Source, TestRecord]] = field(default_factory=list)
    is_gpu_test: bool = False

    @property
    def never_ran(self) -> bool:
        """Whether its body ran on no real GPU. A test that failed may never have run, too."""
        return not any(source.real and ran(test) for source, test in self.results)

    @property
    def failures(self) -> list[tuple[Source, TestRecord]]:
        return [result for result in self.results if result[1].outcome in FAILURES]


@dataclass(frozen=True)
class Matrix:
    """The merged results.

    - `name2run`: the run records, by file name. One that was superseded holds no result here.
    - `columns`: the kinds of hardware, from left to right.
    - `sources`: the machines of all the runs.
    - `group2rows`: each section's tests, sorted by id.
    """

    name2run: Mapping[str, RunRecord]
    columns: list[Hardware]
    sources: list[Source]
    group2rows: dict[Group, list[Row]]

    @cached_property
    def rows(self) -> list[Row]:
        return [row for rows in self.group2rows.values() for row in rows]

    @cached_property
    def failed(self) -> list[Row]:
        groups = Group.EVERYWHERE, Group.ONE, Group.FAILED
        return [row for group in groups for row in self.group2rows[group]]

    @cached_property
    def never_ran(self) -> list[Row]:
        """The tests that never ran on real hardware, with those of them that also failed."""
        return self.group2rows[Group.NEVER] + [row for row in self.failed if row.never_ran]

    @property
    def counts_by_column(self) -> list[ColumnCounts]:
        """How many GPU tests each kind of hardware was given, ran and failed."""
        selected, have_run, failed = Counter[int](), Counter[int](), Counter[int]()
        for row in self.rows:
            if row.is_gpu_test:
                selected.update({source.column for source, _ in row.results})
                have_run.update({source.column for source, test in row.results if ran(test)})
        for row in self.failed:
            failed.update({source.column for source, _ in row.failures})
        return [ColumnCounts(selected[n], have_run[n], failed[n]) for n in range(len(self.columns))]

    def cells(self, row: Row) -> list[TestRecord | None]:
        """Return the row's worst result in each column, or None where it has none."""
        cells: list[TestRecord | None] = [None] * len(self.columns)
        for source, test in sorted(row.results, key=lambda result: rank(result[1])):
            cells[source.column] = test
        return cells

    def why(self, row: Row) -> str:
        """Describe a row's first failure, or else why it never ran on a real GPU, or return ""."""
        if failures := row.failures:
            source, test = min(failures, key=lambda result: result[0].column)
            others = f" and {len(failures) - 1} more" if len(failures) > 1 else ""
            place = f"{source.hardware} at {source.host}{others}"
            return _with_reason(f"{test.outcome} on {place}", test.reason or test.fault)
        if not row.never_ran:
            return ""
        # A run that stopped says nothing of the test, so it must not hide another run's reason.
        stopped = [each for each in row.results if each[1].outcome == "not run"]
        decided = [each for each in row.results if each[1].outcome != "not run"]
        parts = [_why_not_on_a_gpu(decided)] if decided else []
        if stopped:
            source, test = min(stopped, key=lambda each: each[0].column)
            parts.append(_with_reason(f"not run on {source.hardware}", test.reason or test.fault))
        return "; ".join(parts)


def _why_not_on_a_gpu(results: list[tuple[Source, TestRecord]]) -> str:
    # Columns start with the largest real GPU, whose reason to skip is the most useful.
    source, test = min(
        results, key=lambda each: (not (each[0].real or ran(each[1])), each[0].column)
    )
    if not ran(test):
        return _with_reason(outcome_of(test), test.reason or test.fault)
    if source.hardware.runs_on:
        return f"ran only with --gpu-as, on {source.hardware.runs_on}"
    if source.hardware.dry_run:
        return "ran only as a dry run"
    return f"ran only {'emulated' if source.hardware.emulated else 'with no GPU'}"


def merge(name2record: Mapping[str, RunRecord]) -> Matrix:
    """Merge run records into a matrix."""
    name2run = {name: _latest_run(record) for name, record in name2record.items()}
    columns = columns_of(machine for run in name2run.values() for machine in run.machines)
    sources: list[Source] = []
    key2row: dict[tuple[str, int], Row] = {}

    def add(source: Source, test: TestRecord, *, is_gpu_test: bool = True) -> None:
        key = test.id, test.case
        row = key2row.get(key) or key2row.setdefault(key, Row(*key, test.id))
        row.results.append((source, test))
        row.is_gpu_test |= is_gpu_test

    for name, run in name2run.items():
        first = len(sources)
        for number, machine in enumerate(run.machines, first):
            kind = Hardware.of(machine)
            sources.append(Source(number, name, machine.host, columns.index(kind), kind, kind.real))
        for test in run.tests:
            add(sources[first + test.machine], test)
        # These name no machine, so they count for each kind of hardware in their run.
        for source in {source.column: source for source in sources[first:]}.values():
            for miss in run.missed:
                add(source, result_of_miss(miss))
            for failure in run.failed_outside:
                add(source, result_of_failure(failure), is_gpu_test=False)

    keys = sorted(key2row)
    gpu_ids = [key[0] for key in keys if key2row[key].is_gpu_test]
    shared = {test_id for test_id, case in keys if case}
    misses = (miss for run in name2run.values() for miss in run.missed)
    skipped_modules = {miss.id for miss in misses if miss.kind == "skipped at collection"}
    group2rows: dict[Group, list[Row]] = {group: [] for group in Group}
    for row in map(key2row.__getitem__, keys):
        if row.id in shared:
            row.label = f"{row.id} (case {row.case + 1})"
        # A module that another run collected is judged by its tests.
        if row.id in skipped_modules and not row.failures and _has_rows_below(row.id, gpu_ids):
            continue
        group2rows[_group(row)].append(row)
    return Matrix(name2run, columns, sources, group2rows)


def _latest_run(record: RunRecord) -> RunRecord:
    """Return what is known of the last run that was to write this record, with a machine."""
    if record.superseded is not None:
        return RunRecord(record.superseded, complete=False, superseded=record.superseded)
    if (record.missed or record.failed_outside) and not record.machines:
        return replace(record, machines=[UNKNOWN])
    return record


def _has_rows_below(module: str, sorted_ids: list[str]) -> bool:
    if module == ".":
        return len(sorted_ids) > 1
    for prefix in (f"{module}::", f"{module}/"):
        position = bisect_left(sorted_ids, prefix)
        if position < len(sorted_ids) and sorted_ids[position].startswith(prefix):
            return True
    return False


def _group(row: Row) -> Group:
    if not row.is_gpu_test:
        return Group.OUTSIDE
    failing = {source.column for source, _ in row.failures}
    if not failing:
        return Group.NEVER if row.never_ran else Group.REST
    passing = {source.column for source, test in row.results if test.outcome in PASSES}
    if not passing:
        return Group.EVERYWHERE
    return Group.ONE if len(failing) == 1 and passing - failing else Group.FAILED


def _with_reason(text: str, reason: str | None) -> str:
    return f"{text}: {one_line(reason)}" if reason else text
