"""Make calls from slices of the example, at other lengths of a set of axes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..call.argument import Argument
from ..call.axis_sets import AxisSet
from ..run.layouts import Continued, Dense
from ..run.memory.kinds import GuardedMemory
from ..run.variation import Variation
from .subject import Subject

Rows = NDArray[np.int64]  # Which of the example's slices a call has, in order.

MAY_BE_TIED = "the axis may be tied to another size"
NAME_THE_AXES = "name the axes that can grow with axes="
_ZONE_REACH = 10  # A wrong guess may make the op overrun an argument by several times its size.


def unjudged(subject: Subject, what: str) -> Variation:
    """Return the example's call, to be resized. It is not known valid, and has no expected values.

    Its oracle still finds poison, a missing gradient and a changed argument. It asks only for the
    first array that the op returns, as their number may follow a length.
    """
    base = subject.base
    assert isinstance(base.memory, GuardedMemory)
    optional = subject.returned[1:]
    required = [name for name in base.oracle.required if name not in optional]
    return replace(
        base,
        what=what,
        memory=replace(base.memory, reach=_ZONE_REACH),
        time_limit=subject.settings.time_limit,
        oracle=replace(
            base.oracle,
            name2expected={},
            required=required,
            has_other_data=True,
            may_flip_signs=True,
        ),
        valid_because=None,
        doubt=MAY_BE_TIED,
        cure=NAME_THE_AXES,
        is_large=True,
    )


def rows_for(size: int, length: int) -> Rows:
    """Return the example's own slices, and after them others at random.

    Plain repeats would hide a read of the wrong tile. Shorter rows are the start of longer ones.
    """
    drawn = np.random.default_rng(0).random(max(0, length - size)) * size
    return np.concatenate([np.arange(min(size, length)), drawn.astype(np.int64)])


def widened(rows: Rows, ratio: int) -> Rows:
    """Return the slices of an axis that has `ratio` of them for each of `rows`."""
    return (rows[:, None] * ratio + np.arange(ratio)).reshape(-1)


def with_arguments(call: Variation, number2argument: Mapping[int, Argument]) -> Variation:
    """Return the call with other arrays, which are dense and may have other shapes."""
    layouts = tuple(
        Dense(number2argument[number]) if number in number2argument else each
        for number, each in enumerate(call.layouts)
    )
    return replace(call, layouts=layouts)


def scaling_integers(
    subject: Subject, call: Variation, axes: AxisSet, new: int, old: int
) -> Variation:
    """Return the call with the integers that follow the axes, whose length was `old`."""
    name2integer: dict[str, Any] = dict(call.mode.integers)
    for name in axes.integers:
        value = int(name2integer.get(name, subject.example.name2integer[name]))
        name2integer[name] = value * new // old
    return call.in_mode(integers=tuple(name2integer.items()))


def taking(subject: Subject, call: Variation, axes: AxisSet, rows: Rows) -> Variation:
    """Return the call with those slices along the axes, which must have the example's length."""
    changed: dict[int, Argument] = {}
    for number, axis in axes.members:
        argument = changed.get(number, call.arguments[number])
        changed[number] = argument.taking(axis, widened(rows, argument.shape[axis] // axes.size))
    return scaling_integers(subject, with_arguments(call, changed), axes, len(rows), axes.size)


def repeating(subject: Subject, call: Variation, axes: AxisSet, times: int) -> Variation:
    """Return the call with its arrays repeated along the axes, and its offsets continued."""
    changed: dict[int, Argument] = {}
    for number, axis in axes.members:
        argument = changed.get(number, call.arguments[number])
        changed[number] = argument.taking(axis, np.tile(np.arange(argument.shape[axis]), times))
    call = with_arguments(call, changed)
    layouts = tuple(
        Continued(each.argument, times) if number in axes.offsets else each
        for number, each in enumerate(call.layouts)
    )
    return scaling_integers(subject, replace(call, layouts=layouts), axes, times, 1)
