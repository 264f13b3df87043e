"""Build the JSON data that the page's scripts in templates/ display."""

from collections.abc import Hashable, Sequence
from functools import lru_cache

from .checks import SIZE_PROBES, CheckedOp
from .escaping import visible, visible_lines
from .findings import MergedFinding
from .health import OLD_HOURS
from .matrix import Matrix
from .record import TestRecord, TrialRecord
from .results import FAILURES, outcome_of, rank
from .timeline import Timeline, timelines, wait_of


def page_data(
    matrix: Matrix, checked: Sequence[CheckedOp], findings: Sequence[MergedFinding]
) -> dict[str, object]:
    """Return the page's data. To keep it small, rows are lists and equal results are stored once.

    A row's results are a flat list of pairs: an index into "sources", and one into "cells".
    """
    cell2index: dict[Hashable, int] = {}
    trials2index: dict[tuple[TrialRecord, ...], int] = {(): 0}
    rows: list[tuple[object, ...]] = []
    key2row = {}
    for group, members in matrix.group2rows.items():
        for row in members:
            results = []
            for source, test in row.results:
                cell = _cell(test, trials2index.setdefault(test.trials, len(trials2index)))
                results += [source.number, cell2index.setdefault(cell, len(cell2index))]
            key2row[row.id, row.case] = len(rows)
            head = visible(row.label), group.name.lower(), int(row.is_gpu_test and row.never_ran)
            rows.append((*head, visible(matrix.why(row)), results))
    return {
        "oldHours": OLD_HOURS,
        "groups": {group.name.lower(): group.value for group in matrix.group2rows},
        "columns": [visible(str(kind)) for kind in matrix.columns],
        "sources": [(s.column, visible(s.host), visible(s.record)) for s in matrix.sources],
        "cells": list(cell2index),
        "trials": [list(map(_trial, trials)) for trials in trials2index],
        "rows": rows,
        "findings": list(map(_finding, findings)),
        "checked": [_checked(op, key2row[op.row.id, op.row.case]) for op in checked],
        "timelines": [_timeline(each, matrix, key2row) for each in timelines(matrix.name2run)],
    }


@lru_cache(maxsize=1024)  # Many tests share a reason.
def _shown(text: str | None) -> str | None:
    return text and visible_lines(text)


def _cell(test: TestRecord, trials: int) -> tuple[object, ...]:
    """Return a test's result, in the order in which common.js unpacks it."""
    texts = outcome_of(test), test.skip, _shown(test.reason), _shown(test.fault)
    need = "all" if test.whole else test.need
    figures = need, test.peak, test.left, wait_of(test), rank(test)
    return *texts, *figures, trials, _shown(test.message)


def _trial(trial: TrialRecord) -> tuple[object, ...]:
    """Return a trial, in the order in which common.js unpacks it."""
    # In version 2, other trials' `elements` may be a stride, or a size that was never run.
    was_run = trial.probe in SIZE_PROBES and trial.verdict in ("passed", "failed")
    names = trial.check, visible(trial.op), visible(trial.probe), visible(trial.what)
    texts = map(_shown, (trial.reason, trial.message, trial.reproducer))
    return *names, trial.verdict, trial.elements if was_run else None, trial.evaluated, *texts


def _finding(finding: MergedFinding) -> dict[str, object]:
    first = finding.first
    return {
        "id": visible(first.id),
        "reason": visible(first.reason),
        "isNew": finding.is_new,
        "nbytes": first.nbytes,
        "tests": list(map(visible, finding.tests)),
        "hardware": list(map(visible, finding.hardware)),
        "message": _shown(first.message),
        "reproducer": _shown(first.reproducer),
    }


def _checked(op: CheckedOp, row: int) -> dict[str, object]:
    return {
        "row": row,
        "check": op.check,
        "name": visible(op.name),
        "reach": op.reach.value,
        "summary": visible(op.summary),
        "reasons": list(map(visible, op.reasons)),
        "counts": op.verdict2count,
    }


def _timeline(
    timeline: Timeline, matrix: Matrix, key2row: dict[tuple[str, int], int]
) -> dict[str, object]:
    """Return the data for one memory chart.

    Times are in milliseconds from the chart's start, because the clocks of different hosts may
    disagree.
    """
    origin = timeline.start
    records = list(dict.fromkeys(span.record for span in timeline.spans))
    hosts = dict.fromkeys(machine.host for machine in timeline.machines)
    names = [name if matrix.name2run[name].complete else f"{name} (incomplete)" for name in records]
    # A test that claims nothing holds up only one that wants the whole card.
    has_whole = any(span.whole for span in timeline.spans)
    return {
        "title": visible(timeline.title),
        "source": visible(f"{', '.join(names)} on {', '.join(hosts)}"),
        "records": list(map(visible, records)),
        "usable": timeline.usable_memory,
        "spans": [
            (
                key2row[span.test.id, span.test.case],
                records.index(span.record),
                span.need,
                int(span.whole),
                round(span.wait * 1000),
                round((span.start - origin) * 1000),
                round((span.stop - origin) * 1000),
                int(span.test.outcome in FAILURES),
            )
            for span in timeline.spans
            if has_whole or span.wait or span.holds_memory
        ],
    }
