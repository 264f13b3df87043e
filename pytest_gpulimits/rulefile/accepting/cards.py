"""Decide the `xfail_hardware` rules of a test that fails on only some kinds of card."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ...hardware.specs.products import is_product
from ...hardware.specs.profiles import ARCHS, HOST, PRODUCTS, profile
from ...report.escaping import clipped, one_line, visible
from ...report.record import MachineRecord, TestRecord
from ...report.results import PASSES, ran
from ..editing import Rule
from .accepted import ACCEPTED_BECAUSE

_MAX_REASON = 300


class MachineResult(NamedTuple):
    """One result of a test, with the machine that gave it."""

    machine: MachineRecord
    test: TestRecord

    @property
    def has_passed(self) -> bool:
        return self.test.outcome in PASSES and ran(self.test)

    @property
    def has_failed(self) -> bool:
        """pytest reports a strict xfail that passes as a failure, which no rule should hide."""
        is_unexpected_pass = (self.test.reason or "").startswith("[XPASS(strict)]")
        return self.test.outcome == "failed" and ran(self.test) and not is_unexpected_pass


class ExpectedFailure(NamedTuple):
    """Why a test fails on a kind of card, and whether it can be run there all the same.

    If a check's `findings` are why, the rule lists them, so that it hides no other failure.
    """

    reason: str
    run: bool
    findings: frozenset[str] = frozenset()


def names_of(machine: MachineRecord) -> list[str]:
    """Return the names by which a rule can match the machine's card: its arch, then its product."""
    if machine.arch not in ARCHS:
        return [machine.arch] if machine.arch else []
    device = replace(profile(machine.arch), name=machine.name, total_memory=machine.total_memory)
    products = [each.name for each in PRODUCTS if each.arch == machine.arch]
    return [machine.arch, *(each for each in products if is_product(each, device))]


def expected_failures(
    rules: Sequence[Rule], results: Sequence[MachineResult]
) -> dict[str, ExpectedFailure]:
    """Return the names of the cards on which the test should fail, given its accepted rules.

    A name stays until the test has passed on such a card, and failed on none.
    """
    name2expected = {}
    for rule in rules:
        for name in rule.get("xfail_hardware", ()):
            on_it = [each for each in results if name in names_of(each.machine) and ran(each.test)]
            left = frozenset(rule.get("findings", ())) - gone_from(on_it)
            has_passed = bool(on_it) and all(each.has_passed for each in on_it)
            if not has_passed and (left or "findings" not in rule):
                name2expected[name] = ExpectedFailure(rule["reason"], rule.get("run", True), left)
    for failure in (each for each in results if each.has_failed):
        matching = [name for name in names_of(failure.machine) if name in name2expected]
        name = matching[0] if matching else _name_apart(failure, results)
        if name is not None:
            name2expected[name] = _with_failure(name2expected.get(name), failure.test)
    return name2expected


def gone_from(results: Sequence[MachineResult]) -> set[str]:
    """Return the ids that some run would have shown, and that none has."""
    findings = [finding for each in results for finding in each.test.findings]
    occurring = {name for each in findings for name in (each.id, *each.other_ids)}
    return {name for each in results for name in each.test.gone} - occurring


def _with_failure(before: ExpectedFailure | None, test: TestRecord) -> ExpectedFailure:
    """Return what to expect of a card on which the test has just failed."""
    new = {name for each in test.findings if not each.known for name in (each.id, *each.other_ids)}
    if before is None:
        why = visible(clipped(one_line(test.reason or "it fails"), _MAX_REASON))
        return ExpectedFailure(ACCEPTED_BECAUSE + why, not _is_fatal(test), frozenset(new))
    if before.findings:
        return before._replace(findings=before.findings | new)
    return before._replace(run=before.run and not _is_fatal(test))


def _is_fatal(test: TestRecord) -> bool:
    """An xfail does not hide a fault, unless a check has reported it."""
    return bool(test.fault) and not test.findings


def _name_apart(failure: MachineResult, results: Sequence[MachineResult]) -> str | None:
    """Return the widest name of the failing card that no passing card has, if another passes."""
    passing = [each for each in results if each.has_passed and _would_show(failure, each)]
    if not passing:
        return None
    taken = {HOST.arch, *(name for each in passing for name in names_of(each.machine))}
    return next((name for name in names_of(failure.machine) if name not in taken), None)


def _would_show(failure: MachineResult, other: MachineResult) -> bool:
    """Whether the other run checked as much, so that only its card can explain its pass."""
    failing, passing = failure.machine, other.machine
    if passing.arch is None or _rigour(passing) < _rigour(failing):
        return False
    if failing.fenced > passing.fenced or failing.launch_limits not in (
        None,
        passing.launch_limits,
    ):
        return False
    probes = {each.probe for each in failure.test.trials if each.verdict == "failed"}
    trials = [each for each in other.test.trials if each.probe in probes]
    was_left_out = any(each.verdict == "not checked" and each.elements is None for each in trials)
    return probes == {each.probe for each in trials} and not was_left_out


def _rigour(machine: MachineRecord) -> int:
    """A dry run computes no values, and the emulator runs only CUDA C++."""
    if machine.dry_run:
        return 0
    return 1 if machine.emulated else 2


def xfail_rules(name2expected: dict[str, ExpectedFailure]) -> list[Rule]:
    """Return a rule for each reason. None is strict, so that a fix does not turn a run red."""
    expected2names: dict[ExpectedFailure, list[str]] = {}
    for name, expected in name2expected.items():
        expected2names.setdefault(expected, []).append(name)
    rules: list[Rule] = []
    for (reason, run, findings), names in expected2names.items():
        rule: dict[str, object] = {"xfail_hardware": sorted(names), "reason": reason}
        rule |= {"findings": sorted(findings)} if findings else {"strict": False}
        rules.append(rule if run else {**rule, "run": False})
    return rules
