"""Reduce each failing call, so that its finding names only the differences that matter.

A smaller call counts as failing under the rules of any verdict: it must be valid, or its control
must pass. A search is bounded by a count of runs, and never by time, so it always ends alike.
"""

from ..learning.subject import Subject
from ..run.outcome import Status
from ..steps import Observation, Steps
from . import differences, lengths, segments
from .search import Search


def shrinking(subject: Subject, probe: str, steps: Steps[None]) -> Steps[None]:
    """Pass on a probe's runs, and shrink each that fails before the probe goes on."""
    variation = next(steps, None)
    while variation is not None:
        seen = yield variation
        if seen.has_failed and seen.outcome.status is not Status.TIMEOUT:
            yield from _shrink(subject, probe, seen)
        try:
            variation = steps.send(seen)
        except StopIteration:
            return


def _shrink(subject: Subject, probe: str, failed: Observation) -> Steps[None]:
    """`axes` bisects its own lengths. The other probes make one difference at a time."""
    if probe == "shapes" and not failed.variation.trait:
        yield from lengths.shrink(subject, Search(failed))
    elif probe == "offsets" and failed.variation.trait:
        yield from segments.shrink(subject, Search(failed))
    elif probe in ("strides", "modes"):
        yield from differences.shrink(subject, probe, Search(failed))
