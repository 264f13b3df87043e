"""Name tests by few patterns: a whole function if one claim suits it, or else by parameters."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from ..match import Matcher, Pattern, split_id
from .peaks import LARGE, Peak

_MAX_PARAMETERS = 16  # A case has a pattern for each pair of them, so more would be slow.

# Returns the least claim that a pattern may have.
Floor = Callable[[Pattern], float]


class Entry(NamedTuple):
    """One entry of a rule with this `claim`: of its `ids` if `exact`, or else of its `tests`."""

    claim: int
    text: str
    exact: bool

    @property
    def pattern(self) -> Pattern:
        return Pattern(self.text, exact=self.exact)


def group(id2claim: Mapping[str, int], id2peak: Mapping[str, Peak], floor: Floor) -> list[Entry]:
    """Return entries that cover the tests in `id2claim`, and no other test of `id2peak`.

    Each test gets its own claim, or a larger one that still suits its peak. A test that has a
    marker may be covered or not, as no rule applies to it. A pattern also covers cases that are
    not in `id2peak`, so none is used whose claim is below its `floor`.
    """
    function2cases = defaultdict(list)
    for test_id, peak in id2peak.items():
        if not peak.marked:
            function2cases[split_id(test_id)[0]].append(test_id)
    entries = [
        entry
        for function in sorted({split_id(test_id)[0] for test_id in id2claim})
        for entry in _cover(sorted(function2cases[function]), id2claim, id2peak, floor)
    ]
    return _made_exact_where_wrong(entries, id2claim, id2peak)


def _cover(
    cases: list[str], id2claim: Mapping[str, int], id2peak: Mapping[str, Peak], floor: Floor
) -> Iterator[Entry]:
    """Cover one function's cases with patterns that do not overlap, the widest first."""
    pattern2cases = defaultdict(list)
    for case in cases:
        for pattern in _patterns(case):
            pattern2cases[pattern].append(case)
    left = {case for case in cases if case in id2claim}
    # Of two patterns with the same cases, the one that spells out more is less likely to take in
    # a case that is added later. The function's own id is simpler than either.
    for pattern, matched in sorted(
        pattern2cases.items(), key=lambda each: (-len(each[1]), "*" in each[0], -len(each[0]))
    ):
        if (len(matched) > 1 or matched == [pattern]) and left.issuperset(matched):
            claim = max(id2claim[case] for case in matched)
            suits = all(_may_claim(claim, id2claim[case], id2peak[case]) for case in matched)
            if suits and claim >= floor(Pattern(pattern)):
                left.difference_update(matched)
                yield Entry(claim, pattern, exact=False)
    yield from (Entry(id2claim[case], case, exact=True) for case in sorted(left))


def _may_claim(claim: int, own_claim: int, peak: Peak) -> bool:
    """Return whether a case can take its group's claim in place of its own."""
    limit = min(2 * (peak.nbytes or 0), peak.room or LARGE, LARGE)
    return claim == own_claim or claim <= limit


def _patterns(test_id: str) -> Iterator[str]:
    """Yield the test's function, and its id with each run of parameters replaced by `*`."""
    function, parameters = split_id(test_id)
    if Pattern(function).literal != function:
        return
    yield function
    if parameters.endswith("]") and not {"*", "?"}.intersection(parameters):
        parts = parameters[1:-1].split("-")
        for start in range(len(parts) if len(parts) <= _MAX_PARAMETERS else 0):
            for stop in range(start + 1, len(parts) + 1):
                yield f"{function}[{'-'.join([*parts[:start], '*', *parts[stop:]])}]"


def _made_exact_where_wrong(
    entries: list[Entry], id2claim: Mapping[str, int], id2peak: Mapping[str, Peak]
) -> list[Entry]:
    """Check the entries with the plugin's matcher, and replace by ids any that takes in too much.

    That happens when a parameter holds brackets or wildcards.
    """
    matcher = Matcher([entry.pattern for entry in entries])
    id2positions = {key: matcher.find(key) for key, peak in id2peak.items() if not peak.marked}
    wrong = {
        position
        for test_id, positions in id2positions.items()
        for position in positions
        if test_id not in id2claim or len(positions) > 1
    }
    return [entry for position, entry in enumerate(entries) if position not in wrong] + [
        Entry(claim, test_id, exact=True)
        for test_id, claim in id2claim.items()
        if wrong.issuperset(id2positions[test_id])
    ]
