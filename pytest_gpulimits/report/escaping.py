"""Keep test ids and reasons, which can hold anything, from being read as more than text."""

import html
import re

# Markup, and what would start a link. Ids are full of underscores, harmless inside a word.
_MARKDOWN = re.compile(r"[\\`*\[\]~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=//)|(?<=www)\.")


def visible(text: str) -> str:
    """Spell out control characters, line breaks and lone surrogates as Python would."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def clipped(text: str, width: int) -> str:
    """Cut the middle, as a test id ends in what tells it from its neighbours."""
    if len(text) <= width:
        return text
    tail = width // 3
    return f"{text[: width - tail - 3]}...{text[-tail:]}"


def markdown(text: str) -> str:
    """For the inside of a line or of a table's cell."""
    escaped = _MARKDOWN.sub(r"\\\g<0>", html.escape(visible(text), quote=False))
    return escaped.replace("|", "&#124;")  # Parsers disagree on `\|` after a backslash.
