"""Vary the segments that cumulative offsets mark out, and the lengths of padded or paged rows."""

from ...call.integers import offsets_among
from ...learning.growing import growths
from ...learning.growth import Growth
from ...learning.subject import Subject
from ...learning.ties import ties
from ...run.variation import Variation
from ...steps import Steps
from ..axes.ladder import End, Ladder
from . import lengths, segments

_UNKNOWN = "it looks like offsets, but no axis as long as the last of them can grow with them"


def probe(subject: Subject) -> Steps[None]:
    arguments = subject.example.arguments
    candidates = offsets_among(arguments)
    has_integers = any(each.kind in "iu" for each in arguments)
    found = [e for e in (yield from ties(subject)) if e.axes.is_segmented] if has_integers else []
    for number in candidates:
        if all(number not in each.axes.offsets for each in found):
            yield Variation(f"the segments of {arguments[number].name}", obstacle=_UNKNOWN)
    has_failed = False
    for tie in found:
        has_failed |= yield from segments.probe(subject, tie)
    yield from lengths.probe(subject)
    if (
        found
        and not has_failed
        and "axes" not in (*subject.settings.probes, *subject.settings.skipped)
    ):
        yield from _past_the_limits(subject)


def _past_the_limits(subject: Subject) -> Steps[None]:
    """Repeat the segments past 65,535 and 2^31, as `axes` does if it is run."""
    for growth in (yield from growths(subject)):
        if not (isinstance(growth, Growth) and growth.axes.is_segmented):
            continue
        if (yield from Ladder(subject, growth).climb()) is End.FAULT:
            return
