"""Limit the text that a run record keeps, so that a run with many failures can still be read."""

from dataclasses import replace
from typing import TypeVar

from .record import FailureRecord, FindingRecord, MissedRecord, RunRecord, TestRecord, TrialRecord

MAX_TEXT = 64_000  # Characters in one message, reproducer or reason.
MAX_TOTAL = 32_000_000  # Characters in all the messages and reproducers of one record.

_Entry = TypeVar("_Entry", TestRecord, TrialRecord, FindingRecord, MissedRecord, FailureRecord)


def trimmed(run: RunRecord) -> RunRecord:
    """Return the record with its text within both limits. Each gap says what was left out."""
    budget = _Budget()
    return replace(
        run,
        tests=[budget.trim_test(test) for test in run.tests],
        missed=[budget.trim(miss) for miss in run.missed],
        failed_outside=[budget.trim(failure) for failure in run.failed_outside],
    )


class _Budget:
    """The characters that are left of MAX_TOTAL. The earliest failures get them."""

    def __init__(self) -> None:
        self._left = MAX_TOTAL

    def trim_test(self, test: TestRecord) -> TestRecord:
        if test.findings:
            findings = [replace(f, reproducer=self._keep(f.reproducer)) for f in test.findings]
            test = replace(test, findings=tuple(map(self.trim, findings)))
        if test.trials:
            trials = [replace(t, reproducer=self._keep(t.reproducer)) for t in test.trials]
            test = replace(test, trials=tuple(map(self.trim, trials)))
        return self.trim(test)

    def trim(self, entry: _Entry) -> _Entry:
        if not (entry.reason or entry.message):
            return entry
        reason = entry.reason and _cut(entry.reason)
        return replace(entry, reason=reason, message=self._keep(entry.message))

    def _keep(self, text: str | None) -> str | None:
        if not text:
            return text
        text = _cut(text)
        if len(text) > self._left:
            return f"[left out: a record keeps {MAX_TOTAL:,} characters of messages in all]"
        self._left -= len(text)
        return text


def _cut(text: str) -> str:
    """Drop the middle of a text that is too long, as a traceback has its point at the end."""
    if len(text) <= MAX_TEXT:
        return text
    note = f"\n[the middle is left out: a record keeps {MAX_TEXT:,} of {len(text):,} characters]\n"
    half = (MAX_TEXT - len(note)) // 2
    return text[:half] + note + text[-half:]
