"""Find the least length at which an axis fails, and what the failing lengths have in common."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..call.axis_sets import listed
from ..learning.fitting import Tie
from ..learning.subject import Subject
from ..learning.ties import shortest, ties
from ..oracles.difference import Wrong
from ..probes.shapes import laws
from ..probes.shapes.calls import Calls
from ..probes.shapes.one_length import at_length
from ..run.variation import Trait, Variation
from ..steps import Observation, Steps
from ..trials import PASSED
from .search import Search

_MOST_LENGTHS = 10  # Each may cost a compilation.
_SHORT = 3


def shrink(subject: Subject, search: Search) -> Steps[None]:
    """Each length is judged as the probe `shapes` judges it. The smallest is one more trial."""
    first = search.smallest.variation
    tie = next((e for e in (yield from ties(subject)) if _has_resized(subject, first, e)), None)
    if tie is None:
        return
    calls = Calls(subject, tie, (yield from shortest(subject, tie)))
    learnt = yield from laws.learn(calls)  # The probe has made these runs.
    least = failing = _length(subject, first, tie)
    again = yield from search.quietly(at_length(learnt, failing))
    if not (again and again.has_failed):
        return  # A law of repeats has found it, and that judges no other length.
    length2fails, tried = {calls.size: False, failing: True}, {calls.size, failing}
    for length in to_try(length2fails, failing, *calls.rounds(failing)):
        if len(tried) >= _MOST_LENGTHS + 2 or search.is_spent:
            break
        if length in tried or not (calls.is_possible(length) and calls.is_small(length)):
            continue
        tried.add(length)
        seen = yield from search.quietly(at_length(learnt, length))
        if seen and (search.fails_alike(seen) or _passes(seen, again)):
            length2fails[length] = seen.has_failed
            if seen.has_failed and length < least:
                search.smallest, least = seen, length
    call, words = search.smallest.variation, pattern(length2fails)
    trait = Trait("", f"{words}, along {calls.what}") if words else None
    notes = (*call.notes, _evidence(length2fails)) if len(length2fails) > 2 else call.notes
    yield replace(call, trait=trait, notes=notes)


def _passes(seen: Observation, failed: Observation) -> bool:
    """A fault or poison would have shown even in a run whose values could not be compared."""
    needs_values = any(each.kind is Wrong.VALUES for each in failed.verdict.differences)
    return seen.verdict.name == PASSED or (seen.is_clean and not needs_values)


def _has_resized(subject: Subject, call: Variation, tie: Tie) -> bool:
    """Whether the call differs from the example along the axes of that set, and no others."""
    resized = {
        (number, axis)
        for number, each in enumerate(subject.example.arguments)
        for axis, size in enumerate(each.shape)
        if call.layouts[number].shape[axis] != size
    }
    return resized == set(tie.axes.members) and not tie.axes.is_segmented


def _length(subject: Subject, call: Variation, tie: Tie) -> int:
    number, axis = tie.axes.members[0]
    example = subject.example.arguments[number]
    return call.layouts[number].shape[axis] * tie.axes.size // example.shape[axis]


def to_try(
    length2fails: Mapping[int, bool], failing: int, below: int | None, above: int | None
) -> Iterator[int]:
    """Yield lengths. Before asking for the next, add to `length2fails` what the last has shown.

    `below` and `above` are the round lengths on each side of the one that is `failing`.
    """
    if failing <= _SHORT:
        for length in range(1, 2 * _SHORT):
            yield length
            if length > failing and not length2fails.get(length):
                return
        return
    if above:
        yield above
    if above and length2fails.get(above):
        yield from _up_to_a_bound(length2fails)
        return
    # The tile divides the round lengths. Look for the least step from one of them that passes.
    start = below or above or failing
    steps = [1 << power for power in range(1, (start & -start).bit_length())]
    low, high = 0, len(steps) - 1
    while low < high:
        middle = (low + high) // 2
        yield start + steps[middle]
        low, high = (middle + 1, high) if length2fails.get(start + steps[middle]) else (low, middle)
    for length in 1, 2, 3, *(step + 1 for step in steps[low:]):
        if length >= min(each for each, fails in length2fails.items() if fails):
            return
        yield length


def _up_to_a_bound(length2fails: Mapping[int, bool]) -> Iterator[int]:
    """Bisect between a pass and a failure. A bound is most likely a power of 2."""
    asked = set[int]()
    while True:
        high = min(each for each, fails in length2fails.items() if fails)
        low = max((each for each in length2fails if each < high), default=0)
        powers = [1 << power for power in range(high.bit_length())]
        likely = [n for each in powers for n in (each, each + 1) if low < n < high]
        likely = [each for each in likely if each not in asked]
        length = likely[len(likely) // 2] if likely else (low + high) // 2
        if length == low or length in asked:
            return
        asked.add(length)
        yield length


def pattern(length2fails: Mapping[int, bool]) -> str | None:
    """Say what the failing lengths have in common, if that fits every length that was tried."""
    failing = sorted(each for each, fails in length2fails.items() if fails)
    passing = sorted(each for each, fails in length2fails.items() if not fails)
    if failing == list(range(1, passing[0])):
        return "a length of 1" if failing == [1] else f"a length under {passing[0]:,}"
    if len(failing) < 2:
        return None
    if failing[0] == passing[-1] + 1:
        return f"a length over {passing[-1]:,}"
    tile = 2 * max(each & -each for each in failing)
    ragged = [each for each in passing if each % tile]
    if all(each & -each != tile for each in passing) or (ragged and ragged[-1] > failing[0]):
        return None
    if ragged and all(fails != (each.bit_count() == 1) for each, fails in length2fails.items()):
        return "a length that is no power of 2"
    return f"{'some lengths that are' if ragged else 'a length that is'} no multiple of {tile:,}"


def _evidence(length2fails: Mapping[int, bool]) -> str:
    failing, passing = (
        listed(f"{each:,}" for each in sorted(length2fails) if length2fails[each] == fails)
        for fails in (True, False)
    )
    return f"of the lengths tried, it fails at {failing}, and passes at {passing}"
