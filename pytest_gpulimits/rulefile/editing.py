"""Change, remove and add rules in a rule file's text, and lose nothing else that is in it.

What the rules should say is decided elsewhere. A rule that does not change keeps its exact text.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import tomlkit
from tomlkit.items import Item

from ..exceptions import InputError
from .document import KEY2VERSION, MAX_MIB, rule_tables
from .match import read_patterns
from .sections import Section, comments_in, entry_lines, joined, newline_of, split

Rule = Mapping[str, Any]


@dataclass(frozen=True)
class Edits:
    """The changes to a rule file.

    - `changed`: for a rule's position, all that it must now say, or None to remove it.
    - `added`: the rules to add at the end.
    """

    changed: Mapping[int, Rule | None] = field(default_factory=dict)
    added: Sequence[Rule] = ()


def edit(text: str, edits: Edits, name: str) -> str:
    """Return a rule file's text with the edits made, or raise InputError.

    `name` is what messages call the file.
    """
    if not (edits.changed or edits.added):
        return text
    rules, newline = rule_tables(text, name), newline_of(text)
    head, sections = split(text if text.endswith("\n") else text + newline)
    sections, entry2comment = _take_moving_comments(sections, rules, edits)
    for position, rule in edits.changed.items():
        section = sections[position]
        if rule is None:
            sections[position] = _without_rule(section)
        else:
            sections[position] = section._replace(
                rule=_rewrite(section.rule, rules[position], rule, entry2comment)
            )
    keys = {key for rule in (*edits.changed.values(), *edits.added) for key in rule or ()}
    head = _with_version(head, max((KEY2VERSION.get(key, 1) for key in keys), default=1))
    edited = head + "".join(section.rule + section.after for section in sections)
    for rule in edits.added:
        edited = joined(edited, _rewrite(f"[[rule]]{newline}", {}, rule, entry2comment))
    edited = edited.rstrip("\r\n") + newline

    wanted = [edits.changed.get(position, rule) for position, rule in enumerate(rules)]
    _check(text, edited, [rule for rule in (*wanted, *edits.added) if rule is not None], name)
    return edited


def _check(old: str, new: str, wanted: list[Rule], name: str) -> None:
    """Raise InputError unless the plugin reads `new` as the wanted rules, with every comment."""
    if len(new.encode()) > MAX_MIB * 2**20:
        raise InputError(
            f"{name} would be larger than {MAX_MIB} MiB, the limit for a rule file; "
            "give each part of the suite a file of its own"
        )
    if rule_tables(new, f"the update of {name}") != wanted or _lost_comments(old, new):
        raise InputError(
            f"{name} cannot be updated without loss, and was left as it is; "
            "this is a bug in pytest-gpulimits, so please report it with that file"
        )


def _lost_comments(old: str, new: str) -> list[str]:
    return list((Counter(comments_in(old)) - Counter(comments_in(new))).elements())


def _entries(rule: Rule | None) -> set[str]:
    """Return the texts of a rule's `tests` and `ids`."""
    return {pattern.text for pattern in read_patterns(rule)} if rule else set()


def _staying(old: Rule, new: Rule | None) -> set[str]:
    """Return the entries that keep their place in the text, when a rule changes to `new`."""
    staying = set()
    for key in ("tests", "ids"):
        # A lone string is written afresh if it changes, as it becomes a list.
        if (
            new
            and key in old
            and key in new
            and (isinstance(old[key], list) or old[key] == new[key])
        ):
            staying |= _entries({key: old[key]}) & _entries({key: new[key]})
    return staying


def _take_moving_comments(
    sections: Sequence[Section], rules: Sequence[Rule], edits: Edits
) -> tuple[list[Section], dict[str, str]]:
    """Return the sections without the comments beside entries that move, and those comments."""
    joining = {entry for rule in edits.added for entry in _entries(rule)}
    for position, rule in edits.changed.items():
        joining |= _entries(rule) - _staying(rules[position], rule)
    remaining = list(sections)
    entry2comment: dict[str, str] = {}
    for position, rule in edits.changed.items():
        moving = joining - _staying(rules[position], rule) - entry2comment.keys()
        text, taken = _take_comments(sections[position].rule, moving)
        remaining[position] = sections[position]._replace(rule=text)
        entry2comment |= taken
    return remaining, entry2comment


def _take_comments(text: str, entries: set[str]) -> tuple[str, dict[str, str]]:
    """Return a rule's text without the comments beside these entries, and those comments."""
    entry2comment: dict[str, str] = {}
    for entry, tail in reversed(list(entry_lines(text))):
        if entry in entries and entry not in entry2comment and text[tail].strip():
            entry2comment[entry] = text[tail]
            text = text[: tail.start] + text[tail.stop :]
    return text, entry2comment


def _put_comments(text: str, entry2comment: Mapping[str, str]) -> str:
    """Return a rule's text with these comments beside their entries."""
    for entry, tail in reversed(list(entry_lines(text))):
        if entry in entry2comment:
            text = text[: tail.stop] + entry2comment[entry] + text[tail.stop :]
    return text


def _without_rule(section: Section) -> Section:
    """Return the section with only its comments left."""
    if comments := comments_in(section.rule):
        newline = newline_of(section.rule)
        return section._replace(rule="".join(comment + newline for comment in comments))
    return Section("", section.after.lstrip("\r\n"))


def _with_version(head: str, least: int) -> str:
    """Raise the version, so that a release that lacks the newer keys asks for an upgrade."""
    document: Any = tomlkit.parse(head)
    if document["version"].unwrap() < least:
        document["version"] = least
    return tomlkit.dumps(document)


def _rewrite(text: str, old: Rule, new: Rule, entry2comment: dict[str, str]) -> str:
    """Return the text of one rule that says `old`, changed to say `new`.

    The entries that join it take their comments out of `entry2comment`. The comments of values that
    are removed go to the rule's end.
    """
    joining = (_entries(new) - _staying(old, new)) & entry2comment.keys()
    comments = {entry: entry2comment.pop(entry) for entry in joining}
    document: Any = tomlkit.parse(text.replace("\r\n", "\n"))
    table = document["rule"][0]
    for key, value in new.items():
        if value == old.get(key):
            continue
        if isinstance(value, list):
            if not isinstance(old.get(key), list):
                table[key] = tomlkit.array().multiline(True)
            _update_list(table[key], value)
            if joining.intersection(value):  # Each comment needs a line of its own.
                table[key].multiline(True)
        else:
            table[key] = _item(value)
    for key in old.keys() - new.keys():
        del table[key]
    rewritten = _put_comments(tomlkit.dumps(document).rstrip("\n") + "\n", comments)
    rewritten += "".join(f"{comment}\n" for comment in _lost_comments(text, rewritten))
    return rewritten.replace("\n", newline_of(text))


def _update_list(array: Any, values: list[Any]) -> None:
    """Make a tomlkit array hold `values`. The items that stay keep their lines and comments."""
    present, kept, surplus = array.unwrap(), 0, []
    for index, value in enumerate(present):
        if kept < len(values) and value == values[kept]:
            kept += 1
        else:
            surplus.append(index)
    for value in values[kept:]:
        array.append(_item(value))
    for index in reversed(surplus):
        del array[index]


def _item(value: Any) -> Item:
    if not isinstance(value, str):
        item: Item = tomlkit.item(value)
        return item
    # tomlkit writes the escape character as \e, which TOML 1.0 lacks.
    written = re.sub(r'["\\\x00-\x1f\x7f]', _escape, value)
    return tomlkit.value(f'"{written}"')


def _escape(match: re.Match[str]) -> str:
    return f"\\{match[0]}" if match[0] in '"\\' else f"\\u{ord(match[0]):04x}"
