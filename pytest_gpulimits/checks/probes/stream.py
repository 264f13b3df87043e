"""Call the op on a busy side stream, where its arguments hold NaN until just before its turn.

A kernel that is launched on another stream runs too early, and reads the NaN.
"""

from dataclasses import replace

from ..learning.subject import Subject
from ..run.memory.kinds import RealMemory
from ..steps import Steps

_LEAST_SECONDS, _MOST_SECONDS = 0.2, 2.0  # How long the stream is kept busy.
_NOTE = "it passes on the default stream: launch every kernel on the current stream"


def probe(subject: Subject) -> Steps[None]:
    if not any(each.has_streams for each in subject.example.toolkits):
        return
    # Loading a kernel waits for the device, so everything runs once before the run that counts.
    idle = subject.vary("on a side stream", memory=RealMemory(), notes=(_NOTE,)).in_mode(
        stream="idle"
    )
    seen = yield replace(idle, reported=False)
    if not seen.is_clean:
        yield idle
        return
    delay = min(max(2 * seen.outcome.seconds, _LEAST_SECONDS), _MOST_SECONDS)
    yield replace(idle, what="on a busy side stream").in_mode(stream="busy", delay=delay)
