"""Decide what --accept says of each test in some run records."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from ...exceptions import InputError
from ...report.record import RunRecord
from ...report.results import FAILURES
from ..editing import Rule
from ..match import Matcher, Pattern, read_patterns
from .accepted import ACCEPTED, accepted_rules, is_accepted
from .cards import MachineResult, expected_failures, gone_from, names_of, xfail_rules


@dataclass
class Acceptance:
    """What --accept has decided. Each list has lines that name a test.

    - `id2rules`: all that the accepted rules must say of each test in the records.
    - `added`, `removed`: the findings and the cards that are newly listed, and no longer.
    - `gone_by_hand`: the findings that are gone, and that a marker or the user's own rule lists.
    - `still_failing`: the tests that fail in a way that no rule is written for.
    """

    id2rules: dict[str, list[Rule]] = field(default_factory=dict)
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    gone_by_hand: list[str] = field(default_factory=list)
    still_failing: list[str] = field(default_factory=list)


class _OwnFindings:
    """The known findings that the user's own rules list."""

    def __init__(self, tables: Sequence[Rule]) -> None:
        self._lists: list[list[object]] = []
        patterns: list[Pattern] = []
        for position, table in enumerate(tables):
            if (listed := table.get("known_findings")) and not is_accepted(table):
                try:
                    own = read_patterns(table)
                except InputError as error:
                    raise InputError(f"rule {position + 1}: {error}") from None
                patterns += own
                self._lists += [listed if isinstance(listed, list) else [listed]] * len(own)
        self._matcher = Matcher(patterns)

    def of_test(self, test_id: str) -> set[str]:
        return {str(each) for n in self._matcher.find(test_id) for each in self._lists[n]}


def plan_acceptance(tables: Sequence[Rule], runs: Iterable[RunRecord]) -> Acceptance:
    """Return the plan for a file with these rules. A test that is in no record keeps its own."""
    id2accepted, own, plan = accepted_rules(tables), _OwnFindings(tables), Acceptance()
    for test_id, results in _results_by_test(runs).items():
        before = id2accepted.get(test_id, [])
        name2expected = expected_failures(before, results)
        elsewhere = [e for e in results if name2expected.keys().isdisjoint(names_of(e.machine))]
        listed = {each for rule in before for each in rule.get("known_findings", ())}
        gone = gone_from(results)
        known = (listed - gone) | _to_list(elsewhere, own.of_test(test_id))
        rules = xfail_rules(name2expected)
        if known:
            rules.append({"known_findings": sorted(known), "reason": ACCEPTED})
        plan.id2rules[test_id] = rules

        old, new = _entries(before), _entries(rules)
        plan.added += [f"{test_id}: {each}" for each in new - old]
        plan.removed += [f"{test_id}: {each}" for each in old - new]
        on_cards = {each for rule in before for each in rule.get("findings", ())}
        plan.gone_by_hand += [f"{test_id}: {each}" for each in gone - listed - on_cards]
        expecting_any = {name for name, each in name2expected.items() if not each.findings}
        others = [each for each in results if expecting_any.isdisjoint(names_of(each.machine))]
        if any(map(_fails_otherwise, others)):
            plan.still_failing.append(test_id)
    return plan


def _entries(rules: Sequence[Rule]) -> set[str]:
    """Return what a test's accepted rules list: findings, cards, and findings on cards."""
    entries = set[str]()
    for rule in rules:
        entries.update(rule.get("known_findings", ()))
        for name in rule.get("xfail_hardware", ()):
            entries.update([f"{each} on {name}" for each in rule.get("findings", ())] or [name])
    return entries


def _results_by_test(runs: Iterable[RunRecord]) -> dict[str, list[MachineResult]]:
    id2results = defaultdict(list)
    for run in runs:
        for test in run.tests if run.superseded is None else ():
            id2results[test.id].append(MachineResult(run.machines[test.machine], test))
    return id2results


def _to_list(results: Sequence[MachineResult], own: Collection[str]) -> set[str]:
    """Return the ids of the findings that would fail the test, but for an accepted rule."""
    found = set[str]()
    for _, test in results:
        for each in test.findings:
            would_fail = each.known == "rule" or (each.known is None and test.outcome in FAILURES)
            if would_fail and each.id not in own:
                found.update([each.id, *each.other_ids])
    return found


def _fails_otherwise(result: MachineResult) -> bool:
    test = result.test
    return test.outcome in FAILURES and all(each.known for each in test.findings)
