"""Drop a failing call's differences from the example, one at a time, until none can go."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..call.argument import Argument
from ..findings import causes
from ..findings.changes import FAR, changes_in, layout_kind
from ..learning.fitting import Tie
from ..learning.subject import Subject
from ..learning.ties import ties
from ..probes import strides
from ..run.layouts import AsGiven, Dense, Spread
from ..run.upstream import StridedUpstream, Upstream
from ..run.variation import Variation
from ..steps import Observation, Steps
from .search import Search

_NEAR_ELEMENTS = 2**20  # A stride that is far longer than the dense one, and far from any limit.


def shrink(subject: Subject, probe: str, search: Search) -> Steps[None]:
    """Its layouts go first, then its mode, and then its sizes. The result replaces the trial."""
    first = search.smallest
    series = first.variation.series or first.variation.what
    is_smaller = True
    while is_smaller:
        call, is_smaller = replace(search.smallest.variation, series=series), False
        for other in [*_plainer_layouts(subject, call), *_plainer_modes(call)]:
            if is_smaller := (yield from _keep_if_failing(search, _just(other))):
                break
    shrunk = search.smallest.variation
    if shrunk is not first.variation:
        words = causes.of_changes(changes_in(shrunk, subject.example.arguments, probe), shrunk)
        shrunk = replace(shrunk, what=words or shrunk.what, series=series, notes=())
        search.smallest = replace(
            search.smallest, evidence=replace(search.smallest.evidence, variation=shrunk)
        )
    if probe == "strides" and _is_resized(subject, shrunk):
        for tie in (yield from ties(subject)):
            call = replace(search.smallest.variation, series=series)
            if cut := _at_the_examples_length(subject, call, tie):
                yield from _keep_if_failing(search, _against_dense(subject, cut))
    if search.smallest is not first:
        yield search.smallest.variation


def _just(call: Variation) -> Steps[Observation]:
    return (yield call)


def _keep_if_failing(search: Search, steps: Steps[Observation]) -> Steps[bool]:
    seen = yield from search.quietly(steps)
    if seen is None or not search.fails_alike(seen):
        return False
    search.smallest = seen
    return True


def _dense(layout: Dense, example: Argument) -> Dense:
    return Dense(replace(layout.argument, order=example.order))


def _with_layout(call: Variation, number: int, layout: Dense) -> Variation:
    return replace(call, layouts=(*call.layouts[:number], layout, *call.layouts[number + 1 :]))


def _plainer_layouts(subject: Subject, call: Variation) -> Iterator[Variation]:
    """Yield calls with the same values, so that the same oracle and the same validity hold."""
    arguments = subject.example.arguments
    pairs = list(enumerate(zip(call.layouts, arguments, strict=True)))
    changed = [(number, layout) for number, (layout, each) in pairs if layout_kind(layout, each)]
    for number, layout in changed:
        example = arguments[number]
        if len(changed) > 1:
            yield _with_layout(call, number, _dense(layout, example))
        if isinstance(layout, Spread) and layout_kind(layout, example) == FAR:
            # So large a stride also makes its axis the outermost.
            order = layout.axis, *(axis for axis in example.order if axis != layout.axis)
            transposed = Dense(replace(example, order=order))
            if layout_kind(transposed, example):
                yield replace(_with_layout(call, number, transposed), memory=subject.base.memory)
            yield _with_layout(call, number, replace(layout, limit=_NEAR_ELEMENTS))


def _plainer_modes(call: Variation) -> Iterator[Variation]:
    frozen = call.mode.frozen
    for name in frozen if len(frozen) > 1 else ():
        yield call.in_mode(frozen=tuple(each for each in frozen if each != name))


def _is_resized(subject: Subject, call: Variation) -> bool:
    pairs = zip(call.layouts, subject.example.arguments, strict=True)
    return any(layout.shape != argument.shape for layout, argument in pairs)


def _at_the_examples_length(subject: Subject, call: Variation, tie: Tie) -> Variation | None:
    """Cut a set of axes back. None unless all of them are longer than in the example."""
    arguments, other = subject.example.arguments, call
    for number, axis in tie.axes.members:
        layout, length = other.layouts[number], arguments[number].shape[axis]
        if layout.shape[axis] <= length or not tie.can_change:
            return None
        other = _with_layout(other, number, _cut(layout, axis, length))
    integers = tuple(each for each in call.mode.integers if each[0] not in tie.axes.integers)
    return other.in_mode(integers=integers)


def _cut(layout: Dense, axis: int, length: int) -> Dense:
    """Return the same kind of layout, for the first `length` slices."""
    argument = layout.argument.taking(axis, np.arange(length))
    if isinstance(layout, AsGiven):
        signs = [int(np.sign(each)) for each in layout.strides]
        stored = [size if sign else 1 for size, sign in zip(argument.shape, signs, strict=True)]
        steps = zip(argument.dense_strides(stored), signs, strict=True)
        argument = replace(argument, given_strides=tuple(step * sign for step, sign in steps))
    return replace(layout, argument=argument)


def _against_dense(subject: Subject, call: Variation) -> Steps[Observation]:
    """At other sizes the expected values, and the proof that the call is valid, are made anew."""
    oracle = replace(call.oracle, name2expected={})
    call = call.tagged("cut", oracle=oracle, valid_because=None, control=None)
    dense = tuple(map(_dense, call.layouts, subject.example.arguments))
    source, upstream = call.tagged("dense", layouts=dense), call.mode.upstream
    if isinstance(upstream, StridedUpstream):
        is_even = upstream.kind == "broadcast"
        source = source.in_mode(upstream=StridedUpstream("even") if is_even else Upstream())
    return (yield from strides.against(subject, call, source))
