"""Note what collection selected, so that the run record can name the tests that never started."""

from collections import defaultdict
from typing import Any

import pytest

from ..skipping import marks
from ..state import RunState
from .collect import SELECTION, selection_key
from .reasons import message_of, reason_of

_cases_key = pytest.StashKey[dict[pytest.Item, int]]()


class Selection:
    """The plugin that lists the selected GPU tests. It is registered only with --gpu-report.

    xdist's controller collects nothing, so a worker sends the list with its first report, or at its
    end if it had no test to report.

    _listing: plain data. "tests" holds each selected GPU test's id, its case and whether it uses
        gpu_check. "modules" holds the id, kind, reason and message of each module or directory that
        was not collected.
    _unsent: whether this is a worker that has yet to send the list.
    """

    def __init__(self, run: RunState) -> None:
        self._run = run
        self._listing: dict[str, list[Any]] = {"tests": [], "modules": []}
        self._unsent = bool(run.role.worker)
        run.config.stash[selection_key] = self._listing

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            kind = "error at collection" if report.failed else "skipped at collection"
            module = report.nodeid or ".", kind, reason_of(report), message_of(report)
            self._listing["modules"].append(module)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        everything = self._run.settings.all_tests or self._run.settings.fence
        self._listing["tests"] = [
            (*identify(item), uses_gpu_check(item))
            for item in session.items
            if everything or marks.has_gpu_marker(item) or marks.uses_device(item, ())
        ]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._unsent:
            self._unsent = False
            setattr(report, SELECTION, self._listing)

    def pytest_sessionfinish(self) -> None:
        if self._unsent:
            getattr(self._run.config, "workeroutput", {})[SELECTION] = self._listing


def identify(item: pytest.Item) -> tuple[str, int]:
    """Return a test's id in the record, and its number among the selected tests with that id."""
    stash = item.session.stash
    if _cases_key not in stash:
        stash[_cases_key] = _number_cases(item.session)
    return _without_group(item), stash[_cases_key].get(item, 0)


def uses_gpu_check(item: pytest.Item) -> bool:
    return "gpu_check" in getattr(item, "fixturenames", ())


def _number_cases(session: pytest.Session) -> dict[pytest.Item, int]:
    """Number the tests that share an id by their parameters' positions, which no shuffle moves."""
    id2items = defaultdict(list)
    grouped = _has_groups(session.config)
    for item in session.items:
        id2items[_without_group(item) if grouped else item.nodeid].append(item)
    return {
        item: number
        for shared in id2items.values()
        if len(shared) > 1
        for number, item in enumerate(sorted(shared, key=_parameter_positions))
    }


def _parameter_positions(item: pytest.Item) -> list[int]:
    return list(item.callspec.indices.values()) if hasattr(item, "callspec") else []


def _has_groups(config: pytest.Config) -> bool:
    return bool(config.getoption("loadgroup", False))


def _without_group(item: pytest.Item) -> str:
    """Return the id as collected. Before 3.9, xdist's loadgroup appends "@" and the group."""
    if _has_groups(item.config) and not item.nodeid.endswith(item.name):
        collected, found, _ = item.nodeid.rpartition(f"{item.name}@")
        if found:
            return collected + item.name
    return item.nodeid
