"""Read gpulimits.toml: markers for tests that are named by pattern, and need not be edited."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...exceptions import InputError, did_you_mean
from ...rulefile.document import read_file, rule_tables
from ...rulefile.match import Pattern, read_patterns
from ...rulefile.vram.claims import is_measured
from ..markers import GPU_MARKERS, TIERS
from ..skipping.hardware_rules import KEYWORDS
from ..skipping.marks import Marker
from ..skipping.requirements import read_requirements

_MARKER2ARGUMENTS = {
    **dict.fromkeys(sorted(GPU_MARKERS | TIERS), ()),
    "vram": ("gib", "bytes", "oom"),
    "host_memory": ("gib", "bytes"),
    "needs_real_gpu": ("count",),
    "skip_hardware": KEYWORDS,
    "only_hardware": KEYWORDS,
    "xfail_hardware": (*KEYWORDS, "strict", "run", "findings"),
}
_ARGUMENTS = sorted({name for names in _MARKER2ARGUMENTS.values() for name in names})


@dataclass(frozen=True)
class FileRule:
    """One [[rule]] table. `origin` is how messages name it.

    `measured` is whether `gpulimits rules` wrote it.
    """

    origin: str
    patterns: tuple[Pattern, ...]
    markers: tuple[Marker, ...]
    measured: bool


def read_rules(path: Path, name: str) -> list[FileRule]:
    """Parse and check the file. `name` is what messages call it."""
    text, _ = read_file(path, name)
    rules = []
    for number, table in enumerate(rule_tables(text, name), 1):
        origin = f"rule {number} of {name}"
        try:
            rules.append(_rule(table, origin))
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None
    return rules


def _rule(table: dict[str, Any], origin: str) -> FileRule:
    known = ["tests", "ids", *_MARKER2ARGUMENTS, *_ARGUMENTS]
    for key in table:
        if key not in known:
            raise InputError(
                f"there is no key {key!r}{did_you_mean(key, known)}; use {', '.join(known)}"
            )
    patterns = read_patterns(table)
    markers = {  # `false` leaves a marker out, but is an argument of `fence`.
        key: value
        for key, value in table.items()
        if key in _MARKER2ARGUMENTS and (value is not False or key == "fence")
    }
    if not markers:
        raise InputError('it applies no marker; add one, such as vram = "16 GiB"')
    for key in set(table) & set(_ARGUMENTS) - {"reason"}:
        if not any(key in _MARKER2ARGUMENTS[marker] for marker in markers):
            owners = [marker for marker, names in _MARKER2ARGUMENTS.items() if key in names]
            raise InputError(f"{key} goes with {' or '.join(owners)}, which this rule does not set")
    marks = []
    for marker, value in markers.items():
        if marker in TIERS and value is not True:
            raise InputError(f"write {marker} = true")
        args = () if value is True else tuple(value) if isinstance(value, list) else (value,)
        kwargs = {key: table[key] for key in _MARKER2ARGUMENTS[marker] if key in table}
        reason = table.get("reason") if "reason" not in kwargs else None
        source = f"{origin}: {' '.join(str(reason).split())}" if reason else origin
        marks.append(Marker(marker, args, kwargs, source))
    read_requirements([mark for mark in marks if mark.name in GPU_MARKERS], {})
    return FileRule(origin, patterns, tuple(marks), is_measured(table))
