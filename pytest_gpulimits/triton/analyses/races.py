"""Find an address that two programs of one launch touch, where one of them writes it.

Nothing orders the programs of a launch, so such accesses race. Every program is evaluated.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...hardware.specs.records import Dim3
from ..ir.integers import Lanes, Value
from ..ir.operations import ACCESSES, READS
from ..ir.ttir import Operation
from ..ir.walker import TooMuchWork
from . import accesses
from .accesses import Buffer
from .bugs import KernelBug, noun, quote, source_of
from .evaluator import BoundKernel, Evaluator

_MOST_WORK, _MOST_LANES = 2**30, 2**23  # Each takes a second or two.

_STORES = "tt.store", "tt.descriptor_store"


class Touch(NamedTuple):
    """One program's access."""

    operation: Operation
    program: Dim3


@dataclass(frozen=True)
class Conflict:
    """`store` writes an address, and `other`, in another program, touches it too."""

    store: Touch
    other: Touch
    buffer: Buffer
    element: int

    def describe(self, kernel: str) -> str:
        lines = [f"{kernel} has a race, at element {self.element:,} of {self.buffer.name}:"]
        for operation, program in self.other, self.store:
            place = source_of(operation.places)
            lines.append(f"  the {noun(operation)} of program {program}, at {place}")
            lines += quote(place).splitlines()
        lines.append("  Nothing orders two programs: use an atomic, or another launch.")
        return "\n".join(lines)


class ProgramRaces(NamedTuple):
    """What the programs of a launch share.

    - `race`: a load or an atomic of what another program stores.
    - `suspect`: a conflict that may be harmless, such as two stores of what may be one value.
    - `gap`: why there may be a race all the same, if none was found.
    """

    race: Conflict | None = None
    suspect: Conflict | None = None
    gap: str | None = None


def find_races(kernel: BoundKernel, *, with_stores: bool) -> ProgramRaces:
    """Evaluate a launch. With `with_stores`, two stores to one address are a `suspect`."""
    operations = kernel.module.operations
    watched = _sharing([e for e in operations if e.name in ACCESSES], kernel, with_stores)
    if not watched or kernel.grid == (1, 1, 1):
        return ProgramRaces()
    recorder = _Recorder(kernel, watched)
    try:
        for _ in recorder.run_grid():
            pass
    except TooMuchWork:
        return ProgramRaces(gap="it has too many programs to evaluate each; give a smaller example")
    except KernelBug:
        return ProgramRaces(gap="it has another bug, which comes first")
    certain = [each for each in recorder.records if each.is_certain]
    race = _first_conflict(kernel, certain, stores_only=False)
    if race and any(map(_may_wait, operations)):
        gap = "its programs share memory, and may be ordered by its atomics; check it on a GPU"
        return ProgramRaces(suspect=race, gap=gap)
    if race:
        return ProgramRaces(race)
    suspect = _first_conflict(kernel, certain, stores_only=True) if with_stores else None
    unknown = [e for e in watched if e in recorder.evaluation.undecided | recorder.unlisted]
    if len(certain) < len(recorder.records):
        possible = _first_conflict(kernel, recorder.records, stores_only=False)
        unknown += [possible.other.operation] if possible else []
    if not unknown:
        return ProgramRaces(suspect=suspect)
    gap = (
        f"whether the {noun(unknown[0])} at {source_of(unknown[0].places)} meets another program's "
        "access depends on values that were not computed; check it on a GPU"
    )
    return ProgramRaces(suspect=suspect, gap=gap)


def _sharing(
    operations: Sequence[Operation], kernel: BoundKernel, with_stores: bool
) -> list[Operation]:
    """Return the accesses to a storage that the kernel may both store to and read."""
    operation2storages = {
        each: {buffer.storage for buffer in kernel.reachable(each.operands[:1])}
        for each in operations
    }
    stored, read = set[range](), set[range]()
    for each, storages in operation2storages.items():
        (stored if each.name in _STORES else read).update(storages)
    shared = stored if with_stores else stored & read
    return [each for each, storages in operation2storages.items() if storages & shared]


def _may_wait(operation: Operation) -> bool:
    """Whether a program could wait for another by this operation, as it does for a lock."""
    if operation.name in ("tt.atomic_cas", "tt.atomic_rmw"):
        return operation.results[0] not in operation.last_uses
    return "isVolatile = true" in operation.text or operation.name == "tt.elementwise_inline_asm"


class _Record(NamedTuple):
    """The active lanes of one access by a batch of programs, each with its linear program id."""

    operation: Operation
    addresses: Lanes
    programs: Lanes
    is_certain: bool


class _Recorder(Evaluator):
    """Lists the addresses of some accesses.

    Attributes:
        records: In the order in which each program makes them.
        unlisted: The accesses through a TMA descriptor, of which only the corners are known.
    """

    def __init__(self, kernel: BoundKernel, watched: Sequence[Operation]) -> None:
        super().__init__(kernel, _MOST_WORK)
        self._watched, self._lanes = set(watched), 0
        self.records: list[_Record] = []
        self.unlisted = {each for each in watched if "descriptor" in each.name}

    def note_lanes(
        self, operation: Operation, pointer: Value, active: Lanes, is_certain: bool
    ) -> None:
        if operation not in self._watched:
            return
        programs = np.ravel_multi_index(tuple(self.ids), self.kernel.grid, order="F")
        addresses, programs, active = np.broadcast_arrays(pointer.machine, programs, active)
        self.records.append(_Record(operation, addresses[active], programs[active], is_certain))
        self._lanes += self.records[-1].addresses.size
        if self._lanes > _MOST_LANES:
            raise TooMuchWork


class _Lanes(NamedTuple):
    """The lanes of several records, each with the number of its record."""

    addresses: Lanes
    programs: Lanes
    numbers: Lanes


def _joined(records: Sequence[_Record], *, stores: bool) -> _Lanes | None:
    """Join the stores, or all else. A wide element counts as several of the narrowest size."""
    sizes = [each.operation.types[0].itemsize for each in records]

    def parts() -> Iterator[tuple[Lanes, Lanes, Lanes]]:
        for number, (each, size) in enumerate(zip(records, sizes, strict=True)):
            if (each.operation.name in _STORES) == stores:
                for offset in range(0, size, min(set(sizes))):
                    yield (
                        each.addresses + offset,
                        each.programs,
                        np.full(len(each.programs), number),
                    )

    columns = [np.concatenate(column) for column in zip(*parts(), strict=True)]
    return _Lanes(*columns) if columns else None


def _first_conflict(
    kernel: BoundKernel, records: Sequence[_Record], *, stores_only: bool
) -> Conflict | None:
    """Find a lane whose address another program stores to: among the stores, or among the rest."""
    stores = _joined(records, stores=True)
    others = stores if stores_only else _joined(records, stores=False)
    if stores is None or others is None:
        return None
    order = np.lexsort((stores.numbers, stores.programs, stores.addresses))
    stores = _Lanes(*(column[order] for column in stores))
    first = np.searchsorted(stores.addresses, others.addresses)
    last = np.searchsorted(stores.addresses, others.addresses, "right") - 1
    found = np.flatnonzero(first <= last)
    # The stores to one address are sorted by program, so another's is at one end if there is any.
    first, last, own = first[found], last[found], others.programs[found]
    rivals = np.where(stores.programs[first] != own, first, last)
    conflicts = stores.programs[rivals] != own
    if not stores_only and conflicts.any():
        is_load = np.array([each.operation.name in READS for each in records])[
            others.numbers[found]
        ]
        conflicts &= ~(is_load & _follows_own_store(stores, first, own, others.numbers[found]))
    if not conflicts.any():
        return None
    lane, rival = found[conflicts.argmax()], rivals[conflicts.argmax()]

    def touch(lanes: _Lanes, at: int) -> Touch:
        x, y, z = map(int, np.unravel_index(lanes.programs[at], kernel.grid, order="F"))
        return Touch(records[lanes.numbers[at]].operation, (x, y, z))

    store, address = touch(stores, rival), int(others.addresses[lane])
    buffer = accesses.nearest(address, kernel.reachable(store.operation.operands[:1]))
    element = (address - buffer.address) // store.operation.types[0].itemsize
    return Conflict(store, touch(others, lane), buffer, element)


def _follows_own_store(stores: _Lanes, first: Lanes, programs: Lanes, numbers: Lanes) -> Lanes:
    """Return the lanes whose program has stored to their address already.

    If all programs store one value, each reads that back, whatever the others do. `first` is the
    place of the first store to each lane's address.
    """
    count = int(max(stores.programs.max(), programs.max())) + 1
    keys = np.searchsorted(stores.addresses, stores.addresses) * count + stores.programs
    wanted = first * count + programs
    at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.asarray((keys[at] == wanted) & (stores.numbers[at] < numbers))
