"""Walk the tuples, lists, dicts and dataclasses that hold an op's arguments and results."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ...frameworks import framework_of


def _all_fields(value: object) -> dict[str, Any]:
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
    return {}


def _holds_array(fields: Mapping[str, object]) -> bool:
    """Whether there is an array at any depth. Settings may refer to themselves, so note repeats."""
    waiting, seen = list(fields.values()), set[int]()
    while waiting:
        value = waiting.pop()
        if framework_of(value) and not isinstance(value, np.generic):
            return True
        if id(value) not in seen:
            seen.add(id(value))
            inner = value if isinstance(value, Mapping) else _all_fields(value)
            waiting += value if isinstance(value, tuple | list) else inner.values()
    return False


def _fields(value: object) -> dict[str, Any]:
    """Return the fields of a dataclass or a namespace that holds an array. Otherwise none."""
    fields = _all_fields(value)
    return fields if _holds_array(fields) else {}


def _children(value: object, name: str) -> list[tuple[str, Any]] | None:
    """Return a container's items, each with the expression that gives it. None for a leaf."""
    if isinstance(value, Mapping):
        return [(f"{name}[{key!r}]", item) for key, item in value.items()]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return [(f"{name}.{field}", item) for field, item in zip(value._fields, value, strict=True)]
    if isinstance(value, tuple | list):
        return [(f"{name}[{number}]", item) for number, item in enumerate(value)]
    return [(f"{name}.{field}", item) for field, item in _fields(value).items()] or None


def leaves(value: object, name: str) -> Iterator[tuple[str, Any]]:
    """Yield all that is not a container, with its name, such as `result['scores'][0]`."""
    children = _children(value, name)
    if children is None:
        yield name, value
    for child_name, child in children or ():
        yield from leaves(child, child_name)


def hides_array(value: object) -> bool:
    """Whether a leaf is an object with an array among its attributes, which cannot be rebuilt."""
    is_code = callable(value) or isinstance(value, ModuleType)
    return not is_code and _holds_array(getattr(value, "__dict__", {}))


def _with_fields(value: Any, fields: Mapping[str, Any]) -> Any:
    """Return a copy with those fields. `__init__` is not called, as it may check or compute."""
    new = copy.copy(value)
    for field, item in fields.items():
        object.__setattr__(new, field, item)  # That works on a frozen dataclass too.
    return new


def replaced(
    value: Any,
    replace: Callable[[Any], Any],
    rebuild: Callable[[Any, Mapping[str, Any]], Any] = _with_fields,
) -> Any:
    """Return new containers of the same types, with `replace(leaf)` in the place of each leaf.

    `rebuild` takes a dataclass or a namespace, and its new fields.
    """
    if isinstance(value, Mapping):
        items = {key: replaced(item, replace, rebuild) for key, item in value.items()}
        if not isinstance(value, dict):
            return items
        same_type = value.copy()
        same_type.update(items)
        return same_type
    if isinstance(value, tuple | list):
        new = [replaced(item, replace, rebuild) for item in value]
        return getattr(type(value), "_make", type(value))(new)
    if fields := _fields(value):
        return rebuild(value, replaced(fields, replace, rebuild))
    return replace(value)
