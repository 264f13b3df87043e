"""Decide whether some runs are healthy, and whether they pass --fail-never-ran."""

import time
from collections import Counter
from dataclasses import dataclass

from .escaping import counted
from .matrix import Group, Matrix
from .record import RunRecord

_STALE_HOURS = 20  # Last night's jobs start hours apart. One from the night before is older.
OLD_HOURS = 48  # A nightly job that has left no record for this long has stopped.


@dataclass(frozen=True)
class Health:
    """What is wrong with some runs.

    - `failed`, `never_ran`: numbers of tests. A test can be in both.
    - `other_failures`: the number of tests that failed and are no GPU tests.
    - `name2gap`: why each empty or incomplete record cannot show that all tests ran.
    - `name2lag`: the age of each record that is old, or much older than the newest.
    - `name2failures`: the count of such failures in each record that does not name them.
    """

    failed: int
    never_ran: int
    other_failures: int
    name2gap: dict[str, str]
    name2lag: dict[str, str]
    name2failures: dict[str, str]

    @property
    def everything_ran(self) -> bool:
        return not (self.never_ran or self.name2gap)

    @property
    def problems(self) -> list[str]:
        """A phrase for each kind of problem. The runs are healthy if there is none."""
        count2phrase = [
            (self.failed, f"{counted(self.failed, 'test')} failed"),
            (self.never_ran, f"{counted(self.never_ran, 'test')} never ran on real hardware"),
            (self.other_failures, f"{counted(self.other_failures, 'failure')} outside GPU tests"),
            (len(self.name2gap), counted(len(self.name2gap), "empty or incomplete record")),
            (len(self.name2lag), counted(len(self.name2lag), "old record")),
        ]
        return [phrase for count, phrase in count2phrase if count]

    @property
    def notes(self) -> list[tuple[str, str]]:
        """Each problem of a record, as the record's name and the rest of a sentence."""
        return [*self.name2gap.items(), *self.name2lag.items(), *self.name2failures.items()]


def health_of(matrix: Matrix) -> Health:
    runs = matrix.name2run
    now, newest = time.time(), max((run.started for run in runs.values()), default=0)
    name2gap = {name: gap for name, run in runs.items() if (gap := _gap(run))}
    name2lag = {name: lag for name, run in runs.items() if (lag := _lag(run, newest, now))}
    # Version 2 only counts these failures, and its runs may all have failed the same tests.
    name2unnamed = {name: r.other_failures - len(r.failed_outside) for name, r in runs.items()}
    others = max([len(matrix.group2rows[Group.OUTSIDE]), *name2unnamed.values()])
    name2failures = {
        name: f"has {counted(count, 'failure')} outside GPU tests, which only that run's log names"
        for name, count in name2unnamed.items()
        if count > 0
    }
    failed, never_ran = len(matrix.failed), len(matrix.never_ran)
    return Health(failed, never_ran, others, name2gap, name2lag, name2failures)


def _gap(run: RunRecord) -> str | None:
    """Return why a record cannot show that all its tests ran, as the rest of a sentence."""
    if run.superseded is not None:
        return "has no result: its last run could not start, was killed or is still going"
    kinds = Counter(miss.kind for miss in run.missed)
    if not (run.tests or (run.missed and not run.complete)):
        return "is empty: it holds no GPU test"
    if run.complete:
        return None
    if lost := kinds["no result"]:
        ending = "its run was killed or is still going"
        return f"is incomplete: {ending}, with no result for {counted(lost, 'test')}"
    if unreached := kinds["not reached"]:
        return f"is incomplete: {counted(unreached, 'test')} not reached"
    return "is incomplete: it ended early"


def _lag(run: RunRecord, newest: float, now: float) -> str | None:
    """Return how old a record is, if it is too old to speak for today's code."""
    if (hours := int(now - run.started) // 3600) >= OLD_HOURS:
        return f"is {counted(hours // 24, 'day')} old"
    if (hours := int(newest - run.started) // 3600) >= _STALE_HOURS:
        return f"is {counted(hours, 'hour')} older than the newest record"
    return None
