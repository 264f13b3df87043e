"""Make Triton's autotuners take each of their configurations. Any may be the fastest elsewhere."""

from dataclasses import replace

from ..learning.subject import Subject
from ..run.outcome import Status
from ..run.variation import Variation
from ..steps import Steps

_MOST_CONFIGURATIONS = 64
_REPEATED = (
    "an autotuner launches a kernel many times before the launch that counts: name each array that "
    "the kernel updates in its restore_value or reset_to_zero"
)


def probe(subject: Subject) -> Steps[None]:
    """Run n gives each autotuned kernel its nth configuration. The example has compiled them."""
    call = subject.vary("", time_limit=subject.settings.time_limit, is_large=True)
    afresh = replace(call, what="while the autotuners choose", notes=(_REPEATED,))
    seen = yield afresh.in_mode(tuning="afresh").as_experiment()
    count = seen.outcome.triton.configurations
    if not count:
        return
    if (yield afresh.in_mode(tuning="afresh")).outcome.fatal:
        return
    for number in range(min(count, _MOST_CONFIGURATIONS)):
        each = replace(call, what=f"autotune configuration {number + 1} of {count}")
        each = each.in_mode(tuning=number)
        seen = yield each.as_experiment()
        if not seen.is_clean:
            notes = ("the expected values are those of the autotuners' own choices",)
            seen = yield replace(each, notes=(*seen.outcome.triton.chosen, *notes))
        if seen.has_failed or seen.outcome.fatal:
            return
    if seen.outcome.status is Status.OK:
        yield replace(each, remark="and each before it")
    if count > _MOST_CONFIGURATIONS:
        what = f"autotune configurations {_MOST_CONFIGURATIONS + 1} to {count}"
        yield Variation(what, obstacle=f"only the first {_MOST_CONFIGURATIONS} are tried")
