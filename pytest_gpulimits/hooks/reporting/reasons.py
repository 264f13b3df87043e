"""Say why a test or a module did not pass: in one line, and in full."""

import re
from itertools import dropwhile, takewhile

import pytest

from ...report.escaping import clipped

_MAX_LINES = 3  # Enough for NumPy's messages and gpu_check's, whose first line is only a title.
_MAX_CHARACTERS = 500
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # With --color, pytest puts these in an assertion's diff.

_Report = pytest.TestReport | pytest.CollectReport


def reason_of(report: _Report) -> str | None:
    """Return the reason of a skip or an xfail, or the start of a failure's message on one line."""
    if hasattr(report, "wasxfail"):
        return str(report.wasxfail).removeprefix("reason: ")
    if report.longrepr is None:
        return None
    if isinstance(report.longrepr, tuple | list):
        return str(report.longrepr[2]).removeprefix("Skipped: ")
    lines = [line.strip() for line in _error_lines(report)]
    text = " ".join(line if line[-1] in ":;,." else f"{line};" for line in lines)
    return clipped(text.removesuffix(";"), _MAX_CHARACTERS) or None


def message_of(report: _Report) -> str | None:
    """Return all that pytest prints of a failure, or None if the report is of no failure."""
    return _COLOUR.sub("", report.longreprtext) if report.failed else None


def _error_lines(report: _Report) -> list[str]:
    """Return the lines that state a failure's error. None of them is blank."""
    if crash := getattr(report.longrepr, "reprcrash", None):
        return list(filter(str.strip, _COLOUR.sub("", crash.message).splitlines()))[:_MAX_LINES]
    lines = _COLOUR.sub("", report.longreprtext).splitlines()
    if not isinstance(report.longrepr, str):
        # An error of collection or a missing fixture: source lines, and then the error after "E".
        from_end = dropwhile(lambda line: not _is_error_line(line), reversed(lines))
        marked = [line[1:] for line in takewhile(_is_error_line, from_end) if line[1:].strip()]
        if marked:
            return marked[::-1]
    return list(takewhile(str.strip, lines))[:_MAX_LINES]


def _is_error_line(line: str) -> bool:
    return line.split(" ", 1)[0] == "E"
