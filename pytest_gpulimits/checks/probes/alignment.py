"""Start each argument one element into its buffer, as a slice such as `x[1:]` does."""

from collections.abc import Iterator

from ..learning.subject import Check
from ..run.in_process import Run
from ..run.layouts import Misaligned
from ..trials import Trial

_VECTOR_BYTES = 16  # The widest load, and so the most alignment that a kernel may be assuming.


def probe(check: Check) -> Iterator[Trial]:
    for number, each in enumerate(check.example.arguments):
        if each.framework.is_mutable and each.size and each.itemsize < _VECTOR_BYTES:
            what = f"{each.name}, {each.itemsize} bytes past an aligned address"
            run = Run(f"alignment {number}", {number: Misaligned(each)}, check.guarded)
            trial, outcome = check.try_unchanged("alignment", what, run)
            yield trial
            if outcome.fatal:
                return
