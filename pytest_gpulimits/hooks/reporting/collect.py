"""Gather the facts of all GPU tests, wherever they ran: for the summary, and for --gpu-report."""

import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pytest

from ..state import RunState
from .saving import ProgressFile, check_destination

if TYPE_CHECKING:
    from ...report.record import (
        MachineRecord,
        MissedRecord,
        MissKind,
        RunRecord,
        TestRecord,
    )

# The attribute of a report that holds a TestRecord's fields, with the machine's own fields in place
# of its index. pytest passes a report's extra attributes from process to process.
FACTS = "gpulimits"
# The attribute of a worker's first report that holds what it collected. See selection.py.
SELECTION = "gpulimits_selection"

selection_key = pytest.StashKey[dict[str, list[Any]]]()


class Collector:
    """The plugin that hears every report, in the process that prints the summary.

    written: a line that says whether the record was written, once that has been tried.
    _key2facts: each GPU test's latest facts, by worker, id and case. Under --dist=each, one test
        runs on every worker.
    _worker2last: the last report of each worker, if that was a GPU test's.
    _id2failure: the failed reports that came with no facts: other tests', and a crash in set-up.
    _selected: whether each selected GPU test uses gpu_check, by its id and case.
    _module2texts: the reason and message of each module that was not collected, by id and kind.
    """

    def __init__(self, run: RunState) -> None:
        self._run = run
        self._path = None if run.config.option.collectonly else run.settings.report
        self._progress = ProgressFile(self._path) if self._path else None
        self._key2facts: dict[tuple[object, str, int], dict[str, Any]] = {}
        self._worker2last: dict[object, pytest.TestReport] = {}
        self._id2failure: dict[str, pytest.TestReport] = {}
        self._selected: dict[tuple[str, int], bool] = {}
        self._module2texts: dict[tuple[str, MissKind], tuple[str | None, str | None]] = {}
        self.written: str | None = None
        if run.settings.report:
            check_destination(run.settings.report)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        self._add_own_selection()
        if self._selected:  # xdist's controller learns of the selection with its first report.
            self._save_progress()
        return (yield)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if listing := getattr(report, SELECTION, None):
            self._add_selection(listing)
        if facts := getattr(report, FACTS, None):
            worker = getattr(report, "node", None)
            self._key2facts[worker, facts["id"], facts["case"]] = facts
            self._worker2last[worker] = report
        elif report.failed:
            self._add_crash(report)
        # Not sooner, when the test's fixtures may still be mocking the clock or the file system.
        if listing or report.when == "teardown":
            self._save_progress()

    def _save_progress(self) -> None:
        if self._progress:
            self._progress.save_if_due(self.record_so_far)

    def _add_crash(self, report: pytest.TestReport) -> None:
        """Record a failure that has no facts, if it is that of a GPU test whose process died."""
        worker = getattr(report, "node", None)
        last = self._worker2last.get(worker)
        if last is None or last.nodeid != report.nodeid:
            if self._path:
                self._id2failure[report.nodeid] = report
        # After a teardown, only xdist's own report is about the same test. It names no phase.
        elif last.when != "teardown" or report.when not in ("setup", "call", "teardown"):
            facts = getattr(last, FACTS)
            self._key2facts[worker, facts["id"], facts["case"]] = facts | {
                "outcome": "failed",
                "fault": "the worker crashed",
                "message": facts["message"] or report.longreprtext,
                "ran": facts["ran"] or (last.when == "setup" and last.passed),
                "stop": time.time(),
            }

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if listing := getattr(node, "workeroutput", {}).get(SELECTION):
            self._add_selection(listing)

    def _add_own_selection(self) -> None:
        if listing := self._run.config.stash.get(selection_key, None):
            self._add_selection(listing)

    def _add_selection(self, listing: dict[str, list[Any]]) -> None:
        for test_id, case, uses_gpu_check in listing["tests"]:
            self._selected[test_id, case] = uses_gpu_check
        for module, kind, reason, message in listing["modules"]:
            self._module2texts[module, kind] = reason, message

    def facts(self) -> list[dict[str, Any]]:
        return list(self._key2facts.values())

    def tests(self) -> "list[TestRecord]":
        return _records(self.facts())[1]

    def record_so_far(self) -> "RunRecord":
        """Return the record to leave if the run is killed. It has only tests that have ended."""
        ended = [each for each in self.facts() if each["outcome"] != "not run"]
        return self._record(ended, "no result", complete=False)

    def _record(
        self, facts: Sequence[dict[str, Any]], absence: "MissKind", *, complete: bool
    ) -> "RunRecord":
        """Return the record of these tests. Each other selected test is a miss of that kind."""
        from ...report.record import FailureRecord, RunRecord
        from ...report.trimming import trimmed
        from .reasons import message_of, reason_of

        machines, tests = _records(facts)
        missed = list(self._missed(tests, absence))
        # A skipped module ends no run early. Any other miss does, whatever the exit status.
        complete = complete and all(each.kind == "skipped at collection" for each in missed)
        missed_ids = {each.id for each in missed}
        outside = [
            FailureRecord(test_id, reason_of(report), message_of(report))
            for test_id, report in self._id2failure.items()
            if test_id not in missed_ids
        ]
        if (missed or outside) and not machines:
            machines = self._own_machine()
        started = self._run.started
        return trimmed(RunRecord(started, complete, machines, tests, missed, len(outside), outside))

    def _own_machine(self) -> "list[MachineRecord]":
        """Return the machine that the tests were to run on, unless xdist sent them elsewhere."""
        from .machines import machine_record

        run = self._run
        if any(not spec.endswith("popen") for spec in getattr(run.config.option, "tx", ())):
            return []
        run.follow_visible_devices()
        return [machine_record(run, has_device=run.machine.absence is None)]

    def _missed(self, tests: "list[TestRecord]", absence: "MissKind") -> "Iterator[MissedRecord]":
        from ...report.record import MissedRecord
        from .reasons import message_of, reason_of

        for (module, kind), (reason, message) in self._module2texts.items():
            yield MissedRecord(module, kind, reason, message=message)
        recorded = {(test.id, test.case) for test in tests}
        for (test_id, case), uses_gpu_check in self._selected.items():
            if (test_id, case) in recorded:
                continue
            miss = MissedRecord(test_id, absence, case=case, uses_gpu_check=uses_gpu_check)
            if failure := self._id2failure.get(test_id):
                reason, message = reason_of(failure), message_of(failure)
                miss = replace(miss, kind="crashed in set-up", reason=reason, message=message)
            yield miss

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self._path:
            from ...report.files import write_record

            self._add_own_selection()  # If collection was cut short.
            code = pytest.ExitCode
            ended = exitstatus in (code.OK, code.TESTS_FAILED)
            complete = ended and not (session.shouldfail or session.shouldstop)
            record = self._record(self.facts(), "not reached", complete=complete)
            try:
                write_record(self._path, record)
                self.written = f"wrote {self._path}"
            except (OSError, ValueError) as error:
                self.written = f"--gpu-report could not be written: {error}"
                session.exitstatus = exitstatus or code.INTERNAL_ERROR


def _records(
    all_facts: Sequence[dict[str, Any]],
) -> "tuple[list[MachineRecord], list[TestRecord]]":
    """Return the machines and the tests that these facts describe."""
    from ...report.record import (
        FindingRecord,
        MachineRecord,
        ReservationRecord,
        TestRecord,
        TrialRecord,
    )

    machine2index: dict[MachineRecord, int] = {}
    # Usable memory varies with what else is running, and that makes no other machine.
    steady2machine: dict[MachineRecord, MachineRecord] = {}
    tests = []
    for facts in all_facts:
        machine = MachineRecord(**facts["machine"])
        machine = steady2machine.setdefault(replace(machine, usable_memory=None), machine)
        fields = {key: facts[key] for key in TestRecord.__dataclass_fields__}
        fields["machine"] = machine2index.setdefault(machine, len(machine2index))
        fields["trials"] = tuple(TrialRecord(**trial) for trial in facts["trials"])
        fields["reservations"] = tuple(ReservationRecord(**each) for each in facts["reservations"])
        fields["findings"] = tuple(FindingRecord(**each) for each in facts["findings"])
        fields["gone"] = tuple(facts["gone"])
        tests.append(TestRecord(**fields))
    return list(machine2index), tests
