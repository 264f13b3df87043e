"""--gpu-write-checks: gather the reports' calls, write the checks, and say what was done."""

import json
import os
import shlex
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.util import find_spec

import pytest

from ...exceptions import InputError, did_you_mean
from ...report.escaping import counted
from ...writing import folder
from ...writing.choosing import MOST_CASES
from ...writing.folder import FolderUpdate
from ...writing.records import ExampleCall
from ..state import RunState
from .watching import CALLS

_MOST_LISTED = 10  # Without -v.


class CheckSaver:
    """The plugin that hears every report, in the process that prints the summary.

    _op2reason: why a call of each of these ops could not be written down.
    _errors: how many tests each error has stopped before they launched a kernel.
    _left_out: how many cases were not run.
    _lines: the summary, once the checks are written.
    """

    def __init__(self, run: RunState) -> None:
        self._run, self._packages = run, run.settings.write_checks
        self._folder = run.settings.checks_dir or run.config.invocation_params.dir / "gpu_checks"
        self._calls: list[ExampleCall] = []
        self._op2reason: dict[str, str] = {}
        self._errors = Counter[str]()
        self._left_out = 0
        self._lines: list[str] = []
        try:
            folder.read_index(self._folder)  # Now, and not once the tests have run.
        except InputError as error:
            raise pytest.UsageError(f"--gpu-write-checks: {error}") from None

    def pytest_collection_finish(self) -> None:
        """Refuse a misspelt package. Not sooner, as collecting adds to `sys.path`."""
        for name in self._packages:
            root = name.partition(".")[0]
            if root not in sys.modules and not find_spec(root):
                raise pytest.UsageError(
                    f"--gpu-write-checks: there is no package {name!r}"
                    f"{did_you_mean(name, sys.modules)}; give the name that the tests import"
                )

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if text := getattr(report, CALLS, None):
            facts = json.loads(text)
            self._calls += map(ExampleCall.from_json, facts["examples"])
            self._op2reason |= facts["op2reason"]
            self._left_out = facts["left_out"]
            if facts["error"]:
                self._errors[facts["error"]] += 1

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        try:
            update = folder.update(self._folder, self._packages, self._calls, self._op2reason)
        except InputError as error:
            self._lines, has_failed = [f"the checks could not be written: {error}"], True
        else:
            self._lines = list(self._describe(update))
            has_failed = not self._calls or update.has_failed
        if has_failed and not exitstatus:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _describe(self, update: FolderUpdate) -> Iterator[str]:
        where = os.path.relpath(self._folder, self._run.config.invocation_params.dir)
        ops = {each.op for each in update.added}
        line = (
            f"wrote {counted(len(update.added), 'check')} of {counted(len(ops), 'op')} to {where}"
        )
        yield f"{line}, and kept the {len(update.kept):,} there" if update.kept else line
        if self._left_out:
            yield (
                f"left out {counted(self._left_out, 'test')}: at most {MOST_CASES} cases of a "
                "function are run, and none that uses gpu_check"
            )
        if not self._calls:
            yield self._why_none()
        reasons = [f"{op.replace(':', '.')}: {why}" for op, why in update.op2reason.items()]
        yield from self._listed(f"no check for {counted(len(reasons), 'op')}:", reasons)
        gone = [
            f"{each.op.replace(':', '.')}: {each.file}::{each.test}"
            for each in update.kept
            if each.op in update.gone
        ]
        yield from self._listed("these ops are gone, so delete their checks:", gone)
        errors = [f"{count} x {error}" for error, count in self._errors.most_common()]
        stopped = counted(self._errors.total(), "test")
        yield from self._listed(f"{stopped} stopped before any kernel was launched:", errors)
        if update.added:
            dry = " --gpu-dry-run" if self._run.settings.dry_run else ""
            yield f"run them with: pytest {shlex.quote(where)}{dry}"

    def _why_none(self) -> str:
        text = f"no test made a call into {', '.join(self._packages)} that can be written down"
        if not self._run.settings.emulate and (absence := self._run.machine.absence):
            return f"{text}; {absence}, so give --gpu-dry-run"
        return f"{text}; give the name that the tests import, and tests that call its ops"

    def _listed(self, title: str, entries: Sequence[str]) -> Iterator[str]:
        shown = entries if self._run.config.option.verbose > 0 else entries[:_MOST_LISTED]
        if entries:
            yield title
        yield from (f"  {each}" for each in shown)
        if len(entries) > len(shown):
            yield f"  and {len(entries) - len(shown):,} more, which -v lists"

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._lines:
            terminalreporter.section("--gpu-write-checks")
        for line in self._lines:
            terminalreporter.line(line)
