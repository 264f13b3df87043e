"""Find our markers and fixtures on a collected test. Every test passes through here."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pytest

from ...exceptions import InputError, did_you_mean
from .. import compat, fixtures
from ..markers import GPU_MARKERS

_FINDING_ID = re.compile(r"[^\s:@]*[:@][^\s:@]+")


class Marker(NamedTuple):
    """One of our markers, with its arguments. `origin` names its rule, if a rule file gave it."""

    name: str
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    origin: str | None = None


def check_keywords(mark: Marker, *allowed: str) -> None:
    """Raise InputError if the marker was given any other keyword."""
    for keyword in mark.kwargs:
        if keyword not in allowed:
            raise InputError(
                f"there is no keyword {keyword!r}{did_you_mean(keyword, allowed)}; "
                f"it takes {', '.join(allowed)}"
            )


def finding_ids(given: Sequence[Any], example: str) -> tuple[str, ...]:
    """Return the ids that a marker lists, or raise InputError. `example` shows how to list some."""
    if not given:
        raise InputError(f"it names no finding; write {example}")
    for each in given:
        if not (isinstance(each, str) and _FINDING_ID.fullmatch(each)):
            raise InputError(
                f"{each!r} is not a finding's id; copy each from the failure, as in {example}"
            )
    return tuple(given)


# Set on each test that a rule matches. Any rule makes a GPU test, even one that only gives a tier.
rule_markers_key = pytest.StashKey[list[Marker]]()


def has_gpu_marker(item: pytest.Item) -> bool:
    node: Any = item
    while node is not None:  # `iter_markers` takes four times as long.
        for mark in node.own_markers:
            if mark.name in GPU_MARKERS:
                return True
        node = node.parent
    return rule_markers_key in item.stash


def gpu_markers(item: pytest.Item) -> list[Marker]:
    """Return them nearest first: parameter, function, class, base classes, module, rule file."""
    marks = [m for node in item.listchain() for m in node.own_markers if m.name in GPU_MARKERS]
    if len(marks) > 1:
        order = [id(mark) for mark in _nearest_first(item)]
        marks.sort(key=lambda mark: order.index(id(mark)))
    own = [Marker(mark.name, mark.args, mark.kwargs) for mark in marks]
    return own + item.stash.get(rule_markers_key, [])


def _nearest_first(item: pytest.Item) -> Iterator[object]:
    # pytest itself lists a function's marks before its parameter's, and a base class's first.
    yield from getattr(getattr(item, "callspec", None), "marks", ())
    for node in reversed(item.listchain()):
        if isinstance(node, pytest.Class):
            for cls in node.obj.__mro__:
                own = vars(cls).get("pytestmark", [])
                yield from (
                    getattr(m, "mark", m) for m in (own if isinstance(own, list) else [own])
                )
        yield from node.own_markers


def parameters(item: pytest.Item) -> Mapping[str, object]:
    return getattr(getattr(item, "callspec", None), "params", {})


def uses_device(item: pytest.Item, device_fixtures: Collection[object]) -> bool:
    """True if the test uses one of our fixtures, or one of the definitions in `device_fixtures`.

    This goes by a fixture's definition, not its name: many projects have their own `gpu_device`.
    """
    name2definitions = compat.fixture_definitions(item)
    for name in fixtures.NAMES.intersection(name2definitions):
        for definition in reversed(name2definitions[name]):
            if definition.func.__module__ == fixtures.__name__:
                return True
            if name not in definition.argnames:  # It replaces the one before, rather than wrap it.
                break
    return bool(device_fixtures) and any(
        chain[-1] in device_fixtures for chain in name2definitions.values() if chain
    )
