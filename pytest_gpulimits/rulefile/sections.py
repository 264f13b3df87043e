"""Split a valid rule file's text into its rules, so that an edit of one cannot disturb the others.

tomlkit cannot do this: to it, the comments above a rule are the end of the rule before.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import tomlkit

# Strings are tokens so that a "#" or a bracket in one is not taken for syntax.
_TOKEN = re.compile(
    r"""
      \"{3} (?:\\.|[^\\])*? \"{3,5} | '{3} .*? '{3,5} | " (?:\\.|[^"\\])* " | ' [^']* '
    | \# [^\r\n]*
    | [^"'\#\[\]{},\n]+
    | .
    """,
    re.DOTALL | re.VERBOSE,
)
_TOKEN2STEP = {"[": 1, "{": 1, "]": -1, "}": -1}
# `rule` is the only array of tables at the top level. A dotted name is one within a rule.
_HEADER = re.compile(r"\s*\[\[[^.\]]*\]\]")
_RULE_KEY = re.compile(r"""\s*["']?rule\b""")
_ENTRIES_KEY = re.compile(r"""\s*["']?(tests|ids)["']?\s*=""")


class EntryLine(NamedTuple):
    """A line with one entry. `tail` is what follows its values: any spaces, and any comment."""

    entry: str
    tail: slice


class Section(NamedTuple):
    """One rule's text, from its [[rule]] line to its last value, and the lines `after` that."""

    rule: str
    after: str


def split(text: str) -> tuple[str, list[Section]]:
    """Return the text above the first rule, and the rules. `text` must end with a line break.

    Rules that are written as one inline list, `rule = [...]`, are returned as [[rule]] tables.
    """
    head, *groups = _group_by_header(text)
    for number, statement in enumerate(head):
        if _RULE_KEY.match(statement):
            del head[number]
            tables = _as_tables(statement).replace("\n", newline_of(text))
            return split(joined("".join(head), tables))
    sections = []
    for statements in groups:
        end = max(number for number, each in enumerate(statements, 1) if _has_value(each))
        sections.append(Section("".join(statements[:end]), "".join(statements[end:])))
    return "".join(head), sections


def comments_in(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if token.startswith("#")]


def entry_lines(rule: str) -> Iterator[EntryLine]:
    """Yield each line of a rule's text that has just one entry of its `tests` or `ids`."""
    offset = 0
    for statement in _statements(rule):
        if key := _ENTRIES_KEY.match(statement):
            strings: list[str] = []
            comment = ""
            for token in _TOKEN.finditer(statement, key.end()):
                if token[0].startswith(("'", '"')):
                    strings.append(token[0])
                elif token[0].startswith("#"):
                    comment = token[0]
                elif token[0] == "\n":
                    if len(strings) == 1:
                        line = statement[: token.start()].removesuffix("\r")
                        start = len(line.removesuffix(comment).rstrip(" \t"))
                        entry = tomlkit.value(strings[0]).unwrap()
                        yield EntryLine(entry, slice(offset + start, offset + len(line)))
                    strings, comment = [], ""
        offset += len(statement)


def newline_of(text: str) -> str:
    """Return the line ending of the text's first line."""
    return "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"


def joined(first: str, second: str) -> str:
    """Return two runs of whole lines, with a blank line between them."""
    if not second or first.endswith(("\n\n", "\n\r\n")):
        return first + second
    return first + newline_of(first) + second


def _group_by_header(text: str) -> list[list[str]]:
    groups: list[list[str]] = [[]]
    for statement in _statements(text):
        if _HEADER.match(statement):
            groups.append([])
        groups[-1].append(statement)
    return groups


def _statements(text: str) -> Iterator[str]:
    """Yield the text's lines, with all the lines of a long value as one."""
    depth = start = 0
    for token in _TOKEN.finditer(text):
        depth += _TOKEN2STEP.get(token[0], 0)
        if token[0] == "\n" and depth == 0:
            yield text[start : token.end()]
            start = token.end()


def _has_value(statement: str) -> bool:
    return bool(statement.strip()) and not statement.lstrip().startswith("#")


def _as_tables(statement: str) -> str:
    """Rewrite `rule = [{a = 1, b = 2}, ...]` as [[rule]] tables, with its comments in order."""
    lines: list[str] = []
    depth, pair, rule_ended = 0, "", False
    for token in _TOKEN.findall(statement.replace("\r\n", "\n")):
        if depth == 2 and token in (",", "}"):
            lines.append(pair.strip())
            pair, rule_ended = "", token == "}"
        elif depth >= 2:
            pair += token
        elif token.startswith("#"):
            lines.append(token)
        elif token in ("{", "\n"):
            if rule_ended:  # A comment that was beside the rule stays with it, above this line.
                lines.append("")
                rule_ended = False
            if token == "{":
                lines.append("[[rule]]")
        depth += _TOKEN2STEP.get(token, 0)
    return "\n".join(lines).rstrip("\n") + "\n" if lines else ""
