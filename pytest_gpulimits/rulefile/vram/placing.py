"""Put a plan's entries into measured rules, each where no later rule overrides it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ...hardware.specs.sizes import format_size, parse_size
from ..editing import Edits
from .claims import MEASURED, Claims
from .sizing import Plan

_EXACT2KEY = {False: "tests", True: "ids"}

_Entries = dict[str, list[str]]  # A rule's `tests` and `ids`.


def place(tables: Sequence[Mapping[str, Any]], claims: Claims, changes: Plan) -> Edits:
    """Return the edits that carry out the plan, in a file with these rules and their claims.

    An entry joins a rule of its size if there is one late enough. If not, it takes over a rule that
    has lost all its entries, or starts a new one.
    """
    position2size: dict[int, int | None] = {}
    position2entries: dict[int, _Entries] = defaultdict(lambda: defaultdict(list))
    for claim in claims.all:
        if claim.measured:
            position2size[claim.position] = claim.nbytes
            if claim not in changes.removals:
                key = _EXACT2KEY[claim.pattern.exact]
                position2entries[claim.position][key].append(claim.pattern.text)
    touched = {claim.position for claim in changes.removals}
    resized = set()
    wanted_sizes = {entry.claim for entry in changes.additions}
    last_own = max((claim.position for claim in claims.all if not claim.measured), default=0)
    end = len(tables)

    for entry in sorted(changes.additions, key=lambda each: (-each.claim, each.text)):
        rivals = claims.overlapping(entry.pattern) - changes.removals
        earliest = max([last_own, *(claim.position for claim in rivals)])
        usable = {n: size for n, size in position2size.items() if n >= earliest}
        same = [n for n, size in usable.items() if size == entry.claim]
        spare = [n for n in usable if n not in position2entries and usable[n] not in wanted_sizes]
        position = [*same, *spare, end][0]
        if position == end:
            end += 1
        if not same:
            position2size[position] = entry.claim
            resized.add(position)
        position2entries[position][_EXACT2KEY[entry.exact]].append(entry.text)
        touched.add(position)

    def rule_at(position: int) -> dict[str, Any]:
        if position in resized:
            vram = _size_text(position2size[position] or 0)
        else:
            vram = tables[position]["vram"]
        return {"vram": vram, "reason": MEASURED, **position2entries[position]}

    return Edits(
        {n: rule_at(n) if n in position2entries else None for n in touched if n < len(tables)},
        [rule_at(position) for position in range(len(tables), end)],
    )


def _size_text(nbytes: int) -> str:
    text = format_size(nbytes, round_up=True)
    return text if parse_size(text) == nbytes else f"{nbytes} B"
