"""List the findings of all tests and machines, each once, with those first that matter most."""

from dataclasses import dataclass

from .matrix import Matrix, Row, Source
from .record import FindingRecord, TestRecord
from .results import FAILURES, PASSES


@dataclass(frozen=True)
class Occurrence:
    """A finding in one test, on one machine."""

    row: Row
    source: Source
    test: TestRecord
    finding: FindingRecord

    @property
    def is_new(self) -> bool:
        """Whether it failed the test, and is not among its known findings."""
        return self.finding.known is None and self.test.outcome in FAILURES


@dataclass(frozen=True)
class MergedFinding:
    """One finding, wherever it occurred. A user would meet the first occurrence soonest."""

    occurrences: tuple[Occurrence, ...]

    @property
    def first(self) -> FindingRecord:
        return self.occurrences[0].finding

    @property
    def is_new(self) -> bool:
        return any(each.is_new for each in self.occurrences)

    @property
    def tests(self) -> list[str]:
        """The labels of its tests. Those in which it is new come first."""
        ordered = sorted(self.occurrences, key=lambda each: not each.is_new)
        return list(dict.fromkeys(each.row.label for each in ordered))

    @property
    def hardware(self) -> list[str]:
        sources = sorted((each.source for each in self.occurrences), key=lambda each: each.column)
        return list(dict.fromkeys(str(each.hardware) for each in sources))


def merged_findings(matrix: Matrix) -> list[MergedFinding]:
    """Return the findings in order. A test that passed has caught its own, which are left out."""
    occurrences = [
        Occurrence(row, source, test, finding)
        for row in matrix.rows
        for source, test in row.results
        for finding in test.findings
        if test.outcome not in PASSES
    ]
    occurrences.sort(key=lambda each: (not each.finding.everyday, each.finding.nbytes))
    key2occurrences: dict[tuple[str, str], list[Occurrence]] = {}
    for each in occurrences:
        key2occurrences.setdefault((each.finding.scope, each.finding.id), []).append(each)
    return [MergedFinding(tuple(each)) for each in key2occurrences.values()]
