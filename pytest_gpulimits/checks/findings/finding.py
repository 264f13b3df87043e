"""Group failed trials into one finding for each cause, rank those, and match the known ones."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from ..trials import NOT_CHECKED, PASSED, Failure, Trial
from . import ids


@dataclass(frozen=True)
class Finding:
    """One cause of failure.

    Attributes:
        ways: The failed trials that reach it. A user would meet the first soonest.
        is_known: Whether the test lists all of its ids among its known findings.
    """

    ways: tuple[Trial, ...]
    is_known: bool

    @property
    def trial(self) -> Trial:
        return self.ways[0]

    @property
    def failure(self) -> Failure:
        return _failure(self.trial)

    @property
    def id(self) -> str:
        return self.failure.id

    @property
    def ids(self) -> tuple[str, ...]:
        """Its id, and those under which a device that cannot name its line reports its ways."""
        return tuple(dict.fromkeys(_failure(each).id for each in self.ways))

    @property
    def is_stray(self) -> bool:
        return any(_failure(each).is_stray for each in self.ways)


def findings_of(trials: Iterable[Trial], known: Collection[str] = ()) -> list[Finding]:
    """Return the findings, with those first that a user would meet soonest."""
    failed = sorted((each for each in trials if each.failure), key=_rank)
    return [
        Finding(tuple(ways), all(_failure(each).id in known for each in ways))
        for ways in _grouped(failed)
    ]


def _failure(trial: Trial) -> Failure:
    assert trial.failure is not None
    return trial.failure


def _rank(trial: Trial) -> tuple[bool, int]:
    return not _failure(trial).is_everyday, _failure(trial).nbytes


def _causes(trial: Trial) -> set[str]:
    failure = _failure(trial)
    site = failure.site
    return {failure.id, ids.of_site(site)} if site and not site.is_portable else {failure.id}


def _grouped(failed: Sequence[Trial]) -> list[list[Trial]]:
    """Join the trials that share an id or a line, directly or through others. Keep their order."""
    groups: list[set[str]] = []
    for causes in map(_causes, failed):
        joined = causes.union(*(each for each in groups if each & causes))
        groups = [*(each for each in groups if not each & causes), joined]
    number2ways: dict[int, list[Trial]] = {}
    for trial in failed:
        number = next(n for n, each in enumerate(groups) if _failure(trial).id in each)
        number2ways.setdefault(number, []).append(trial)
    return list(number2ways.values())


def gone(trials: Sequence[Trial], known: Collection[str], *, is_whole: bool) -> list[str]:
    """Return the known ids that no longer occur, though the trials that would show them have run.

    `is_whole` says that the test ran to its end. An id that names a place does not say which trial
    found it, so then every trial must have run.
    """
    findings = findings_of(trials, known)
    occurring = {each for finding in findings for each in finding.ids}
    # A probe stops at a failure, so a new finding may hide a known one.
    cut_short = {way.probe for each in findings if not each.is_known for way in each.ways}
    cut_short.update(each.probe for each in trials if _was_not_run(each))
    passed = [each for each in trials if each.verdict == PASSED]
    # A launch that was only evaluated shows nothing of values.
    checked = {each.variation_id for each in passed if not each.evaluated}
    checked -= {each.variation_id for each in passed if each.probe in cut_short}
    has_all_run = is_whole and bool(passed) and not cut_short

    def would_show(finding_id: str) -> bool:
        variation = ids.variation_in(finding_id)
        return has_all_run if variation is None else variation in checked

    return [each for each in known if each not in occurring and would_show(each)]


def _was_not_run(trial: Trial) -> bool:
    """What cannot be checked of the example itself is the same everywhere, so hides nothing."""
    return trial.verdict == NOT_CHECKED and trial.elements is None and trial.probe != "example"
