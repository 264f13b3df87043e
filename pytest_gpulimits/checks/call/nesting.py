"""Walk the tuples, lists and dicts that hold an op's arguments and results."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any


def _children(value: object, name: str) -> list[tuple[str, Any]] | None:
    """Return a container's items, each with the expression that gives it. None for a leaf."""
    if isinstance(value, Mapping):
        return [(f"{name}[{key!r}]", item) for key, item in value.items()]
    if isinstance(value, tuple | list):
        return [(f"{name}[{number}]", item) for number, item in enumerate(value)]
    return None


def leaves(value: object, name: str) -> Iterator[tuple[str, Any]]:
    """Yield all that is not a container, with its name, such as `result['scores'][0]`."""
    children = _children(value, name)
    if children is None:
        yield name, value
    for child_name, child in children or ():
        yield from leaves(child, child_name)


def replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    """Return new containers of the same types, with `replace(leaf)` in the place of each leaf."""
    if isinstance(value, Mapping):
        items = {key: replaced(item, replace) for key, item in value.items()}
        if not isinstance(value, dict):
            return items
        same_type = value.copy()
        same_type.update(items)
        return same_type
    if isinstance(value, tuple | list):
        new = [replaced(item, replace) for item in value]
        return getattr(type(value), "_make", type(value))(new)
    return replace(value)
