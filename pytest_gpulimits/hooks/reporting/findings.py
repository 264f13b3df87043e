"""Describe a test's findings for the run record."""

from dataclasses import asdict
from typing import Any

from ...checks.findings import message
from ...checks.findings.finding import Finding, findings_of, gone
from ...report.record import FindingRecord, NeedSource
from ..runtest.running import GpuTest


def finding_facts(test: GpuTest, *, is_whole: bool) -> dict[str, Any]:
    """Return a TestRecord's `findings` and `gone`. `is_whole` says that the test ran to its end."""
    known = list(test.requirements.known2origin)
    records = [_record(test, each) for each in findings_of(test.trials, known)]
    return {
        "findings": list(map(asdict, records)),
        "gone": gone(test.trials, known, is_whole=is_whole),
    }


def _record(test: GpuTest, finding: Finding) -> FindingRecord:
    failure, known2origin = finding.failure, test.requirements.known2origin
    known: NeedSource | None = None
    if finding.is_known:
        known = "rule" if known2origin[finding.id] else "marker"
    return FindingRecord(
        finding.id,
        reason=message.title(finding),
        nbytes=failure.nbytes,
        everyday=failure.is_everyday,
        known=known,
        op=finding.trial.op,
        scope=failure.scope,
        other_ids=finding.ids[1:],
        message=f"{message.way(finding.trial)}\n{message.details(finding)}",
        reproducer=finding.trial.reproducer or None,
    )
