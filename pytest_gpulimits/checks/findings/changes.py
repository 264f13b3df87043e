"""Say how a variation differs from the example, in terms that hold at any size and on any card.

This reads shapes, strides, dtypes and the fields of `Mode`, so it needs no list of the probes.
"""

import dataclasses
import enum
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..call.argument import VECTOR_BYTES, Argument
from ..run.layouts import AsGiven, Dense, Filled, Tiled, span
from ..run.memory.kinds import FencedMemory
from ..run.upstream import Upstream
from ..run.variation import Mode, Variation

LARGE, LONG, LENGTH, EMPTY = "large", "long", "length", "empty"
STRIDED, FAR, TRANSPOSED = "strided", "far", "transposed"
BROADCAST, REVERSED, MISALIGNED = "broadcast", "reversed", "misaligned"

_LIMITS = 2**31, 2**32
_NEAR_SHARE = 0.02  # A size within this share of a limit is at that limit.
_LONG_LENGTH = 2**15
_AT_GRID_LIMIT = range(2**16, 2**16 + 2**13)

# These fields of `Mode` say how a run is made and watched, and not what the op is asked to do.
# Any other field that is not at its default is a change.
_NOT_OF_THE_CALL = {
    *("upstream", "in_place", "seed", "repeat", "delay", "is_first", "raises", "forks"),
    *("measured", "traced", "evaluated", "near_misses", "every_access", "previewed"),
    *("integers", "reference_gives", "inspected", "sanitizer", "kernels"),
}


class Change(NamedTuple):
    """One difference from the example: its `kind`, and the argument, axis or value concerned."""

    kind: str
    subject: str = ""


def changes_in(variation: Variation, example: Sequence[Argument], probe: str) -> list[Change]:
    """Return the differences. Other values in an argument take the name of their `probe`."""
    pairs = list(zip(variation.layouts, example, strict=False))
    changes = _of_sizes(variation, pairs)
    for layout, argument in pairs:
        changes += (Change(kind, argument.name) for kind in _of_argument(layout, argument, probe))
    upstream = variation.mode.upstream
    # Beside other layouts, the upstream gradient only follows their shapes.
    if not changes and upstream is not None and type(upstream) is not Upstream:
        changes.append(Change(_hyphenated(type(upstream).__name__)))
    if isinstance(variation.memory, FencedMemory):
        changes.append(Change("fenced", variation.memory.name or "allocations"))
    return [*changes, *_of_mode(variation.mode)]


def _of_sizes(variation: Variation, pairs: Sequence[tuple[Dense, Argument]]) -> list[Change]:
    """Name one change for all the shapes, as axes that are tied change together.

    Any axis can take an array past 2^31, so such a change names none.
    """
    resized = [(layout, argument) for layout, argument in pairs if layout.shape != argument.shape]
    if not resized:
        return []
    axis2length = {
        f"{argument.name}.{axis}": length
        for layout, argument in resized
        for axis, length in enumerate(layout.shape)
        if argument.shape[axis : axis + 1] != (length,)
    }
    if not axis2length:
        return [Change("reshaped", resized[0][1].name)]
    longest = max(axis2length, key=axis2length.__getitem__)
    if _is_large(variation, [layout for layout, _ in resized], axis2length[longest]):
        return [Change(LARGE)]
    if axis2length[longest] > _LONG_LENGTH:
        return [Change(LONG, longest)]
    empty = [axis for axis, length in axis2length.items() if not length]
    return [Change(EMPTY, empty[0]) if empty else Change(LENGTH, next(iter(axis2length)))]


def _is_large(variation: Variation, resized: Sequence[Dense], length: int) -> bool:
    """Whether an array reaches 2^31 bytes, and not just because wide rows have passed 65,535."""
    counts = [(math.prod(each.shape), each.argument.itemsize) for each in resized]
    counts.append((variation.elements or 0, max(itemsize for _, itemsize in counts)))
    sizes = [size for count, itemsize in counts for size in (count, count * itemsize)]
    if length in _AT_GRID_LIMIT:
        return any(abs(size / limit - 1) < _NEAR_SHARE for size in sizes for limit in _LIMITS)
    return max(sizes) > (1 - _NEAR_SHARE) * _LIMITS[0]


def _of_argument(layout: Dense, example: Argument, probe: str) -> Iterator[str]:
    if isinstance(layout, AsGiven | Filled) or len(layout.shape) != len(example.shape):
        return
    argument, kinds = layout.argument, []
    if argument.values.dtype != example.values.dtype:
        kinds.append(argument.framework.label(argument.values.dtype))
    if stride_kind := _of_strides(layout, example):
        kinds.append(stride_kind)
    elif layout.offset * argument.itemsize % VECTOR_BYTES:
        kinds.append(MISALIGNED)
    has_own_values = type(layout) not in (Dense, Tiled) or argument.values is not example.values
    if has_own_values and not kinds and layout.shape == example.shape:
        kinds.append(probe)
    yield from kinds


def _of_strides(layout: Dense, example: Argument) -> str | None:
    shape = layout.shape
    axes = zip(shape, layout.strides, example.dense_strides(shape), strict=True)
    changed = [stride for size, stride, dense in axes if size > 1 and stride != dense]
    if not changed or not math.prod(shape):
        return None
    if min(changed) <= 0:
        return REVERSED if min(changed) < 0 else BROADCAST
    spanned = span(shape, layout.strides)
    if spanned == math.prod(shape):
        return TRANSPOSED
    return FAR if spanned * layout.argument.itemsize >= _LIMITS[0] else STRIDED


def _of_mode(mode: Mode) -> Iterator[Change]:
    """A value counts if it is made of names. A number may depend on the example or the card."""
    default = Mode()
    for name in (each.name for each in dataclasses.fields(mode)):
        value = getattr(mode, name)
        if name not in _NOT_OF_THE_CALL and value != getattr(default, name):
            kind = name.replace("_", "-")
            yield Change(f"no-{kind}" if value is False else kind, ",".join(_names_in(value)))


def _names_in(value: object) -> list[str]:
    if isinstance(value, enum.Enum):
        return [value.name.lower()]
    if isinstance(value, tuple | list | set | frozenset):
        return sorted(name for each in value for name in _names_in(each))
    return [value] if isinstance(value, str) else []


def _hyphenated(class_name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "-", class_name).lower()
