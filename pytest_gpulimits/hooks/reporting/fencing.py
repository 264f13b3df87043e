"""The summary's lines about the fence: what it covered, and each reason for what it did not."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...report.escaping import counted, visible

_MOST_NAMED = 3


def fence_lines(facts: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """Yield the lines for these tests' facts, or none if no test asked for the fence."""
    tests = [each for each in facts if "fence" in each and each["outcome"] != "skipped"]
    if not tests:
        return
    counts = [each["fence"]["allocations"] for each in tests]
    allocations, fenced = counted(sum(counts), "allocation"), sum(map(bool, counts))
    yield f"fenced {allocations} in {fenced:,} of {counted(len(tests), 'test')}"
    reason2ids = defaultdict(list)
    for each in tests:
        extent = "fenced in part" if each["fence"]["allocations"] else "not fenced"
        for reason in each["fence"]["gaps"]:
            reason2ids[extent, reason].append(visible(each["id"]))
    for (extent, reason), ids in sorted(reason2ids.items()):
        more = f" and {len(ids) - _MOST_NAMED:,} more" if len(ids) > _MOST_NAMED else ""
        yield f"  {len(ids):,} {extent}: {reason} ({', '.join(ids[:_MOST_NAMED])}{more})"
