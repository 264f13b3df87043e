"""What one run knows of its GPU tests. docs/reports.md describes the file that holds it."""

from dataclasses import dataclass, field
from typing import Literal

Outcome = Literal["passed", "failed", "error", "skipped", "xfailed", "xpassed", "not run"]
SkipKind = Literal["too small", "busy", "rule", "no GPU", "other"]


@dataclass(frozen=True)
class MachineRecord:
    """A host and its device, as one process saw them. Sizes are bytes."""

    host: str
    name: str  # "no GPU" where there was neither one nor the emulator.
    arch: str | None = None
    vendor: str | None = None
    emulated: bool = False
    total_memory: int | None = None  # After --gpu-memory.
    usable_memory: int | None = None
    driver: str | None = None
    runtime: str | None = None
    launch_limits: str | None = None


@dataclass(frozen=True)
class TestRecord:
    id: str
    machine: int  # An index into the run's machines.
    outcome: Outcome  # "not run" is for the test that an interruption cut short.
    skip: SkipKind | None = None
    reason: str | None = None  # Of a skip or an xfail, or a failure's first line.
    need: int | None = None  # The bytes that its vram guard names.
    peak: int | None = None  # The most device memory that it had allocated at once.
    left: int | None = None  # What it left allocated.
    wait: float = 0  # Seconds, for memory, before `start`.
    fault: str | None = None
    start: float = 0  # Seconds since the epoch.
    stop: float = 0


@dataclass(frozen=True)
class RunRecord:
    started: float
    complete: bool  # False if the run ended before all its tests had: by Ctrl-C, or by -x.
    machines: list[MachineRecord] = field(default_factory=list)
    tests: list[TestRecord] = field(default_factory=list)
