"""The lines of pytest's terminal summary that concern other cards than the one in the machine."""

from collections.abc import Iterator, Sequence

from .escaping import visible
from .matrix import Row, merge
from .record import RunRecord, TestRecord
from .results import outcome_of

_MOST_NOTES = 5


def card_table(record: RunRecord) -> Iterator[str]:
    """Yield a table of outcomes by card: for each check, and each test that fails or varies."""
    matrix = merge({"this run": record})
    table = [[*(f"{kind.name} ({kind.arch})" for kind in matrix.columns), ""]]
    for row in sorted(matrix.rows, key=lambda row: (row.id, row.case)):
        cells = [_cell(test) if test else "not run" for test in matrix.cells(row)]
        if row.is_gpu_test and (_ops(row) or row.failures or len(set(cells)) > 1):
            table.append([*cells, f"{row.label} {_ops(row)}"])
    if len(table) == 1:
        return
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        padded = (cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        yield visible("  ".join(padded).rstrip())
    if others := sum(row.is_gpu_test for row in matrix.rows) - len(table[1:]):
        yield f"and {others} more, each with the same outcome on every card"


def _cell(test: TestRecord) -> str:
    """Return a test's outcome, or "not checked" for a pass with an unchecked `resources` trial."""
    outcome = outcome_of(test)
    verdicts = {trial.verdict for trial in test.trials if trial.probe == "resources"}
    return "not checked" if outcome == "passed" and "not checked" in verdicts else outcome


def _ops(row: Row) -> str:
    """Return the names of the ops that a test has checked, in brackets, or "" if there is none."""
    names = dict.fromkeys(trial.op for _, test in row.results for trial in test.trials)
    return f"({', '.join(names)})" if names else ""


def note_lines(tests: Sequence[TestRecord]) -> Iterator[str]:
    """Yield the first few tests' notes, and a count of the rest."""
    id2note = {test.id: test.note for test in tests if test.note}
    for test_id, note in list(id2note.items())[:_MOST_NOTES]:
        yield visible(f"note on {test_id}: {note}")
    if len(id2note) > _MOST_NOTES:
        yield f"and {len(id2note) - _MOST_NOTES} more notes, which --gpu-report lists"
