"""Drop the segments of a failing packed call, many at once and then fewer, until none can go."""

from dataclasses import replace

from ..learning.subject import Subject
from ..learning.ties import ties
from ..probes.offsets import segments
from ..probes.offsets.segments import SegmentCalls
from ..steps import Steps
from .search import Search


def shrink(subject: Subject, search: Search) -> Steps[None]:
    """Each call is judged as the probe `offsets` judges it. The result replaces the trial."""
    for tie in (yield from ties(subject)):
        if not tie.axes.is_segmented:
            continue
        calls, names = yield from segments.prepared(subject, tie)  # The probe has made these runs.
        for _, cut, control in calls.cases():
            if calls.has(search.smallest.variation, cut):
                yield from _drop(search, calls, cut, control, names)
                return


def _drop(
    search: Search,
    calls: SegmentCalls,
    cut: list[segments.Segment],
    control: list[segments.Segment],
    names: set[str],
) -> Steps[None]:
    first, count = search.smallest, len(cut) // 2
    while count and not search.is_spent:
        for start in reversed(range(0, len(cut), count)):
            fewer = cut[:start] + cut[start + count :]
            # One segment alone would be judged by a call of several, which may be the wrong one.
            has_data = any(each.length != 0 for each in fewer)
            if len(fewer) < 2 or not (has_data and calls.is_possible(fewer)):
                continue
            words = f"{len(fewer):,} of them, the fewest seen to fail"
            seen = yield from search.quietly(segments.judged(calls, words, fewer, control, names))
            if seen and search.fails_alike(seen):
                search.smallest, cut = seen, fewer
            elif len(cut) > 8 * count or count > 2:
                break  # With so many, it is their number that matters, and not which they are.
        count //= 2
    if search.smallest is not first:
        yield replace(search.smallest.variation, series=first.variation.what)
