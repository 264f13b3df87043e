"""The run record: the results of one run's GPU tests. docs/reports.md describes its file."""

from dataclasses import dataclass, field
from typing import Literal

Outcome = Literal["passed", "failed", "error", "skipped", "xfailed", "xpassed", "not run"]
SkipKind = Literal["too small", "busy", "rule", "no GPU", "other"]
Verdict = Literal["passed", "failed", "refused", "not checked"]
NeedSource = Literal["marker", "rule"]
MissKind = Literal[
    "not reached", "no result", "crashed in set-up", "skipped at collection", "error at collection"
]


@dataclass(frozen=True)
class MachineRecord:
    """A host and its device, as one process saw them. Sizes are bytes."""

    host: str
    name: str  # The device's name, or "no GPU" if there was no GPU and no emulator.
    arch: str | None = None
    vendor: str | None = None
    emulated: bool = False
    total_memory: int | None = None  # As limited by --gpu-memory.
    usable_memory: int | None = None
    driver: str | None = None
    runtime: str | None = None
    launch_limits: str | None = None
    dry_run: bool = False  # Launches were evaluated and not run, so no test ran on hardware.
    fenced: bool = False  # Every allocation was poisoned, and ended at an unmapped page.
    uuid: str | None = None  # The card's, which shows that two runs shared it.


@dataclass(frozen=True)
class TrialRecord:
    """One call of an op that `gpu_check` made, or could not make."""

    probe: str
    what: str
    verdict: Verdict
    reason: str | None = None
    elements: int | None = None  # The size of the largest array that the op was run on.
    check: int = 0  # Which of the test's calls of gpu_check it belongs to.
    op: str = ""  # The op's name. Version 2 lacks it.
    evaluated: bool = False  # Its launches were evaluated and not made.
    message: str | None = None  # For a failure: the reason, with the smallest input that fails.
    reproducer: str | None = None  # For a failure: a script that shows it.


@dataclass(frozen=True)
class FindingRecord:
    """One cause of failure that `gpu_check` found, however many trials reached it."""

    id: str
    reason: str  # What goes wrong, where, and for which call.
    nbytes: int = 0  # The memory of the arrays of the smallest call that fails.
    everyday: bool = False  # It gives wrong results at an everyday size.
    known: NeedSource | None = None  # What lists it among the test's known findings.
    op: str = ""
    scope: str = ""  # The op's full name, unless the id names a line, which many ops may reach.
    other_ids: tuple[str, ...] = ()  # Those that it has on a device that cannot name its line.
    message: str | None = None
    reproducer: str | None = None


@dataclass(frozen=True)
class ReservationRecord:
    """Memory that a test reserved while it ran, after a `wait` of that many seconds.

    It was held from `start` to `stop`, which are equal if it was refused.
    """

    need: int
    wait: float
    start: float
    stop: float


@dataclass(frozen=True)
class TestRecord:
    """One GPU test's result. Sizes are bytes."""

    id: str
    machine: int  # An index into the run's machines.
    outcome: Outcome  # "not run" if the run was interrupted during this test.
    skip: SkipKind | None = None
    reason: str | None = None  # The reason for a skip or an xfail, or a failure in one line.
    need: int | None = None  # The memory that its vram marker asks for.
    peak: int | None = None  # The most device memory that it had allocated at once.
    left: int | None = None  # The device memory that it left allocated.
    wait: float = 0  # The seconds that it waited for memory: before `start`, and to reserve more.
    fault: str | None = None
    start: float = 0  # Seconds since the epoch.
    stop: float = 0
    ran: bool | None = None  # Whether its body ran to a result. None in version 1, which lacks it.
    case: int = 0  # Tells apart the tests that pytest gave one id.
    need_from: NeedSource | None = None
    trials: tuple[TrialRecord, ...] = ()
    message: str | None = None  # All that pytest prints of its failures.
    whole: bool = False  # It asked for the whole card, with vram("all"). Its `need` is then None.
    reservations: tuple[ReservationRecord, ...] = ()
    uses_gpu_check: bool = False  # It asks for that fixture, though it may have made no trial.
    findings: tuple[FindingRecord, ...] = ()
    gone: tuple[str, ...] = ()  # The known findings that did not occur, though their trials ran.


@dataclass(frozen=True)
class MissedRecord:
    """A selected GPU test that has no result, or a module whose tests were not collected."""

    id: str
    kind: MissKind
    reason: str | None = None
    case: int = 0
    message: str | None = None
    uses_gpu_check: bool = False


@dataclass(frozen=True)
class FailureRecord:
    """A test that failed and is no GPU test."""

    id: str
    reason: str | None = None
    message: str | None = None


@dataclass(frozen=True)
class RunRecord:
    """One pytest run. `started` is in seconds since the epoch."""

    started: float
    complete: bool  # False if the run stopped early, as with Ctrl-C or -x.
    machines: list[MachineRecord] = field(default_factory=list)
    tests: list[TestRecord] = field(default_factory=list)
    missed: list[MissedRecord] = field(default_factory=list)
    other_failures: int = 0  # How many tests failed that are no GPU tests.
    failed_outside: list[FailureRecord] = field(default_factory=list)  # Those tests.
    # When a later run began that has not replaced this record. All else here is from before that.
    superseded: float | None = None
