"""--gpu-write-checks: run a few cases of each test function, and report the calls that they make.

Such a test has no backward pass, and may be cut short, so it is always reported as skipped.
"""

import json
from collections import defaultdict
from collections.abc import Generator

import pytest

from ...writing.choosing import choose_cases
from ...writing.watching.watcher import MOST_CALLS, CallWatcher, EnoughCalls, TestCalls
from .. import outcomes
from ..reporting.selection import uses_gpu_check
from ..state import RunState

# The attribute of a report that holds its phase's calls, as JSON. saving.py reads it.
CALLS = "gpulimits_calls"

_WATCHED = "--gpu-write-checks only watched its calls"
_MOCKING_FIXTURES = {"monkeypatch", "mocker"}

_calls_key = pytest.StashKey[TestCalls]()


class TestWatcher:
    """The plugin of each process that runs tests.

    _left_out: how many tests it has deselected.
    """

    __test__ = False

    def __init__(self, run: RunState, watcher: CallWatcher) -> None:
        self._run, self._watcher = run, watcher
        self._left_out = 0

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        yield  # -k and -m choose first.
        function2cases = defaultdict(list)
        for item in sorted(items, key=lambda item: item.nodeid):
            if not uses_gpu_check(item):
                function2cases[item.parent, getattr(item, "originalname", item.name)].append(item)
        chosen = set[pytest.Item]()
        for cases in function2cases.values():
            cases = [each for each in cases if not _is_marked_off(each)] or cases
            parameters = [getattr(getattr(each, "callspec", None), "params", {}) for each in cases]
            chosen.update(cases[place] for place in choose_cases(parameters))
        left_out = [item for item in items if item not in chosen]
        self._left_out = len(left_out)
        items[:] = [item for item in items if item in chosen]
        config.hook.pytest_deselected(items=left_out)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        is_mocking = bool(_MOCKING_FIXTURES.intersection(getattr(item, "fixturenames", ())))
        calls = TestCalls(item.nodeid, self._run.machine.device.emulated, is_mocking)
        item.stash[_calls_key] = calls
        try:
            with self._watcher.watching(calls):
                return (yield)
        except EnoughCalls:
            calls.ending = f"its first {MOST_CALLS} calls that launch kernels"
        except pytest.exit.Exception:
            raise
        except (Exception, pytest.fail.Exception) as error:
            if isinstance(error, pytest.fail.Exception):
                self._watcher.discard(calls)  # `pytest.raises` may have expected a refusal.
            first_line = str(error).strip().partition("\n")[0]
            calls.ending = f"{type(error).__name__}: {first_line[:200]}"
        pytest.skip()  # A failure would take long to format. The report is given its reason below.

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        calls = item.stash.get(_calls_key, None)
        if call.when != "call" or calls is None:
            return report
        if calls.ending:
            outcomes.make_skipped(report, item, f"{_WATCHED}, up to {calls.ending}")
        elif not report.skipped or hasattr(report, "wasxfail"):
            outcomes.make_skipped(report, item, _WATCHED)
        facts = {
            "examples": calls.examples,
            "op2reason": calls.op2reason,
            "error": None if calls.launching or calls.examples else calls.ending,
            "left_out": self._left_out,
        }
        setattr(report, CALLS, json.dumps(facts))
        calls.examples = []  # A subtest has a report of its own.
        return report


def _is_marked_off(item: pytest.Item) -> bool:
    """Whether a mark says that the case is skipped or fails. A condition in text is not read."""
    return any(
        mark.name == "skip" or mark.kwargs.get("condition", next(iter(mark.args), True)) is True
        for mark in item.iter_markers()
        if mark.name in ("skip", "skipif", "xfail")
    )
