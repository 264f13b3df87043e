"""Make Triton's autotuners take each of their configurations. Any may be the fastest elsewhere."""

from dataclasses import replace

from ..learning.subject import Subject
from ..run.outcome import Status
from ..run.variation import Variation
from ..steps import Observation, Steps

_MOST_CONFIGURATIONS = 64
_REPEATED = (
    "an autotuner launches a kernel many times before the launch that counts: name each array that "
    "the kernel updates in its restore_value or reset_to_zero"
)


def probe(subject: Subject) -> Steps[None]:
    """Run n gives each autotuned kernel its nth configuration."""
    call = subject.vary("", time_limit=subject.settings.time_limit, is_large=True)
    afresh = replace(call, what="while the autotuners choose", notes=(_REPEATED,))
    seen = yield afresh.in_mode(tuning="afresh").as_experiment()
    count = seen.outcome.triton.configurations
    if not count:
        return
    if (yield afresh.in_mode(tuning="afresh")).outcome.fatal:
        return
    numbers = range(min(count, _MOST_CONFIGURATIONS))
    yield from subject.announce(call.in_mode(tuning=number) for number in numbers)
    for number in numbers:
        each = replace(call, what=f"autotune configuration {number + 1} of {count}")
        each = each.in_mode(tuning=number)
        seen = yield each.as_experiment()
        if not seen.is_clean:
            seen = yield replace(each, notes=_difference(subject, seen))
        if seen.has_failed or seen.outcome.fatal:
            return
    if seen.outcome.status is Status.OK:
        yield replace(each, remark="and each before it")
    if count > _MOST_CONFIGURATIONS:
        what = f"autotune configurations {_MOST_CONFIGURATIONS + 1} to {count}"
        yield Variation(what, obstacle=f"only the first {_MOST_CONFIGURATIONS} are tried")


def _difference(subject: Subject, seen: Observation) -> tuple[str, ...]:
    """Name the configurations on both sides, as either may be the wrong one."""
    usual, chosen = subject.outcome.triton.chosen, seen.outcome.triton.chosen
    return (
        *(f"this call has {each}" for each in chosen if each not in usual),
        *(f"the expected values come from {each}" for each in usual if each not in chosen),
    )
