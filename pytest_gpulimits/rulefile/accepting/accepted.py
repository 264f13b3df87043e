"""Read the rules that --accept has written, and turn what each test now needs into edits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ..editing import Edits, Rule

# The reason of a `known_findings` rule that --accept wrote, and may change. That of an
# `xfail_hardware` rule goes on after a colon.
ACCEPTED = "accepted"
ACCEPTED_BECAUSE = f"{ACCEPTED}: "

_XFAIL_KEYS = {"xfail_hardware", "reason", "strict", "run", "findings", "ids"}


def is_accepted(table: Rule) -> bool:
    """Return whether --accept wrote this rule. One with any other key or form is the user's."""
    if not _is_list_of_text(table.get("ids")):
        return False
    if set(table) == {"known_findings", "reason", "ids"}:
        return table["reason"] == ACCEPTED and _is_list_of_text(table["known_findings"])
    return (
        set(table) <= _XFAIL_KEYS
        and _is_list_of_text(table.get("xfail_hardware"))
        and _is_list_of_text(table.get("findings", []))
        and str(table.get("reason")).startswith(ACCEPTED_BECAUSE)
    )


def _is_list_of_text(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def accepted_rules(tables: Sequence[Rule]) -> dict[str, list[Rule]]:
    """Return what the accepted rules say of each test: those rules, without their `ids`."""
    id2rules = defaultdict(list)
    for table in filter(is_accepted, tables):
        for test_id in table["ids"]:
            id2rules[test_id].append(_without_ids(table))
    return dict(id2rules)


def edits_for(tables: Sequence[Rule], id2rules: Mapping[str, Sequence[Rule]]) -> Edits:
    """Return the edits after which the accepted rules say this of these tests.

    Tests of which the same is said share a rule. A rule that all its tests leave is used again for
    one of them, so that it keeps its place and its comments.
    """
    position2rule = {n: _without_ids(each) for n, each in enumerate(tables) if is_accepted(each)}
    position2ids = {
        n: [each for each in tables[n]["ids"] if rule in id2rules.get(each, [rule])]
        for n, rule in position2rule.items()
    }
    end = len(tables)
    for test_id, rules in sorted(id2rules.items()):
        for rule in rules:
            same = [n for n, other in position2rule.items() if other == rule]
            if any(test_id in position2ids[n] for n in same):
                continue
            left = [
                n
                for n, ids in position2ids.items()
                if not ids and test_id in tables[n]["ids"] and tables[n].keys() >= rule.keys()
            ]
            position = [*same, *left, end][0]
            if position == end:
                end += 1
            position2rule[position] = dict(rule)
            position2ids.setdefault(position, []).append(test_id)

    def table_at(position: int) -> Rule:
        return {**position2rule[position], "ids": position2ids[position]}

    changed = {
        n: table_at(n) if ids else None
        for n, ids in position2ids.items()
        if n < len(tables) and table_at(n) != tables[n]
    }
    return Edits(changed, [table_at(position) for position in range(len(tables), end)])


def _without_ids(table: Rule) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key != "ids"}
