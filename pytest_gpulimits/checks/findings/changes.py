"""Say how a variation differs from the example, in terms that hold at any size and on any card.

This reads shapes, strides, dtypes and the fields of `Mode`, so it needs no list of the probes.
"""

import dataclasses
import enum
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..call.argument import VECTOR_BYTES, Argument
from ..run.layouts import AsGiven, Dense, Filled, Tiled, span
from ..run.memory.kinds import FencedMemory
from ..run.upstream import StridedUpstream
from ..run.variation import Mode, Variation

LARGE, LONG, LENGTH, EMPTY = "large", "long", "length", "empty"
STRIDED, FAR, TRANSPOSED = "strided", "far", "transposed"
BROADCAST, REVERSED, MISALIGNED = "broadcast", "reversed", "misaligned"
DTYPE, FROZEN, NO_GRAD, AUTOCAST, GRAPH = "dtype", "frozen", "no-grad", "autocast", "graph"
CONFIGURATION, AUTOTUNING = "config", "autotuning"
UPSTREAM = {
    "stepped": "strided-gradient",
    "transposed": "transposed-gradient",
    "broadcast": "broadcast-gradient",
}

_LIMITS = 2**31, 2**32
_NEAR_SHARE = 0.02  # A size within this share of a limit is at that limit.
_LONG_LENGTH = 2**15
_AT_GRID_LIMIT = range(2**16, 2**16 + 2**13)

# These fields of `Mode` say how a run is made and watched, and not what the op is asked to do.
# Any other field that is not at its default is a change.
_NOT_OF_THE_CALL = {
    *("upstream", "in_place", "seed", "repeat", "delay", "raises", "forks"),
    *("measured", "traced", "evaluated", "near_misses", "every_access", "previewed"),
    *("integers", "reference_gives", "inspected", "sanitizer", "kernels"),
    *("frozen", "context", "tuning", "stream"),  # `_of_mode` names these itself.
}


class Change(NamedTuple):
    """One difference from the example: its `kind`, and the argument, axis or value concerned."""

    kind: str
    subject: str = ""


def changes_in(variation: Variation, example: Sequence[Argument], probe: str) -> list[Change]:
    """Return the differences. Other values in an argument take the name of their `probe`."""
    if variation.trait and variation.trait.slug:
        return [Change(variation.trait.slug)]
    pairs = list(zip(variation.layouts, example, strict=False))
    changes = _of_sizes(variation, pairs)
    for layout, argument in pairs:
        if kind := layout_kind(layout, argument):
            changes.append(Change(kind, argument.name))
        elif _has_own_values(layout, argument):
            changes.append(Change(probe, argument.name))
    # The other probes widen a dtype only to judge the call, which is no part of the cause.
    dtypes = {e.argument.dtype for e, argument in pairs if e.argument.dtype != argument.dtype}
    if probe == "modes":
        changes += (Change(DTYPE, each) for each in sorted(dtypes))
    upstream = variation.mode.upstream
    if isinstance(upstream, StridedUpstream) and upstream.kind in UPSTREAM:
        changes.append(Change(UPSTREAM[upstream.kind]))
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


def layout_kind(layout: Dense, example: Argument) -> str | None:
    """Return how an argument's strides or address differ from the example's, if they do."""
    if isinstance(layout, Filled) or len(layout.shape) != len(example.shape):
        return None
    if isinstance(layout, AsGiven) and layout.argument is example:  # The user's own view.
        return None
    is_misaligned = layout.offset * layout.argument.itemsize % VECTOR_BYTES
    return _of_strides(layout, example) or (MISALIGNED if is_misaligned else None)


def _has_own_values(layout: Dense, example: Argument) -> bool:
    if isinstance(layout, AsGiven | Filled) or layout.argument.dtype != example.dtype:
        return False
    is_other = type(layout) not in (Dense, Tiled) or layout.argument.values is not example.values
    return is_other and layout.shape == example.shape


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
    yield from (Change(FROZEN, name) for name in sorted(mode.frozen))
    if mode.context:
        yield Change(AUTOCAST if mode.context.autocast else NO_GRAD)
    if mode.tuning is not None:
        yield Change(AUTOTUNING if mode.tuning == "afresh" else CONFIGURATION)
    if mode.stream:
        yield Change(GRAPH) if mode.stream == "graph" else Change("stream", mode.stream)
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
