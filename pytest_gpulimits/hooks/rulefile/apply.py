"""Apply a rule file's markers to the tests as they are collected."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from ...exceptions import InputError, advise
from ...rulefile.match import Matcher
from ..markers import GPU_MARKERS
from ..skipping.marks import Marker, rule_markers_key
from ..state import RunState
from .parse import FileRule, read_rules


class Rules:
    """The plugin that marks the tests, and warns of patterns that match none.

    _patterns: each pattern with its rule, last first, so that a later rule's marker wins.
    _unmatched: the patterns that no collected test has matched yet.
    """

    def __init__(self, run: RunState, path: Path) -> None:
        self._role, self._path, root = run.role, path, run.config.rootpath
        name = os.path.relpath(path, root) if path.is_relative_to(root) else str(path)
        try:
            rules = read_rules(path, name)
        except InputError as error:
            raise pytest.UsageError(str(error)) from None
        self._patterns = [(pattern, rule) for rule in reversed(rules) for pattern in rule.patterns]
        self._matcher = Matcher([pattern for pattern, _ in self._patterns])
        self._unmatched = {pattern for pattern, _ in self._patterns}

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if matched := [self._patterns[position] for position in self._matcher.find(item.nodeid)]:
            self._unmatched.difference_update(pattern for pattern, _ in matched)
            markers = list(_markers_of(list({rule.origin: rule for _, rule in matched}.values())))
            item.stash[rule_markers_key] = [each for each in markers if each.name in GPU_MARKERS]
            for tier in (each.name for each in markers if each.name not in GPU_MARKERS):
                item.add_marker(tier)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:  # Its tests may well exist.
            self._unmatched = {p for p in self._unmatched if not p.may_match_within(report.nodeid)}

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config) -> None:
        if self._role.worker.get("workerid", "gw0") == "gw0" and _collects_whole_suite(config):
            for pattern, rule in reversed(self._patterns):
                if pattern in self._unmatched:
                    advise(
                        f"{rule.origin}: {pattern.text!r} matches no test; "
                        "give ids as `pytest --collect-only -q` prints them",
                        str(self._path),
                        1,
                    )


def _markers_of(rules: Sequence[FileRule]) -> Iterator[Marker]:
    """Yield the markers of one test's rules, which are given last first.

    A measured rule sets only a size, so it keeps the `oom` of the user's rule that it overrides.
    """
    own = (marker for rule in rules if not rule.measured for marker in rule.markers)
    oom = next((marker.kwargs.get("oom") for marker in own if marker.name == "vram"), None)
    for rule in rules:
        for marker in rule.markers:
            yield marker._replace(kwargs={"oom": oom}) if rule.measured and oom else marker


def _collects_whole_suite(config: pytest.Config) -> bool:
    if any(config.getoption(name, None) for name in ("lf", "ignore", "ignore_glob", "pyargs")):
        return False
    here, root = config.invocation_params.dir, config.rootpath
    given = {(here / argument).resolve() for argument in config.args}
    suite = {(root / path).resolve() for path in config.getini("testpaths")}
    by_default = config.args_source is config.ArgsSource.TESTPATHS
    return by_default or root.resolve() in given or bool(suite and suite <= given)
