"""Start the backward pass from an uneven gradient, and compare it with central differences."""

from ..call.axis_sets import listed
from ..learning import differences
from ..learning.subject import Subject
from ..run.variation import Variation
from ..steps import Steps

_UNSURE = (
    "central differences cannot tell, as when the op is flat, has a kink or a jump, or is not "
    "defined all around the example; give a reference, or another example"
)


def probe(subject: Subject) -> Steps[None]:
    if not subject.has_backward:
        return
    gradients = subject.gradients
    call = yield from differences.judged(subject, subject.vary("against central differences"))
    if call is not None:
        seen = yield call.as_experiment()
        compared = seen.evidence.comparison.compared
        if compared or not seen.is_clean:
            yield call
        if not seen.is_clean:
            return
        gradients = [name for name in gradients if name not in compared]
    if gradients := [name for name in gradients if subject.results[name].size]:
        yield Variation(f"{listed(gradients)}, against central differences", obstacle=_UNSURE)
