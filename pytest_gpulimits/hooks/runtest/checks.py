"""Connect a test's calls of `gpu_check` to the run: its record, its settings and its terminal."""

import hashlib
import re
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import pytest

from ...launch.current import CheckLog, scratch_folder
from .. import compat, outcomes
from ..state import RunState
from .progress import CheckProgress, uncaptured
from .running import GpuTest


def start_log(run: RunState, test: GpuTest) -> None:
    """Give the test an empty log. That drops the trials of the attempt before, in a rerun."""

    def show(line: str, verbosity: int) -> None:
        terminal = run.config.pluginmanager.get_plugin("terminalreporter")
        if terminal and not run.role.worker and run.config.option.verbose >= verbosity:
            with uncaptured(run.config):
                terminal.write_line(f"  {line}")
                terminal.flush()

    def unfenced() -> AbstractContextManager[None]:
        if not test.fencing:
            return nullcontext()
        from . import fence

        return fence.lowered(run, test, "gpu_check.limits and rows lay their arrays out themselves")

    def folder() -> Path:
        cache: pytest.Cache | None = getattr(run.config, "cache", None)
        top = cache.mkdir("gpulimits") if cache else scratch_folder()
        digest = hashlib.sha256(test.item.nodeid.encode(errors="replace")).hexdigest()[:6]
        name = re.sub(r"\W+", "_", test.item.name)[:60].strip("_")
        (path := top / f"{name}_{digest}").mkdir(exist_ok=True)
        return path

    test.trials.clear()
    test.check_log = CheckLog(
        test.trials,
        run.settings.strict,
        show,
        unfenced,
        known_ids(run, test),
        folder=folder,
        running=CheckProgress(run, test.item.nodeid).running,
    )


def known_ids(run: RunState, test: GpuTest) -> tuple[str, ...]:
    """Return the ids of the test's known findings. --runxfail lets them fail it."""
    return () if run.config.getoption("runxfail", False) else tuple(test.requirements.known2origin)


def expect_known_findings(
    run: RunState, test: GpuTest, call: pytest.CallInfo[None], report: pytest.TestReport
) -> None:
    """Make a test an xfail if it has run to its end, and its checks have met known findings."""
    known = known_ids(run, test)
    if call.when != "call" or call.excinfo or compat.is_subtest(report):
        return
    if known and test.trials:
        from ...checks.findings.finding import findings_of

        if met := [each.id for each in findings_of(test.trials, known) if each.is_known]:
            rules = dict.fromkeys(filter(None, map(test.requirements.known2reason.get, met)))
            reason = "; ".join([f"known findings: {', '.join(met)}", *rules])
            outcomes.make_skipped(report, test.item, reason)
            report.wasxfail = reason
