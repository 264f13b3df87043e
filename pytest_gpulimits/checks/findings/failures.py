"""Describe one failing run as plain data: its id, its harm, its memory, and what would mend it."""

import math
from collections.abc import Sequence

from ...launch.naming import SHARED_MEMORY
from ...sources import Site
from ..call.example import Call, Example
from ..oracles.difference import Wrong
from ..run.outcome import Outcome, Status
from ..run.variation import Variation
from ..steps import Observation
from ..trials import Failure
from . import causes, changes, ids
from .changes import Change, changes_in

# The words for a symptom. One that is not listed goes by its name.
_SYMPTOM2HARM: dict[Status | Wrong, str] = {
    Wrong.VALUES: "wrong values",
    Wrong.POISON: "unwritten or stray values",
    Wrong.MISSING: "a missing result",
    Wrong.CHANGED: "a changed argument",
    Status.FAULT: "a stray access or a crash",
    Status.OVERFLOW: "an overflow",
    Status.RACE: "a race",
    Status.BAD_LAUNCH: "a refused launch",
    Status.BROKEN: "an exception",
    Status.DEVICE_ASSERT: "a failed assertion",
    Status.TIMEOUT: "a hang",
}
_STRAYS = Wrong.POISON, Status.FAULT, Status.OVERFLOW
_RARE_SIZES = changes.LARGE, changes.LONG, changes.FAR
_LAYOUTS = (
    *(changes.STRIDED, changes.TRANSPOSED, changes.BROADCAST, changes.REVERSED),
    *changes.UPSTREAM.values(),
)

_WIDEN = "compute offsets and counts in 64 bits, or raise an error for such a size"
_TAKE_STRIDES = "pass the strides to the kernel, or make the array contiguous first"
_TO_GRID_X = "put that axis in grid.x, or have each block loop over several of its indices"
_RETURN_EARLY = "return before the launch if there is nothing to do"
_LIMIT2FIX = {
    "grid.y": _TO_GRID_X,
    "grid.z": _TO_GRID_X,
    "empty-grid": _RETURN_EARLY,
    SHARED_MEMORY: "work in tiles of a fixed size, or raise an error for such a size",
}
_CHANGE2FIX = {
    changes.LARGE: _WIDEN,
    changes.FAR: _WIDEN,
    changes.EMPTY: _RETURN_EARLY,
    changes.MISALIGNED: "use wide loads only if the address is aligned, or copy the array first",
    **dict.fromkeys(_LAYOUTS, _TAKE_STRIDES),
}
_MASK = "keep each load and store within its array, and write every element of each result"
_COPY_FIRST = (
    "write to a new array or a clone, as `contiguous`, `reshape` and `to` copy only if they must"
)
_FILL_RESULTS = "give each result its value for an empty input too, which no kernel may write"
_ILLEGAL_INSTRUCTION = 715
_MEND_INSTRUCTION = (
    "check that each lane that reaches a __syncwarp, a shuffle or a vote is in its mask, and the "
    "operands of any inline PTX"
)


def variation_id(example: Example, probe: str, variation: Variation) -> str:
    """Return the id of a variation, whatever came of it."""
    found = changes_in(variation, example.arguments, probe)
    return ids.of_variation(ids.of_op(example.call), probe, found)


def symptom_of(probe: str, failed: Observation) -> Status | Wrong:
    """`bounds` changes only what lies around the arrays, so its wrong values come from there."""
    if not failed.verdict.differences:
        return failed.outcome.status
    kind = failed.verdict.differences[0].kind
    return Wrong.POISON if probe == "bounds" and kind is Wrong.VALUES else kind


def failure_of(example: Example, probe: str, failed: Observation) -> Failure:
    """Describe a failing run. The smaller its variation, the nearer the id is to the cause."""
    variation, outcome, differences = failed.variation, failed.outcome, failed.verdict.differences
    found = changes_in(variation, example.arguments, probe)
    if outcome.status is Status.RACE:  # More rows only give a race the blocks to show in.
        found = []
    symptom = symptom_of(probe, failed)
    op, site = ids.of_op(example.call), outcome.site
    if site and site.is_portable:
        finding_id = _id_of_line(site, outcome, found)
    elif outcome.limit:
        finding_id = ids.of_limit(op, outcome.limit)
    elif symptom is Wrong.CHANGED:
        # Many layouts, lengths and dtypes can make the op skip the same copy, so they share an id.
        finding_id = ids.of_work_in_place(op)
    elif found:
        # One bug gives a fault on one card and wrong values on another, so the symptom is left out.
        finding_id = ids.of_variation(op, probe, found)
    else:
        finding_id = ids.with_symptom(ids.of_variation(op, probe, found), symptom.name.lower())
    # Wrong values have a line only if an access there strays.
    is_stray = symptom in _STRAYS or (symptom is Wrong.VALUES and site is not None)
    return Failure(
        finding_id,
        scope="" if site and site.is_portable else _full_name(example.call),
        harm=_harm(symptom, variation, site),
        site=site,
        nbytes=_bytes(variation, outcome),
        is_everyday=bool(differences) and all(each.kind not in _RARE_SIZES for each in found),
        is_stray=is_stray,
        fix=_fix(outcome, symptom, found, is_stray=is_stray),
        cause=causes.IN_PLACE if symptom is Wrong.CHANGED else causes.of_changes(found, variation),
        is_at_limit=bool(outcome.limit or (site and site.overflows)) or symptom is Status.OVERFLOW,
    )


def _id_of_line(site: Site, outcome: Outcome, found: Sequence[Change]) -> str:
    """Bugs that need different fixes may end at one load, and one must not hide another."""
    line = ids.of_site(site)
    if site.overflows:
        return ids.with_symptom(line, "overflow")
    if outcome.status is Status.RACE:
        return ids.with_symptom(line, "race")
    is_layout = any(each.kind in _LAYOUTS or each.kind == changes.FAR for each in found)
    return ids.with_symptom(line, "layout") if is_layout else line


def _harm(symptom: Status | Wrong, variation: Variation, site: Site | None) -> str:
    if symptom is Status.BAD_LAUNCH and variation.mode.compiled:
        return "a kernel that the card cannot run"
    if symptom is Status.FAULT and site:
        return "a stray access"
    return _SYMPTOM2HARM.get(symptom, symptom.name.lower().replace("_", " "))


def _full_name(call: Call) -> str:
    op = getattr(call.op, "func", call.op)  # Of a `functools.partial`.
    named = op if hasattr(op, "__qualname__") else type(op)
    return f"{getattr(named, '__module__', '')}.{named.__qualname__}"


def _bytes(variation: Variation, outcome: Outcome) -> int:
    """Return the memory of the call's arguments and results, or of a temporary if that is more."""
    given = sum(each.reach * each.argument.itemsize for each in variation.layouts)
    made = [each for each in outcome.results.values() if each.origin != "argument"]
    itemsize = max((each.argument.itemsize for each in variation.layouts), default=0)
    total = given + sum(math.prod(each.shape) * each.itemsize for each in made)
    return max(total, (variation.elements or 0) * itemsize)


def _fix(
    outcome: Outcome, symptom: Status | Wrong, found: Sequence[Change], *, is_stray: bool
) -> str | None:
    if outcome.status in (Status.OVERFLOW, Status.RACE, Status.BROKEN):
        return None  # Their messages give the line to change.
    if outcome.status is Status.BAD_LAUNCH and outcome.limit:
        return _LIMIT2FIX.get(outcome.limit)
    if outcome.code == _ILLEGAL_INSTRUCTION:
        return _MEND_INSTRUCTION
    if symptom is Wrong.CHANGED:
        return _COPY_FIRST
    if symptom is Wrong.POISON and any(each.kind == changes.EMPTY for each in found):
        return _FILL_RESULTS
    fixes = [_CHANGE2FIX[each.kind] for each in found if each.kind in _CHANGE2FIX]
    if fixes:
        return fixes[0]
    return _MASK if is_stray else None
