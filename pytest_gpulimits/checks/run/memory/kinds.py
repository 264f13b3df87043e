"""The kinds of memory that a variation can ask for. Each is data, and opens its allocator."""

from dataclasses import dataclass, field

from ....launch.device import Device
from .allocators import HollowRows, PoisoningAllocator, RunAllocator
from .fenced import FencedAllocator
from .guarded import GuardedAllocator

# A field that is left out of a repr is left out of `Variation.key`, which names a run.


@dataclass(frozen=True)
class RealMemory:
    """The framework's own memory. The first `poison_bytes` that the op allocates are poison."""

    poison_bytes: int = field(default=0, repr=False)

    def open(self, device: Device) -> RunAllocator:
        return RunAllocator(device, self.poison_bytes)


@dataclass(frozen=True)
class PoisonedMemory:
    """All that the op allocates starts as poison, even inside a framework's own operators."""

    def open(self, device: Device) -> RunAllocator:
        return PoisoningAllocator(device)


@dataclass(frozen=True)
class GuardedMemory:
    """Each array lies between guard zones.

    Attributes:
        poisons: Whether zones, gaps and new arrays hold poison, and a write to a zone is a fault.
            If not, they hold zeros, which only absorb stray accesses.
        reach: The size of an argument's zones, as a multiple of its own.
        zeroed: The arguments whose zones hold zeros even so.
        allocations: Whether what the op allocates gets zones too.
    """

    poisons: bool = True
    reach: int = 1
    zeroed: tuple[str, ...] = ()
    allocations: bool = True

    def open(self, device: Device) -> RunAllocator:
        return GuardedAllocator(device, self.reach, self.poisons, self.zeroed, self.allocations)


@dataclass(frozen=True)
class FencedMemory:
    """The argument of that name ends at an unmapped page. None means all that the op allocates."""

    name: str | None

    def open(self, device: Device) -> RunAllocator:
        return FencedAllocator(device, self.name)


@dataclass(frozen=True)
class WindowedMemory:
    """Only `windows` of an axis of `rows` rows have memory of their own. See `HollowRows`."""

    rows: int
    windows: tuple[range, ...] = field(repr=False)
    budget: int = field(repr=False)
    slabs: frozenset[int] = frozenset({1})

    def open(self, device: Device) -> RunAllocator:
        return HollowRows(device, self.rows, self.windows, self.slabs, self.budget)


MemoryKind = RealMemory | PoisonedMemory | GuardedMemory | FencedMemory | WindowedMemory
