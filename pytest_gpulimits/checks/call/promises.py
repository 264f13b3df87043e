"""Read `sizes`: the lengths that an op promises to take along each named axis."""

import numbers
from collections.abc import Mapping
from typing import Any

from ...exceptions import ArgumentTypeError, InputError, did_you_mean, is_explained

__tracebackhide__ = is_explained

Lengths = range | tuple[int, ...]  # In ascending order.

_FORM = 'as in sizes={"h": range(1, 257), "d": [64, 128]}'


def read(sizes: object, name2size: Mapping[str, int]) -> dict[str, Lengths]:
    """`name2size` has the example's length for each name in `axes`."""
    if sizes is None:
        return {}
    if not isinstance(sizes, Mapping):
        raise ArgumentTypeError(f"sizes is a {type(sizes).__name__}; give a dict, {_FORM}")
    name2lengths = {}
    for name, given in sizes.items():
        if name not in name2size:
            raise InputError(
                f"sizes names {name!r}, and axes does not{did_you_mean(str(name), name2size)}; "
                'name each array\'s axes, as in axes=["b d"], and use those names in sizes'
            )
        name2lengths[name] = _lengths(name, given)
        if name2size[name] not in name2lengths[name]:
            raise InputError(
                f"sizes gives {given!r} for {name!r}, whose length in the example is "
                f"{name2size[name]:,}; add that length, or give an example that the op promises"
            )
    return name2lengths


def _lengths(name: str, given: object) -> Lengths:
    if isinstance(given, range) and given and min(given[0], given[-1]) >= 0:
        return given if given.step > 0 else given[::-1]
    items: list[Any] = list(given) if isinstance(given, list | tuple | set | frozenset) else [given]
    if all(isinstance(each, numbers.Integral) and int(each) >= 0 for each in items):
        if isinstance(given, tuple) and len(given) == 2:
            raise InputError(
                f"sizes gives {given!r} for {name!r}; write range({given[0]}, {given[1] + 1}) for "
                f"all lengths between the two, or {list(given)} for those alone"
            )
        return tuple(sorted(set(map(int, items))))
    raise ArgumentTypeError(
        f"sizes gives {given!r} for {name!r}; give a range or a list of lengths, {_FORM}"
    )
