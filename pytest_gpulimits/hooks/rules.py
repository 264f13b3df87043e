"""Apply a rule file's markers to the tests as they are collected."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from ..exceptions import InputError, advise
from .items import rule_marks_key
from .markers import GUARDS

if TYPE_CHECKING:
    from .rule_file import FileRule, Pattern


def find_rules(config: pytest.Config, chosen: Path | None) -> "Rules | None":
    path = chosen or config.rootpath / "gpulimits.toml"
    if chosen is None and not path.exists():
        return None
    from .rule_file import read_rules

    name = (
        os.path.relpath(path, config.rootpath)
        if path.is_relative_to(config.rootpath)
        else str(path)
    )
    try:
        return Rules(path, read_rules(path, name))
    except InputError as error:
        raise pytest.UsageError(str(error)) from None


class Rules:
    def __init__(self, path: Path, rules: "list[FileRule]") -> None:
        self._path = path
        # Nearest first, as markers are: so a later rule beats an earlier one.
        self._patterns = [(pattern, rule) for rule in reversed(rules) for pattern in rule.patterns]
        self._file2patterns: dict[str, list[tuple[Pattern, FileRule]]] = {}
        self._matched: set[Pattern] = set()

    def _within(self, file: str) -> "list[tuple[Pattern, FileRule]]":
        """The few patterns that could match in a file, so that no test is tried against all."""
        if file not in self._file2patterns:
            self._file2patterns[file] = [
                (pattern, rule)
                for pattern, rule in self._patterns
                if file.startswith(pattern.literal) or pattern.literal.startswith(file)
            ]
        return self._file2patterns[file]

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        nodeid, origin2marks = item.nodeid, {}
        for pattern, rule in self._within(nodeid.partition("::")[0]):
            if pattern.matches(nodeid):
                self._matched.add(pattern)
                origin2marks[rule.origin] = rule.marks
        for marks in origin2marks.values():
            guards = item.stash.setdefault(rule_marks_key, [])  # Any rule makes it a GPU test.
            for mark in marks:
                if mark.name in GUARDS:
                    guards.append(mark)
                else:
                    item.add_marker(mark.name)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:  # Its tests may well exist.
            self._matched.update(pattern for pattern, _ in self._within(report.nodeid))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config) -> None:
        if getattr(config, "workerinput", {}).get("workerid", "gw0") == "gw0" and _is_whole(config):
            for pattern, rule in reversed(self._patterns):
                if pattern not in self._matched:
                    advise(
                        f"{rule.origin}: {pattern.text!r} matches no test; "
                        "give ids as `pytest --collect-only -q` prints them",
                        str(self._path),
                        1,
                    )


def _is_whole(config: pytest.Config) -> bool:
    if any(config.getoption(name, None) for name in ("lf", "ignore", "ignore_glob", "pyargs")):
        return False
    here, root = config.invocation_params.dir, config.rootpath
    given = {(here / argument).resolve() for argument in config.args}
    suite = {(root / path).resolve() for path in config.getini("testpaths")}
    by_default = config.args_source is config.ArgsSource.TESTPATHS
    return by_default or root.resolve() in given or bool(suite and suite <= given)
