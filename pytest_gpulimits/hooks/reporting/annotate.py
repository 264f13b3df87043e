"""Put what is known of a GPU test on each of its reports, which carry it to collect.py."""

from dataclasses import asdict
from traceback import walk_tb
from typing import Any

import pytest

from ...report.record import TrialRecord
from .. import compat
from ..runtest.running import GpuTest
from ..skipping.decide import lacks_device
from ..state import RunState
from .collect import FACTS
from .machines import machine_record
from .reasons import message_of, reason_of
from .selection import identify, uses_gpu_check

_IN_JUNIT = "skip", "need", "peak", "left", "wait", "fault"


def add_facts(run: RunState, test: GpuTest, report: pytest.TestReport) -> None:
    """Attach the test's facts to the report, and after teardown to its JUnit properties too."""
    facts = dict(test.facts)
    if report.when == "setup" or not facts:  # A rerun starts again.
        facts = dict.fromkeys(["skip", "marker", "reason", "message"])
        facts["id"], facts["case"] = identify(test.item)
        facts["uses_gpu_check"] = uses_gpu_check(test.item)
        facts |= {"outcome": "not run", "ran": False, "start": report.start}
        facts |= {"findings": [], "gone": []}
    if report.when == "teardown" or "machine" not in facts:  # The test may import a runtime.
        facts["machine"], facts["description"] = _describe_machine(run, test)
    vram = test.requirements.vram
    facts |= {"stop": report.stop, "wait": round(test.wait, 3), "fault": test.fault}
    facts |= {"need": vram.nbytes if vram else None, "peak": test.peak, "left": test.left}
    facts["whole"] = bool(vram and vram.whole)
    facts["reservations"] = list(map(asdict, test.reservations))
    facts["need_is_fixed"] = not (vram and (vram.computed or vram.whole))
    by_rule = test.requirements.marker2origin.get("vram")
    facts["need_from"] = None if not vram else "rule" if by_rule else "marker"
    facts["out_of_memory"] = bool(test.out_of_memory)
    if fencing := test.fencing:
        facts["fence"] = {"allocations": fencing.allocations, "gaps": list(fencing.gaps)}
    if compat.is_subtest(report):
        facts["subtests_skipped"] = facts.get("subtests_skipped", True) and report.skipped
    elif report.when == "call":
        facts["ran"] = _body_ran(test, report)
    facts["trials"] = list(map(_trial_fields, test.trials))
    if run.settings.report and (message := message_of(report)):
        # Subtests and teardown may each add a failure.
        facts["message"] = "\n\n".join(filter(None, [facts["message"], message]))
    outcome = _outcome(report)
    if outcome and facts["outcome"] not in ("failed", "error"):
        facts |= {"outcome": outcome, "reason": reason_of(report), "skip": None, "marker": None}
        if outcome == "skipped":
            facts["skip"], skip = "other", test.out_of_memory or test.skip
            if skip and skip.reason in facts["reason"]:
                facts |= {"skip": skip.kind, "marker": skip.marker}
    if outcome == "passed" and facts.get("subtests_skipped"):
        reason = "each of its subtests was skipped"
        facts |= {"ran": False, "outcome": "skipped", "skip": "other", "reason": reason}
    if test.trials:
        from .findings import finding_facts  # Imports NumPy, as the test's check has.

        has_ended = facts["outcome"] in ("passed", "xpassed", "xfailed") and not test.exceptions
        facts |= finding_facts(test, is_whole=has_ended)
    test.facts = facts
    setattr(report, FACTS, facts)
    if report.when == "teardown":
        machine = facts["machine"]
        named = {"device": machine["name"]}
        named |= {key: machine[key] for key in ("arch", "emulated", "driver", "runtime")}
        named |= {key: facts[key] for key in _IN_JUNIT}
        report.user_properties += [(f"gpu_{k}", v) for k, v in named.items() if v is not None]


def _trial_fields(trial: Any) -> dict[str, Any]:
    """Return the fields of a TrialRecord. Only a failure keeps its message and its reproducer."""
    fields = {name: getattr(trial, name) for name in TrialRecord.__dataclass_fields__}
    for name in ("message", "reproducer"):
        if trial.verdict != "failed" or not fields[name]:
            fields[name] = None
    return fields


def _describe_machine(run: RunState, test: GpuTest) -> tuple[dict[str, Any], str]:
    """Return the machine as the fields of a MachineRecord, and as a line for the summary."""
    machine = run.machine
    has_device = not lacks_device(test.requirements, machine)
    fields = asdict(machine_record(run, has_device=has_device))
    if not has_device:
        return fields, str(machine.absence)
    if runtime := machine.runtime_version():
        fields["runtime"] = runtime.version
    return fields, machine.describe(with_runtime=True, dry_run=run.settings.dry_run)


def _outcome(report: pytest.TestReport) -> str | None:
    """Return the test's outcome as of this report, or None if the report does not change it."""
    if report.failed:
        return "failed" if report.when == "call" else "error"
    if compat.is_subtest(report):
        return None
    expected = hasattr(report, "wasxfail")
    if report.skipped:
        return "xfailed" if expected else "skipped"
    if report.passed and report.when == "call":
        return "xpassed" if expected else "passed"
    return None


def _body_ran(test: GpuTest, report: pytest.TestReport) -> bool:
    """Return whether the report of a call shows that the test's body ran to a result."""
    if _outcome(report) in ("passed", "xpassed", "skipped"):
        return report.passed
    error = test.exceptions[-1] if test.exceptions else None
    if error is None:
        return True
    # pytest.xfail() ends a test as a skip does. unittest's set-up is part of pytest's call.
    functions = {frame.f_code.co_name for frame, _ in walk_tb(error.__traceback__)}
    return not isinstance(error, pytest.xfail.Exception) and "_callSetUp" not in functions
