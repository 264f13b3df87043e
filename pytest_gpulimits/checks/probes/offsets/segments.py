"""Cut packed data into other segments. A segment's results must not depend on the others."""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ....frameworks import to_host
from ...call.argument import Argument
from ...learning import reference, resized
from ...learning.fitting import Tie
from ...learning.indexing import lookups
from ...learning.resized import Rows
from ...learning.rounding import beyond_rounding
from ...learning.subject import Subject
from ...oracles.derived import taken
from ...oracles.difference import GROSS
from ...oracles.results import Result
from ...run.upstream import TakenUpstream
from ...run.variation import Trait, Variation
from ...steps import Observation, Steps

_MANY = 300  # More than a block's threads, which often take a segment each.
_FEW = 31
_MOST_ELEMENTS = 2**22
_TIGHT = 0.5
_NOTE = "the expected values are those of the same segments in the opposite order"
_TWO_CURES = "if the op is not meant for such segments, raise an error for them"


class Segment(NamedTuple):
    """It has the data of the example's segment `source`. A `length` of None is that one's own."""

    source: int
    length: int | None = None


def probe(subject: Subject, tie: Tie) -> Steps[bool]:
    """Return whether a trial has failed. The first to fail ends them."""
    arguments, axes = subject.example.arguments, tie.axes
    for number, each in enumerate(subject.example.passed):
        is_apart = each.kind in "iu" and number not in (*axes.numbers, *axes.offsets)
        if is_apart and each.size > 1 and not any((yield from lookups(subject, number)).values()):
            reason = f"{each.name} may hold indices within them, which other segments would break"
            yield Variation(f"the segments along {axes.describe(arguments)}", obstacle=reason)
            return False
    calls, names = yield from prepared(subject, tie)
    if (yield from _has_leak(calls, set(subject.steady) - names)):
        return True
    for words, segments, control in calls.cases():
        seen = yield from judged(calls, words, segments, control, names)
        if seen.has_failed or seen.outcome.fatal:
            return True
    return False


def prepared(subject: Subject, tie: Tie) -> Steps[tuple["SegmentCalls", set[str]]]:
    """Return the maker of calls, and the results whose segments stand alone in the example."""
    calls = SegmentCalls(subject, tie)
    calls = replace(calls, bounds=(yield from calls.find_bounds()))
    return calls, (yield from calls.independent(calls.reversed_example(), subject.steady))


def _has_leak(calls: "SegmentCalls", names: Collection[str]) -> Steps[bool]:
    """Report results that depend on other segments even when all are round."""
    leaking = yield from calls.leaking(names)
    if not leaking:
        return False
    alone = [Segment(0)]
    call = yield from calls.expecting(calls.of(alone, "one alone"), alone, leaking)
    seen = yield from beyond_rounding(call)
    why = "other data in some segments change these results, and in others do not"
    return (yield replace(seen.variation, valid_because=why, reported=True)).has_failed


def judged(
    calls: "SegmentCalls",
    words: str,
    segments: Sequence[Segment],
    control: Sequence[Segment],
    names: Collection[str],
) -> Steps[Observation]:
    """`control` has round segments. A failure counts if they pass, or by a reference."""
    subject, call = calls.subject, calls.of(segments, words)
    seen = yield call.as_experiment()
    if seen.outcome.is_ok and (checked := (yield from reference.judged(subject, call))):
        return (yield replace(checked, notes=(*checked.notes, _TWO_CURES)))
    if seen.is_clean and names:
        seen = yield from beyond_rounding((yield from calls.expecting(call, segments, names)))
        if not seen.is_clean:
            names = yield from calls.independent(control, names)
            seen = yield from beyond_rounding((yield from calls.expecting(call, segments, names)))
    call = seen.variation
    nearest = calls.of(control, "round segments")
    return (yield replace(call, reported=True, control=nearest, notes=(*call.notes, _TWO_CURES)))


@dataclass(frozen=True)
class SegmentCalls:
    """`bounds` are the integer arguments that give the longest segment's length."""

    subject: Subject
    tie: Tie
    bounds: tuple[str, ...] = ()

    @property
    def _offsets(self) -> list[Rows]:
        """Each array of offsets, and then each array of counts as offsets."""
        arguments, axes = self.subject.example.arguments, self.tie.axes
        offsets = [to_host(arguments[number].values) for number in axes.offsets]
        offsets += [np.cumsum([0, *to_host(arguments[number].values)]) for number in axes.counts]
        return [each.astype(np.int64) for each in offsets]

    @property
    def _count(self) -> int:
        return len(self._offsets[0]) - 1

    @property
    def _longest(self) -> int:
        return max(int(np.diff(each).max()) for each in self._offsets)

    @property
    def _can_recut(self) -> bool:
        """Segments keep their lengths if other integers may describe them, or offsets differ."""
        arguments, (first, *others) = self.subject.example.arguments, self._offsets
        is_described = any(
            arguments[number].kind in "iu" and arguments[number].shape[axis] == self._count
            for number, axis in self.tie.axes.members
            if number not in self.tie.axes.counts
        )
        return not is_described and all(np.array_equal(first, each) for each in others)

    def find_bounds(self) -> Steps[tuple[str, ...]]:
        """An integer that equals the longest length is such a bound if doubling it does nothing."""
        name2integer, found = self.subject.example.name2integer, []
        for name, value in name2integer.items():
            if value == self._longest and self._can_recut and name not in self.tie.axes.integers:
                call = self.subject.vary(f"twice {name}").in_mode(integers=((name, 2 * value),))
                # What is padded to the bound has another shape, so one result that stays will do.
                seen = yield call.as_experiment()
                if seen.evidence.comparison.compared or (seen.is_clean and seen.outcome.evaluated):
                    found.append(name)
        return tuple(found)

    def reversed_example(self) -> list[Segment]:
        return [Segment(source) for source in reversed(range(self._count))]

    def cases(self) -> list[tuple[str, list[Segment], list[Segment]]]:
        """Return a phrase, the segments and their control, for each trial that can be made."""
        longest, half = self._longest, max(1, self._longest // 2)
        if self._can_recut:
            ragged = [max(1, longest - 1), 1, longest // 2 + 1, min(2, longest), longest]
            round_ones = [longest, half, half]
            patterns = [
                ("ragged", ragged, round_ones),
                ("a single one", ragged[:1], [longest]),
                ("some empty", [0, ragged[0], 0, 0, 1, 0], round_ones),
                ("an empty one and one of length 1", [0, 1], round_ones),
                (
                    f"{_MANY} short ones",
                    [min(longest, 1 + n % 3) for n in range(_MANY)],
                    round_ones,
                ),
                ("a long one", [4 * longest + 1, 3], [8 * longest, longest]),
            ]
            cases = [(words, self._cut(each), self._cut(other)) for words, each, other in patterns]
        else:
            example = self.reversed_example()
            many = [Segment(number % self._count) for number in range(_MANY)]
            cases = [
                ("in the opposite order", example, example[::-1]),
                ("a single one", example[:1], example[-1:]),
                ("one more", [*example, example[0]], example),
                (f"{_MANY} of them", many, example),
            ]
        return [each for each in cases if self.is_possible(each[1]) and self.is_possible(each[2])]

    def _cut(self, lengths: Sequence[int]) -> list[Segment]:
        return [Segment(number % self._count, each) for number, each in enumerate(lengths)]

    def is_possible(self, segments: Sequence[Segment]) -> bool:
        subject, total = self.subject, max(map(sum, self._lengths(segments)))
        factor = max(
            total / self.tie.axes.size, len(segments) / self._count if self._is_counted else 0
        )
        largest = max(each.size for each in subject.example.arguments)
        largest = max([largest, *(each.size for each in subject.results.values())])
        fits = largest * factor <= max(_MOST_ELEMENTS, 2 * largest)
        return fits and self.tie.axes.allows(total)

    @property
    def _is_counted(self) -> bool:
        """Whether an array has a slice for each segment."""
        arguments, results = self.subject.example.arguments, self.subject.results
        sizes = [arguments[number].shape[axis] for number, axis in self.tie.axes.members]
        sizes += [e.shape[a] for n, e in results.items() for a in self.tie.name2axes.get(n, ())]
        return self._count in sizes

    def _lengths(self, segments: Sequence[Segment]) -> list[list[int]]:
        """Return the segments' lengths, for each array of offsets."""
        return [
            [int(np.diff(each)[s.source]) if s.length is None else s.length for s in segments]
            for each in self._offsets
        ]

    def _size2pieces(self, segments: Sequence[Segment]) -> dict[int, list[Rows]]:
        """Return each segment's slices of the example, for an axis of each size that follows."""
        found = {self._count: [np.array([each.source]) for each in segments]}
        for offsets, lengths in zip(self._offsets, self._lengths(segments), strict=True):
            if offsets[-1] != self._count or self._can_recut:
                found[int(offsets[-1])] = [
                    (offsets[each.source] + np.arange(length)) % offsets[-1]
                    for each, length in zip(segments, lengths, strict=True)
                ]
        return found

    def _axis2size(self, name: str) -> dict[int, int]:
        shape = self.subject.results[name].shape
        return {axis: shape[axis] for axis in self.tie.name2axes.get(name, ())}

    def of(self, segments: Sequence[Segment], words: str) -> Variation:
        subject, axes, size2pieces = self.subject, self.tie.axes, self._size2pieces(segments)
        size2rows = {size: np.concatenate(pieces) for size, pieces in size2pieces.items()}
        arguments, changed = subject.example.arguments, dict[int, Argument]()
        for number, axis in axes.members:
            each = changed.get(number, arguments[number])
            changed[number] = each.taking(axis, size2rows[each.shape[axis]])
        all_lengths = self._lengths(segments)
        for number, lengths in zip((*axes.offsets, *axes.counts), all_lengths, strict=True):
            values = np.cumsum([0, *lengths]) if number in axes.offsets else np.array(lengths)
            changed[number] = arguments[number].holding(values)
        name2integer = dict.fromkeys(self.bounds, max(map(max, all_lengths)))
        for name in axes.integers:
            value = int(subject.example.name2integer[name])
            size = value if value in size2rows else axes.size
            name2integer[name] = value * len(size2rows[size]) // size
        name2rows = {
            name: {a: size2rows[n] for a, n in self._axis2size(name).items() if n in size2rows}
            for name in subject.results
        }
        shown = f" of lengths {all_lengths[0]}" if len(segments) < 8 else ""
        call = resized.unjudged(subject, f"{axes.describe(arguments)}, segments{shown}: {words}")
        # Segments of the same lengths may hold other data.
        call = call.tagged(str(zlib.crc32(repr(segments).encode())))
        call = replace(call, trait=self._trait(all_lengths[0]))
        return resized.with_arguments(call, changed).in_mode(
            integers=tuple(name2integer.items()),
            upstream=call.mode.upstream and TakenUpstream(name2rows),
            every_access=subject.settings.is_dry,
        )

    def has(self, call: Variation, segments: Sequence[Segment]) -> bool:
        """Whether the call's offsets, or its counts, mark out segments of those lengths."""
        values = to_host(call.arguments[self._marker].values)
        lengths = np.diff(values) if self.tie.axes.offsets else values
        return bool(lengths.tolist() == self._lengths(segments)[0])

    @property
    def _marker(self) -> int:
        """The number of the first argument that marks the segments out."""
        return (*self.tie.axes.offsets, *self.tie.axes.counts)[0]

    def _trait(self, lengths: Sequence[int]) -> Trait:
        name = self.subject.example.arguments[self._marker].name
        if len(lengths) > _FEW:
            return Trait(f"many-segments-{name}", f"{len(lengths):,} segments in {name}")
        if max(lengths) > self._longest:
            return Trait(f"long-segment-{name}", f"a segment of length {max(lengths):,} in {name}")
        if self._can_recut and 0 in lengths:
            return Trait(f"empty-segment-{name}", f"an empty segment in {name}")
        return Trait(f"segments-{name}", f"segments of lengths {list(lengths)} in {name}")

    def expecting(
        self,
        call: Variation,
        segments: Sequence[Segment],
        names: Collection[str],
        margin: float = GROSS,
    ) -> Steps[Variation]:
        """Return `call`, whose results must be those of the same segments in the opposite order.

        A single segment is compared with itself between two others.
        """
        is_single = len(segments) == 1
        other = Segment((segments[0].source + 1) % self._count)
        others = [other, *segments, other] if is_single else list(reversed(segments))
        places = [1] if is_single else list(reversed(range(len(segments))))
        source = self.of(others, "to compare with")
        seen = yield source.as_experiment(keeps_values=True)
        size2places = self._size2places(others, places)
        wanted = {}
        for name, result in seen.outcome.results.items() if seen.is_clean else ():
            axis2size = self._axis2size(name) if name in names else {}
            # One that has no such axis is a sum over the segments, or the like.
            is_known = name in names and set(axis2size.values()) <= size2places.keys()
            if is_known and not (is_single and not self._keeps_its_values(name)):
                each = taken(result, {axis: size2places[n] for axis, n in axis2size.items()})
                wanted.update({name: each} if each else {})
        expected = self.subject.expecting(wanted, margin)
        note = (
            "the expected values are those of the same segment among others" if is_single else _NOTE
        )
        oracle = replace(call.oracle, name2expected=expected)
        return call.tagged(str(margin), oracle=oracle, notes=(note,))

    def _size2places(self, segments: Sequence[Segment], places: Sequence[int]) -> dict[int, Rows]:
        """Return where the segments at `places` lie, along an axis of each size that follows."""
        found = {}
        for size, pieces in self._size2pieces(segments).items():
            starts = np.cumsum([0, *map(len, pieces)])
            found[size] = np.concatenate([np.arange(starts[n], starts[n + 1]) for n in places])
        return found

    def leaking(self, names: Collection[str]) -> Steps[set[str]]:
        """Return the results of the middle one of five segments that other segments leak into.

        Those are its neighbours, or all on one side. An op may mean to mix the whole batch.
        """
        names = [name for name in names if self._keeps_its_values(name)]
        five = self._cut([self._longest] * 5)
        if not (names and self._can_recut and self._count > 1 and self.is_possible(five)):
            return set()
        size2places, name2places = (
            self._size2places(five, [2]),
            {name: set[int]() for name in names},
        )

        def middle(segments: Sequence[Segment]) -> Steps[dict[str, Result]]:
            call = self.of(segments, "five").forward_only()
            found = {}
            for name, each in (yield call.as_experiment(keeps_values=True)).outcome.results.items():
                axis2size = self._axis2size(name) if name in names else {}
                if axis2size and set(axis2size.values()) <= size2places.keys():
                    part = taken(each, {axis: size2places[n] for axis, n in axis2size.items()})
                    found.update({name: part} if part else {})
            return found

        expected = self.subject.expecting((yield from middle(five)))
        for place in 0, 1, 3, 4:
            other = Segment((five[place].source + 1) % self._count, self._longest)
            for name, result in (
                yield from middle([*five[:place], other, *five[place + 1 :]])
            ).items():
                # Any change counts, as a mean over the batch moves only a little.
                if name in expected and expected[name].match(result).error > 0:
                    name2places[name].add(place)
        leaks = {1}, {3}, {1, 3}, {0, 1}, {3, 4}
        return {name for name, places in name2places.items() if places in leaks}

    def _keeps_its_values(self, name: str) -> bool:
        """A gradient may be scaled by the number of segments, as that of a mean is."""
        return bool(self._axis2size(name)) and self.subject.results[name].origin != "gradient"

    def independent(self, segments: Sequence[Segment], names: Collection[str]) -> Steps[set[str]]:
        """Return those of `names` whose segments stand alone, in a call with those segments."""
        if self.subject.settings.is_dry:
            return set()
        call = yield from self.expecting(self.of(segments, "a control"), segments, names, _TIGHT)
        seen = yield call.as_experiment()
        wrong = {each.name for each in seen.evidence.comparison.differences}
        return set(call.oracle.name2expected) - wrong if seen.outcome.is_ok else set()
