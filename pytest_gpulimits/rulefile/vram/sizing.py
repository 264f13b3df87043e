"""Decide how a rule file's vram sizes must change to suit the measured peaks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...exceptions import InputError
from ...hardware.specs.sizes import GIB, parse_size
from ..match import Matcher, Pattern, read_patterns
from .grouping import Entry, group
from .peaks import Peak

# The reason that marks a rule as one that `gpulimits rules` wrote, and may change.
MEASURED = "measured peak"


@dataclass
class Plan:
    """The changes to a rule file.

    - `removals`: the entries to take out of measured rules, each with its rule's position.
    - `additions`: the entries to add, which must come after the user's own vram rules.
    - `raised`: the tests whose own rule claimed less than their peak, and is now overridden.
    - `generous`: the tests whose own rule claims over twice their peak, and is left as it is.
    """

    removals: set[tuple[int, str, bool]] = field(default_factory=set)
    additions: list[Entry] = field(default_factory=list)
    raised: list[str] = field(default_factory=list)
    generous: list[str] = field(default_factory=list)


class _Claim(NamedTuple):
    """One pattern of a vram rule. `nbytes` is None for "all"."""

    position: int
    pattern: Pattern
    nbytes: int | None
    measured: bool


def is_measured(table: Mapping[str, Any]) -> bool:
    """Return whether `gpulimits rules` wrote this rule. One with any other key is the user's."""
    keys = set(table) - {"tests", "ids"}
    return keys == {"vram", "reason"} and table["reason"] == MEASURED and table["vram"] != "all"


def sets_vram(table: Mapping[str, Any]) -> bool:
    return table.get("vram", False) is not False


def plan(tables: Sequence[Mapping[str, Any]], id2peak: Mapping[str, Peak], smallest: int) -> Plan:
    """Return the changes for a file with these rules. A peak under `smallest` gets no new claim.

    Entries that still suit their tests stay, so that a nightly update changes few lines.
    """
    claims = _read_claims(tables)
    matcher = Matcher([claim.pattern for claim in claims])
    id2claims = {
        test_id: [claims[position] for position in matcher.find(test_id)]
        for test_id, peak in id2peak.items()
        if not peak.marked
    }
    stale = {
        claim
        for test_id, matched in id2claims.items()
        for claim in _in_force(matched)
        if not id2peak[test_id].suits(claim.nbytes or 0)
    }
    changes = Plan({(claim.position, claim.pattern.text, claim.pattern.exact) for claim in stale})
    id2claim = {}
    for test_id, matched in id2claims.items():
        peak = id2peak[test_id]
        current = next((claim for claim in reversed(matched) if claim not in stale), None)
        lost = matched[-1].nbytes if matched and matched[-1] in stale else None
        if lost and not peak.finished and peak.suits(lost):
            id2claim[test_id] = lost  # These records cannot say better.
        elif peak.nbytes and current and current.nbytes is not None:
            if current.nbytes < peak.nbytes:
                id2claim[test_id] = peak.claim
                changes.raised.append(test_id)
            elif not peak.suits(current.nbytes):
                changes.generous.append(test_id)
        elif peak.nbytes and peak.nbytes >= smallest and not current:
            id2claim[test_id] = peak.claim
    changes.additions = group(id2claim, id2peak)
    return changes


def _in_force(matched: list[_Claim]) -> list[_Claim]:
    """Return a test's measured claims that no rule of the user's overrides."""
    own = [number for number, claim in enumerate(matched, 1) if not claim.measured]
    return matched[max(own, default=0) :]


def _read_claims(tables: Sequence[Mapping[str, Any]]) -> list[_Claim]:
    claims = []
    for position, table in enumerate(tables):
        try:
            if sets_vram(table):
                nbytes, measured = _size(table), is_measured(table)
                claims += [_Claim(position, p, nbytes, measured) for p in read_patterns(table)]
        except InputError as error:
            raise InputError(f"rule {position + 1}: {error}") from None
    return claims


def _size(table: Mapping[str, Any]) -> int | None:
    vram = table["vram"]
    vram = vram[0] if isinstance(vram, list) and vram else vram
    if isinstance(vram, str):
        return None if vram.strip().lower() == "all" else parse_size(vram)
    for key, unit in (("bytes", 1), ("gib", GIB)):
        if isinstance(number := table.get(key), int | float) and 0 <= number < 2**64:
            return int(number * unit)
    raise InputError('vram must be a size, as in vram = "16 GiB"')
