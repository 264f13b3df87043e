"""Shorten the lengths of padded or paged rows, and put NaN in the slots that they leave unused."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....frameworks import to_host
from ...call.argument import Argument
from ...call.integers import offsets_among
from ...learning import reference
from ...learning.subject import Subject
from ...oracles.oracle import Oracle
from ...run.variation import Trait, Variation
from ...steps import Steps

_MOST_GUESSES = 24
_NOTE = (
    "the expected values are those with finite numbers in the unused slots; a masked value that is "
    "multiplied by 0 is still NaN, so mask the load"
)


def probe(subject: Subject) -> Steps[None]:
    arguments = subject.example.passed
    offsets = offsets_among(subject.example.arguments)
    for number, argument in enumerate(arguments):
        is_list = argument.kind in "iu" and argument.size in argument.shape[:1]
        if is_list and argument.size and number not in offsets and not subject.settings.is_dry:
            lengths = to_host(argument.values).astype(np.int64).reshape(-1)
            if lengths.min() >= 0 and lengths.max() > 1:
                yield from _as_lengths(subject, number, lengths)


def _with_lengths(subject: Subject, number: int, lengths: NDArray[Any], what: str) -> Variation:
    argument = subject.example.arguments[number]
    oracle = replace(subject.base.oracle, name2expected={}, required=(), has_other_data=True)
    trait = Trait(f"shorter-{argument.name}", f"{argument.name} {what}")
    call = subject.vary(trait.words, oracle=oracle, trait=trait)
    return call.holding("", {number: argument.holding(lengths.reshape(argument.shape))})


def _as_lengths(subject: Subject, number: int, lengths: NDArray[Any]) -> Steps[None]:
    """A guess is right if the slots that it calls unused count only before the lengths shrink."""
    arguments = subject.example.passed
    shorter = np.where(
        lengths > 1, np.maximum(1, lengths - 1 - np.arange(len(lengths)) % 3), lengths
    )
    call = _with_lengths(subject, number, shorter, "a little shorter").forward_only()
    guesses = list(_unused_slots(arguments, lengths, shorter))[:_MOST_GUESSES]
    if not guesses:
        return
    results = (yield call.as_experiment(keeps_values=True)).outcome.results
    returned = {n: e for n, e in results.items() if n in subject.steady and e.origin == "returned"}
    expected, confirmed = subject.expecting(returned), set[int]()
    for guess, (other, is_unused) in enumerate(guesses):
        if other in confirmed:
            continue
        argument, values = arguments[other], to_host(arguments[other].values)
        changed = {other: argument.holding(np.where(is_unused, 3 * values + 1, values))}
        after = replace(call.holding(f"guess {guess}", changed), oracle=Oracle(expected))
        unchanged = (yield after.as_experiment()).evidence.comparison.name2error
        names = [name for name in expected if unchanged.get(name, 1) < 1e-3]
        if not names:
            continue
        before = subject.vary("other values in some slots").holding(f"{number} {guess}", changed)
        moved = (yield before.forward_only().as_experiment()).evidence.comparison.name2error
        if not (names := [name for name in names if moved.get(name, 0) > 1e-3]):
            continue
        confirmed.add(other)
        nans = {other: argument.holding(np.where(is_unused, np.nan, values))}
        oracle = replace(call.oracle, name2expected={n: expected[n] for n in names})
        what = f"{call.what}, with NaN in the slots of {argument.name} that it leaves unused"
        spoilt = replace(call.holding("NaN", nans), what=what, oracle=oracle, notes=(_NOTE,))
        trait = Trait(f"unused-nan-{argument.name}", f"NaN in the unused slots of {argument.name}")
        if (yield replace(spoilt, trait=trait)).has_failed:
            return
    if confirmed:
        yield from _extreme_lengths(subject, number, lengths, shorter)


def _extreme_lengths(
    subject: Subject, number: int, lengths: NDArray[Any], shorter: NDArray[Any]
) -> Steps[None]:
    """Other integers may need some length, as queries do. Then only a reference can vouch."""
    call = _with_lengths(subject, number, shorter, "a little shorter")
    judged = yield from reference.judged(subject, call)
    yield judged or replace(call, reported=False)
    for least in 1, 0:
        fewer = np.where(np.arange(len(lengths)) % 2, lengths, np.minimum(lengths, least))
        call = _with_lengths(subject, number, fewer, f"with every second length {least}")
        judged = yield from reference.judged(subject, call)
        is_alone = sum(each.kind in "iu" for each in subject.example.arguments) == 1
        if (judged or is_alone) and (yield judged or replace(call, reported=False)).has_failed:
            return


def _unused_slots(
    arguments: list[Argument], lengths: NDArray[Any], shorter: NDArray[Any]
) -> Iterator[tuple[int, NDArray[np.bool_]]]:
    """Yield guesses: an argument's number, and a mask of the slots that `shorter` leaves unused."""
    count, longest = len(lengths), int(lengths.max())
    tables = [
        to_host(each.values).astype(np.int64)
        for each in arguments
        if each.kind in "iu" and len(each.shape) == 2 and each.shape[0] == count
    ]
    for number, each in enumerate(arguments):
        if each.kind != "f":
            continue
        indices = np.indices(each.shape, sparse=True)
        for axis, size in enumerate(each.shape):
            for batch in (a for a, n in enumerate(each.shape) if n == count and a != axis):
                if size >= longest:
                    yield (
                        number,
                        np.broadcast_to(indices[axis] >= shorter[indices[batch]], each.shape),
                    )
            for table in tables:
                if axis and table.max() < each.shape[0] and table.shape[1] * size >= longest:
                    is_used = np.zeros((each.shape[0], size), bool)
                    for pages, length in zip(table, shorter, strict=True):
                        page, slot = np.divmod(np.arange(length), size)
                        is_used[pages[page], slot] = True
                    yield number, np.broadcast_to(~is_used[indices[0], indices[axis]], each.shape)
