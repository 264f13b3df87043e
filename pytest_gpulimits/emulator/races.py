"""Find the races of a launch: build for the detector in detector.cpp, and word what it finds."""

import ctypes
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, partial
from typing import Any

import numpy as np

from ..diagnostics import relocate, source_lines
from ..hardware.specs.records import Dim3
from ..sources import Site
from .compiler import build, own_sources, predefined_macros
from .faults import binutils, element_at, places_of

_MOST_LISTED = 3  # Races in one message. One missing barrier often makes several.

_BETWEEN_BLOCKS = (
    "Nothing orders two blocks: use an atomic, another launch, or __threadfence() and then an "
    "atomic flag."
)
_BETWEEN_WAVES = "No __syncthreads() lies between them."
_BETWEEN_LANES = (
    "No __syncwarp() or __syncthreads() lies between them, and a wave's lanes need not run in step."
)


class AccessKind(IntEnum):
    """Mirrors `Access` in abi.h."""

    READ, WRITE, VOLATILE_READ, VOLATILE_WRITE, ATOMIC, EXCHANGE = range(6)

    @property
    def verb(self) -> str:
        if self >= AccessKind.ATOMIC:
            return "atomically updates"
        return "reads" if self in (AccessKind.READ, AccessKind.VOLATILE_READ) else "writes"


class _Party(ctypes.Structure):
    """Mirrors `Party` in detector.cpp."""

    _fields_ = (
        ("block", ctypes.c_uint64),
        ("site", ctypes.c_uint),
        ("thread", ctypes.c_uint),
        ("kind", ctypes.c_ubyte),
    )


class _Race(ctypes.Structure):
    """Mirrors `Race` in detector.cpp."""

    _fields_ = (
        ("first", _Party),
        ("second", _Party),
        ("address", ctypes.c_uint64),
        ("is_shared", ctypes.c_bool),
        ("is_unwritten", ctypes.c_bool),
    )

    @property
    def parties(self) -> list[_Party]:
        return [self.second] if self.is_unwritten else [self.first, self.second]


class DetectorFindings(ctypes.Structure):
    """Mirrors `Findings` in detector.cpp."""

    _fields_ = (
        ("blocks_run", ctypes.c_uint64),
        ("blocks_checked", ctypes.c_uint64),
        ("is_stuck", ctypes.c_bool),
        ("race_count", ctypes.c_uint),
        ("races", _Race * 32),
        ("crossings", ctypes.c_uint * 16),
    )


@dataclass(frozen=True)
class LaunchRaces:
    """What the detector found in one launch.

    Attributes:
        kernel: The kernel's name.
        text: The message for its races and its reads of unwritten shared memory, if it has any.
        site: The line of the first of those.
        gap: Why it was not checked in full, if it was not.
        crossings: Gives the lines at which a lane read from the other half of a wave of 64.
    """

    kernel: str
    text: str | None = None
    site: Site | None = None
    gap: str | None = None
    crossings: Callable[[], list[str]] = list


def build_options() -> list[str]:
    """Return the options of the build that reports each access, to the hooks in accesses.h.

    -Og makes only the accesses that the source does. A higher level may load ahead of a condition.
    """
    macros = predefined_macros()
    if "__clang__" in macros:
        own = ["-O0", "-mllvm", "-tsan-distinguish-volatile"]
        own += ["-mllvm", "-tsan-instrument-read-before-write"]
    else:
        knows_volatile = int(macros.get("__GNUC__", 0)) >= 11
        own = ["-Og", "--param=tsan-distinguish-volatile=1"] if knows_volatile else ["-Og"]
    wraps = "-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset"
    return ["-DEMULATOR_FINDS_RACES", "-fsanitize=thread", wraps, *own]


@cache
def _detector() -> ctypes.CDLL:
    library = build("detector.cpp", own_sources(), [])
    library.detector_start.restype = ctypes.c_void_p
    return library


@contextmanager
def detecting(launch: Any, kernel: ctypes.CDLL, dynamic_bytes: int) -> Iterator[DetectorFindings]:
    """Make the detector the observer of a native launch. The findings are filled in at the end."""
    detector, findings = _detector(), DetectorFindings()
    launch.observer = detector.detector_start(
        ctypes.byref(launch), kernel.dynamic_shared, ctypes.c_uint64(dynamic_bytes)
    )
    try:
        yield findings
    finally:
        detector.detector_finish(ctypes.c_void_p(launch.observer), ctypes.byref(findings))
        launch.observer = None


@dataclass(frozen=True)
class RaceWriter:
    """Words the findings of one launch of the kernel `name`, which was built as `library`."""

    name: str
    source: str
    library: str
    grid: Dim3
    wave_size: int

    def report(self, findings: DetectorFindings, args: Sequence[Any], blocks: int) -> LaunchRaces:
        gap = None
        if findings.blocks_checked < blocks:
            gap = f"a launch of {self.name} is too long for the race detector to follow to its end"
        crossings = partial(self._crossings, list(filter(None, findings.crossings)))
        races = self._distinct(findings.races[: findings.race_count])
        if not races:
            return LaunchRaces(self.name, gap=gap, crossings=crossings)
        texts = [self._describe(each, args) for each in races[:_MOST_LISTED]]
        if len(races) > _MOST_LISTED:
            texts.append(f"and {len(races) - _MOST_LISTED} more")
        place = _place(self.library, races[0].second.site)
        line = source_lines(self.source).get(place, "")
        site = Site(self.name, relocate(place, self.source), line, is_portable=False)
        return LaunchRaces(self.name, relocate("\n".join(texts), self.source), site, gap, crossings)

    def _distinct(self, races: Sequence[_Race]) -> list[_Race]:
        """Return the first race between each two lines, and then the reads of unwritten memory.

        A read that races with a write may also have come before it, which is not said again.
        """
        races = [e for e in races if not (e.is_shared and e.address in _guards(self.library))]
        pairs = [each for each in races if not each.is_unwritten]
        racing = {party.site for each in pairs for party in (each.first, each.second)}
        unwritten = [e for e in races if e.is_unwritten and e.second.site not in racing]
        places2race: dict[frozenset[str], _Race] = {}
        for race in [*pairs, *unwritten]:
            places = frozenset(_place(self.library, each.site) for each in race.parties)
            places2race.setdefault(places, race)
        return list(places2race.values())

    def _describe(self, race: _Race, args: Sequence[Any]) -> str:
        if race.is_unwritten:
            lines = [f"{self.name} reads shared memory that no thread of its block has written:"]
        elif race.is_shared:
            lines = [f"{self.name} has a race in shared memory:"]
        else:
            element = element_at(race.address, args)
            lines = [
                f"{self.name} has a race in global memory{f', at {element}' if element else ''}:"
            ]
        for each in race.parties:
            block = tuple(map(int, np.unravel_index(each.block, self.grid, order="F")))
            verb = AccessKind(each.kind).verb
            lines.append(
                f"  thread {each.thread} of block {block} {verb} it at {self._at(each.site)}"
            )
        if not race.is_unwritten:
            lines.append(f"  {self._cure(race.first, race.second)}")
        return "\n".join(lines)

    def _cure(self, first: _Party, second: _Party) -> str:
        if first.block != second.block:
            return _BETWEEN_BLOCKS
        same_wave = first.thread // self.wave_size == second.thread // self.wave_size
        return _BETWEEN_LANES if same_wave else _BETWEEN_WAVES

    def _crossings(self, sites: Sequence[int]) -> list[str]:
        return [relocate(text, self.source) for text in dict.fromkeys(map(self._at, sites))]

    def _at(self, site: int) -> str:
        """Return a site's place, with the text of its line below."""
        place = _place(self.library, site)
        text = source_lines(self.source).get(place)
        return f"{place}\n    {text}" if text else place


@cache
def _guards(library: str) -> set[int]:
    """Return the offsets of the flags with which C++ constructs each __shared__ object once.

    They lie among the shared variables here, and a GPU has none.
    """
    symbols = binutils("nm", library)
    found = re.findall(r"^([\da-f]+) \w (?:_ZGV|__tls_guard)", symbols, re.M)
    return {int(offset, 16) for offset in found}


@cache
def _place(library: str, site: int) -> str:
    unknown = f"offset {site:#x} (addr2line, from binutils, gave no line for it)"
    return next(iter(places_of(library, [site])), unknown)
