"""Apply sizing.py's plan to a rule file's text, keeping the user's rules, comments and layout."""

import re
from collections import Counter, defaultdict
from typing import Any, cast

import tomlkit
from tomlkit.items import AoT, Item, Table

from ..exceptions import InputError
from ..hardware.specs.sizes import format_size, parse_size
from .document import VERSION
from .vram.grouping import Entry
from .vram.sizing import MEASURED, Plan, is_measured, sets_vram

NEW_FILE = f"""\
# `gpulimits rules RECORD... --update FILE` keeps the rules whose reason is "{MEASURED}"
# up to date. It leaves every other rule, and all comments, as they are.
version = {VERSION}
"""

_KEYS = {False: "tests", True: "ids"}
# Matches strings too, so that a "#" in one is not taken for a comment.
_COMMENT = re.compile(r""""(?:\\.|[^"\\])*"|'[^']*'|(#.*)""")


def apply_plan(text: str, changes: Plan) -> str:
    """Return a rule file's text with the changes made. `text` must be a valid rule file."""
    if not (changes.removals or changes.additions):
        return text
    document = tomlkit.parse(text.replace("\r\n", "\n").rstrip("\n") + "\n")
    rules: Any = document.get("rule", tomlkit.aot())
    if not isinstance(rules, AoT):
        raise InputError("its rules are one inline list; start each rule with a line [[rule]]")
    measured = [table for table in rules if is_measured(table)]
    old_comments = [_comments(table) for table in measured]

    for position, entry, exact in changes.removals:
        _remove(rules[position], _KEYS[exact], entry)
    claim2entries = defaultdict(list)
    for addition in sorted(changes.additions, key=lambda each: (-each.claim, each.text)):
        claim2entries[addition.claim].append(addition)
    new_tables = _add_to_present_rules(rules, claim2entries)

    for table, comments in zip(measured, old_comments, strict=True):
        for comment in (comments - _comments(table)).elements():
            table.add(tomlkit.comment(comment[1:].strip()))
    _drop_empty_rules(document, rules)
    if any(entry.exact for entry in changes.additions) and document["version"] != VERSION:
        document["version"] = VERSION
    parts = [tomlkit.dumps(document).rstrip("\n") + "\n"]
    parts += [f"[[rule]]\n{table.as_string()}" for table in new_tables]
    return "\n".join(parts).replace("\n", "\r\n" if "\r\n" in text else "\n")


def _add_to_present_rules(rules: AoT, claim2entries: dict[int, list[Entry]]) -> list[Table]:
    """Add entries to the measured rules that can take them, and return new rules for the rest.

    Only a rule after the user's last vram rule can, as the later rule wins. One that has lost all
    its entries takes a new size.
    """
    own = [n for n, table in enumerate(rules, 1) if sets_vram(table) and not is_measured(table)]
    usable = [table for table in list(rules)[max(own, default=0) :] if is_measured(table)]
    claim2table = {parse_size(str(table["vram"])): table for table in usable}
    spare = [t for claim, t in claim2table.items() if _is_empty(t) and claim not in claim2entries]
    new_tables = []
    for claim, entries in claim2entries.items():
        table = claim2table.get(claim)
        if table is None:
            if not spare:
                new_tables.append(tomlkit.table())
            table = spare.pop(0) if spare else new_tables[-1]
            table["vram"] = _size_text(claim)
            table.setdefault("reason", MEASURED)
        for entry in entries:
            _append(table, _KEYS[entry.exact], entry.text)
    for table in rules:
        for key in _KEYS.values():
            if is_measured(table) and table.get(key) == [] and not _is_empty(table):
                del table[key]
    return new_tables


def _size_text(nbytes: int) -> str:
    text = format_size(nbytes, round_up=True)
    return text if parse_size(text) == nbytes else f"{nbytes} B"


def _remove(table: Table, key: str, entry: str) -> None:
    entries: Any = table[key]
    if isinstance(entries, str):
        table[key] = tomlkit.array().multiline(True)
    while isinstance(entries, list) and entry in entries:
        entries.remove(entry)


def _append(table: Table, key: str, entry: str) -> None:
    entries: Any = table.get(key)
    if not isinstance(entries, list):
        only, entries = entries, tomlkit.array().multiline(True)
        entries.extend([only] if only else [])
        table[key] = entries
    # tomlkit writes the escape character as \e, which TOML 1.0 lacks.
    written = re.sub(r'["\\\x00-\x1f\x7f]', _escape, entry)
    entries.append(tomlkit.value(f'"{written}"'))


def _escape(match: re.Match[str]) -> str:
    return f"\\{match[0]}" if match[0] in '"\\' else f"\\u{ord(match[0]):04x}"


def _is_empty(table: Table) -> bool:
    return not any(table.get(key) for key in _KEYS.values())


def _comments(table: Table) -> Counter[str]:
    return Counter(filter(None, _COMMENT.findall(table.as_string())))


def _drop_empty_rules(document: tomlkit.TOMLDocument, rules: AoT) -> None:
    """Remove the measured rules that name no test, and move their comments to what precedes them.

    To tomlkit, the comments above a rule are the end of the rule before it.
    """
    for position in reversed(range(len(rules))):
        table = rules[position]
        if is_measured(table) and _is_empty(table):
            comments = list(filter(None, [table.trivia.comment, *_comments(table).elements()]))
            del rules[position]
            for comment in comments:
                if position:
                    rules[position - 1].add(tomlkit.comment(comment[1:].strip()))
                else:
                    cast(Item, document["version"]).trivia.trail += f"{comment}\n"
