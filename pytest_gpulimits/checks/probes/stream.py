"""Call the op on a busy side stream, where its arguments hold NaN until just before its turn.

A kernel that is launched on another stream runs too early, and reads the NaN.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ...frameworks.protocol import Array
from ...frameworks.toolkits import Toolkit
from ...hardware.native.process import delay_stream, synchronize
from ..findings import reproducer
from ..learning.subject import Check
from ..run.in_process import Run
from ..trials import FAILED, PASSED, Trial

_LEAST_SECONDS, _MOST_SECONDS = 0.05, 1.0  # How long the stream is kept busy.


def probe(check: Check) -> Iterator[Trial]:
    toolkit = next((each for each in check.example.toolkits if each.has_streams), None)
    if toolkit is None:
        return
    # Loading a kernel waits for the device, so everything runs once before the run that counts.
    run = Run("stream idle", stream=toolkit.side_stream, stage=partial(_arrive_late, toolkit, 0))
    trial, outcome = check.try_unchanged("stream", "on a side stream", run)
    if trial.verdict == PASSED:
        seconds = min(max(2 * outcome.seconds, _LEAST_SECONDS), _MOST_SECONDS)
        run = replace(run, key="stream busy", stage=partial(_arrive_late, toolkit, seconds))
        trial, outcome = check.try_unchanged("stream", "on a busy side stream", run)
    if trial.verdict == FAILED:
        assertions = check.assertions(outcome, check.baseline.difference(outcome))
        layouts = check.runner.layouts(run)
        script = reproducer.script(check.runner, layouts, assertions, busy_stream=True)
        hint = "it passes on the default stream: launch every kernel on the current stream"
        trial = replace(trial, details=(*trial.details, hint), reproducer=script)
    yield trial


def _arrive_late(toolkit: Toolkit, seconds: float, arrays: list[Array]) -> list[Array]:
    """Spoil the arrays, and queue a wait and then their repair. Integers may be indices."""
    framework = toolkit.framework
    own = [array for array in arrays if framework.for_array(array)]
    floats = [array for array in own if framework.kind(array.dtype) in "fc"]
    late = [(array, toolkit.snapshot(array)) for array in floats or own]
    for array, _ in late:
        framework.write(array, ..., math.nan if floats else 0)
    synchronize()
    delay_stream(framework.stream(), framework.ordinal(), seconds)
    for array, values in late:
        framework.write(array, ..., values)
    return list(arrays)
