"""The kinds of hardware in some run records, which are the report's columns."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..hardware.specs.sizes import format_size
from .record import MachineRecord

# Stands in for the machine of a record that names tests and no machine.
UNKNOWN = MachineRecord("an unknown host", "unknown hardware")


@dataclass(frozen=True)
class Hardware:
    """A kind of hardware, which is one column. Host and driver version are not part of it.

    `size` is the total memory as printed, so that no two columns have the same heading.
    """

    name: str
    arch: str | None
    emulated: bool
    size: str | None
    launch_limits: str | None
    dry_run: bool
    fenced: bool
    runs_on: str | None

    @classmethod
    def of(cls, machine: MachineRecord) -> "Hardware":
        size = None if machine.total_memory is None else format_size(machine.total_memory)
        return cls(
            machine.name,
            machine.arch,
            machine.emulated,
            size,
            machine.launch_limits,
            machine.dry_run,
            machine.fenced,
            machine.runs_on,
        )

    @property
    def real(self) -> bool:
        """Whether kernels ran on a physical GPU of this kind."""
        is_pretended = self.emulated or self.dry_run or self.runs_on
        return not is_pretended and self.name not in ("no GPU", UNKNOWN.name)

    @property
    def details(self) -> str:
        emulated = "emulated" if self.emulated else self.runs_on and f"run on {self.runs_on}"
        limits = self.launch_limits and f"{self.launch_limits} limits"
        dry_run, fenced = "dry run" if self.dry_run else None, "fenced" if self.fenced else None
        return ", ".join(filter(None, (dry_run, emulated, self.arch, self.size, limits, fenced)))

    def __str__(self) -> str:
        return f"{self.name} ({self.details})" if self.details else self.name


def columns_of(machines: Iterable[MachineRecord]) -> list[Hardware]:
    """Return each kind once. Real GPUs come first, largest first."""
    return list(dict.fromkeys(map(Hardware.of, sorted(machines, key=_order))))


def _order(machine: MachineRecord) -> tuple[bool, bool, int, str]:
    kind = Hardware.of(machine)
    return not kind.real, not kind.emulated, -(machine.total_memory or 0), str(kind)
