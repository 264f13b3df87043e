"""Escape and shorten test ids and reasons, which may hold any character, for display."""

import html
import re

# Matches Markdown syntax, and text that would become a link. An underscore inside a word is
# harmless, and common in test ids, so it is not matched.
_MARKDOWN = re.compile(r"[\\`*\[\]~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=//)|(?<=www)\.")


def visible(text: str) -> str:
    """Replace control characters, line breaks and lone surrogates with their Python escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def visible_lines(text: str) -> str:
    """As `visible`, for a place that shows line breaks and tabs."""
    return re.sub(r"[^\n\t]+", lambda match: visible(match[0]), text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Join the lines of a reason, for a place that has room for only one."""
    return " ".join(text.split())


def without_figures(reason: str) -> str:
    """Return what is common to reasons that differ only in their sizes."""
    return re.sub(r"[\d,.]", "", reason)


def clipped(text: str, width: int) -> str:
    """Shorten `text` to `width` by cutting its middle, since test ids often differ at the end."""
    if len(text) <= width:
        return text
    tail = width // 3
    return f"{text[: width - tail - 3]}...{text[-tail:]}"


def markdown(text: str) -> str:
    """Escape `text` for use within a Markdown line or table cell."""
    escaped = _MARKDOWN.sub(r"\\\g<0>", html.escape(visible(text), quote=False))
    return escaped.replace("|", "&#124;")  # Parsers disagree on `\|` after a backslash.


def counted(number: int, noun: str = "") -> str:
    """Return a number with its noun, such as "1,024 tests"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}" if noun else f"{number:,}"
