"""Decide how a rule file's vram sizes must change to suit the measured peaks.

A test that the records did not measure never loses its size, nor gets a lower one. That includes
the cases that no record names, as after `pytest -k`, and a record cannot say whether there are any.
So a pattern that may cover several cases gives way only to a wider or equal one with no lower size.
Until then it stays, and later entries override it for the cases that it no longer suits.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ..match import Pattern, split_id
from .claims import Claim, Claims
from .grouping import Entry, group
from .peaks import Peak

# A test with a lower peak gets no new claim, unless `gpulimits rules --min` says otherwise.
DEFAULT_SMALLEST = "64 MiB"


@dataclass
class Plan:
    """The changes to a rule file's claims.

    - `removals`: the claims to take out of measured rules.
    - `additions`: the entries to add.
    - `raised`: the tests whose own rule claimed less than their peak, and is now overridden.
    - `generous`: the tests whose own rule claims over twice their peak, and is left as it is.
    - `unconfirmed`: those with such a measured size, which stays as the peak may be too low.
    """

    removals: set[Claim] = field(default_factory=set)
    additions: list[Entry] = field(default_factory=list)
    raised: list[str] = field(default_factory=list)
    generous: list[str] = field(default_factory=list)
    unconfirmed: list[str] = field(default_factory=list)


def plan(claims: Claims, id2peak: Mapping[str, Peak], smallest: int) -> Plan:
    """Return the changes to these claims. A peak under `smallest` gets no new claim.

    Entries that still suit their tests stay, so that a nightly update changes few lines.
    """
    # A test that only the file names is known to exist, so no new pattern may take it in.
    named = {claim.pattern.text: Peak() for claim in claims.all if claim.pattern.exact}
    id2peak = {**named, **id2peak}
    id2claims = {key: claims.of_test(key) for key, peak in id2peak.items() if not peak.marked}
    singles = _claims_of_one_test(id2claims)
    changes, id2size = Plan(), {}
    for test_id, matched in id2claims.items():
        peak = id2peak[test_id]
        if peak.nbytes is None:
            continue
        current = matched[-1] if matched else None
        if current and current.measured and peak.suits(current.nbytes or 0):
            if (current.nbytes or 0) > max(2 * peak.nbytes, smallest):
                changes.unconfirmed.append(test_id)
            continue
        replaceable = singles.intersection(_in_force(matched))
        others = [claim for claim in matched if claim not in replaceable]
        size = _size_needed(peak, others, smallest, had_one=bool(replaceable))
        if current and current in replaceable and current.nbytes == size:
            continue
        changes.removals |= replaceable
        if size is not None:
            id2size[test_id] = size
        if others and not others[-1].measured:
            if size is not None:
                changes.raised.append(test_id)
            elif peak.nbytes and not peak.suits(others[-1].nbytes or peak.nbytes):
                changes.generous.append(test_id)

    def floor(pattern: Pattern) -> float:
        return _largest(claims.overlapping(pattern) - singles)

    changes.additions = group(id2size, id2peak, floor)
    for entry in changes.additions:
        overlapping = claims.overlapping(entry.pattern)
        changes.removals.update(claim for claim in overlapping if _supersedes(entry, claim))
    return changes


def _claims_of_one_test(id2claims: Mapping[str, Sequence[Claim]]) -> set[Claim]:
    """Return the claims that spell out one test's whole id, and match no other test."""
    claim2count = Counter(claim for matched in id2claims.values() for claim in matched)
    return {
        claim
        for test_id, matched in id2claims.items()
        for claim in matched
        if claim.pattern.literal == claim.pattern.glob == test_id and claim2count[claim] == 1
    }


def _in_force(matched: list[Claim]) -> list[Claim]:
    """Return a test's measured claims that no rule of the user's overrides."""
    own = [number for number, claim in enumerate(matched, 1) if not claim.measured]
    return matched[max(own, default=0) :]


def _size_needed(peak: Peak, others: list[Claim], smallest: int, *, had_one: bool) -> int | None:
    """Return the size for an entry that names this test, or None if it needs no entry.

    `others` are the claims that apply without one, and `had_one` is whether it has one now.
    """
    nbytes = peak.nbytes or 0
    if not others:
        is_large = nbytes >= max(smallest, 1)
        return peak.claim if is_large or (had_one and not peak.finished) else None
    inherited = others[-1].nbytes
    if inherited is None:
        return None
    if not others[-1].measured:
        return peak.claim if inherited < nbytes else None
    if peak.suits(inherited):
        return None
    # A rule cannot take a pattern's size away, so the small tests under one share the least size.
    size = peak.claim if nbytes >= smallest else smallest
    if own := [claim for claim in others if not claim.measured]:
        size = max(size, own[-1].nbytes or 0)
    return size if inherited < nbytes or size < inherited else None


def _largest(claims: Collection[Claim]) -> float:
    return max((float("inf") if each.nbytes is None else each.nbytes for each in claims), default=0)


def _supersedes(entry: Entry, claim: Claim) -> bool:
    """Return whether a new pattern takes in every test that a measured claim can match."""
    if entry.exact or not claim.measured:
        return False
    return entry.text in (claim.pattern.glob, split_id(claim.pattern.literal)[0])
