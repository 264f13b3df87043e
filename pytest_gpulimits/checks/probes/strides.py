"""Give each axis of each argument another stride: a small one, then two that pass 2^31 and 2^32."""

from dataclasses import replace

from ..call.argument import Argument
from ..learning.subject import Subject
from ..run.layouts import Dense, Spread, Stepped
from ..run.memory.kinds import RealMemory
from ..run.upstream import SteppedUpstream
from ..steps import Observation, Steps
from .powers import POWERS

_GRADIENT_NOTE = (
    "a dense gradient passes: the backward pass must take any strides, or copy it first"
)


def probe(subject: Subject) -> Steps[None]:
    """An argument's first failure ends its trials, and a fault ends them all."""
    arguments = subject.example.arguments
    number2argument = {n: e for n, e in enumerate(arguments) if e.framework.is_mutable and e.size}
    for number, argument in number2argument.items():
        for axis in (axis for axis, size in enumerate(argument.shape) if size > 1):
            seen = yield from _along(subject, number, argument, axis)
            if seen.outcome.fatal:
                return
            if seen.has_failed:
                break
    if subject.settings.is_dry:
        return
    row_major = {
        number: Dense(replace(each, order=tuple(sorted(each.order))))
        for number, each in number2argument.items()
        if not Dense(each).is_plain
    }
    if row_major:
        note = "the expected values are those for the example's own order of axes"
        yield subject.vary("every argument in row-major order", row_major, notes=(note,))
    if subject.has_backward:
        call = subject.vary("the result's gradient, with a step of 2", notes=(_GRADIENT_NOTE,))
        yield call.in_mode(upstream=SteppedUpstream())


def _along(subject: Subject, number: int, argument: Argument, axis: int) -> Steps[Observation]:
    """Try ever larger strides, until one does not work. Return the last run."""
    where, stepped = f"axis {axis} of {argument.name}", Stepped(argument, axis)
    note = f"strides {Dense(argument).strides} pass"
    seen = yield subject.vary(f"{where}, with a step of 2", {number: stepped}, notes=(note,))
    for power in POWERS:
        if not seen.is_clean:
            break
        seen = yield subject.vary(
            f"{where}, past 2^{power} elements",
            {number: Spread(argument, axis, 2**power)},
            memory=RealMemory(),
            time_limit=subject.settings.time_limit,  # An op may copy the whole buffer.
            notes=(f"strides {seen.variation.layouts[number].strides} pass",),
        )
    return seen
