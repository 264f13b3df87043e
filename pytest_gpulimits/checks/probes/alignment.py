"""Start each argument one element into its buffer, as a slice such as `x[1:]` does."""

from ..call.argument import VECTOR_BYTES
from ..learning.subject import Subject
from ..run.layouts import Misaligned
from ..steps import Steps


def probe(subject: Subject) -> Steps[None]:
    calls = [
        subject.vary(
            f"{each.name}, {each.itemsize} bytes past an aligned address",
            {number: Misaligned(each)},
        )
        for number, each in enumerate(subject.example.arguments)
        if each.framework.is_mutable and each.size and each.itemsize < VECTOR_BYTES
    ]
    yield from subject.announce(calls)
    for call in calls:
        if (yield call).outcome.fatal:  # Each further fault would cost a new process.
            return
