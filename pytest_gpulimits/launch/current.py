"""Reach the running pytest session from the layers below hooks/, or without a fixture."""

import tempfile
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from ..exceptions import is_explained

if TYPE_CHECKING:
    from .device import Device

__tracebackhide__ = is_explained


class Rerun(NamedTuple):
    """What the attempt before left for a test that is being run again in a new process.

    death: how that attempt's process was killed, or None if the test asked for the rerun.
    timed_out, stack: whether --gpu-timeout killed it, and its Python stacks at the end.
    """

    note: Any
    death: str | None
    timed_out: bool = False
    stack: str = ""


@cache
def scratch_folder() -> Path:
    """Return this process's folder for reproducers, for a run that has no cache of pytest's."""
    return Path(tempfile.mkdtemp(prefix="gpulimits-"))


class Invocation(NamedTuple):
    """How to run the running test in another process.

    python: the interpreter, and its flags.
    argv, args: `sys.argv`, and pytest's own arguments.
    directory, environment, path: as they were before any conftest.py ran.
    file, nodeid: the test's.
    """

    python: list[str]
    argv: list[str]
    args: list[str]
    directory: Path
    environment: dict[str, str]
    path: list[str]
    file: str
    nodeid: str


@dataclass(eq=False, repr=False)
class CheckLog:
    """What the calls of `gpu_check` in one attempt at a test share with its run.

    trials: their verdicts, for the run record.
    strict: whether --gpu-strict is set.
    show: prints a line of progress, if pytest's verbosity is at least the number given.
    unfenced: gives a block with no fence, for a check that lays arrays out itself.
    known: the ids of the findings that must not fail the test.
    note: the first launch of theirs that ROCm would refuse, in words.
    folder: makes and gives the folder for the test's reproducers.
    running: gives a block for one run, from its probe and its title. A long check prints those.
    journals, begun: what the checks remember across a fault. See checks/run/journal.py.
    """

    trials: list[Any] = field(default_factory=list)
    strict: bool = False
    show: Callable[[str, int], None] = field(default=lambda line, verbosity: None)
    unfenced: Callable[[], AbstractContextManager[None]] = field(default=nullcontext)
    known: Collection[str] = ()
    note: str | None = None
    folder: Callable[[], Path] = field(default=scratch_folder)
    running: Callable[[str, str], AbstractContextManager[None]] = field(
        default=lambda probe, what: nullcontext()
    )
    journals: dict[object, Any] = field(default_factory=dict)
    begun: list[object] = field(default_factory=list)


class PytestRun(Protocol):
    """What a pytest run offers to the code that its tests call. The functions below describe it."""

    def provide_device(self) -> "Device": ...
    def claimed_vram(self) -> int: ...
    def check_log(self) -> CheckLog | None: ...
    def reservable(self) -> int: ...
    def reserving(self, nbytes: int) -> AbstractContextManager[bool]: ...
    def timeout(self) -> float | None: ...
    def invocation(self) -> Invocation | None: ...
    def previous_attempt(self) -> Rerun | None: ...
    def rerun_in_new_process(self, note: object) -> None: ...
    def rerun_if_killed(self, note: object) -> None: ...


# The runs in this process, innermost last. There are several when a test calls `pytest.main`.
runs: list[PytestRun] = []
# The `DryRun` of each that has --gpu-dry-run. That class is in a higher layer.
dry_runs: list[Any] = []


def get_device() -> "Device":
    """Return what `gpu_device` gives. Outside pytest, that is the first GPU or the emulator."""
    return runs[-1].provide_device() if runs else _standalone()


def claimed_vram() -> int:
    """Return the bytes of device memory reserved for the running test, or 0 outside a test."""
    return runs[-1].claimed_vram() if runs else 0


def check_log() -> CheckLog:
    """Return the running GPU test's log, or outside one a new log that nobody reads."""
    return (runs[-1].check_log() if runs else None) or CheckLog()


def reservable() -> int:
    """Return the most device memory that `reserving` could grant.

    That is the test's `vram` if it has one, and otherwise what the device and --gpu-memory allow.
    """
    if runs:
        return runs[-1].reservable()
    from .device import machine_of

    return machine_of(_standalone()).usable_memory() or 0


def reserving(nbytes: int) -> AbstractContextManager[bool]:
    """Claim device memory for the running test inside a `with` block, waiting for other claims.

    The block gets False if the memory cannot be had. It must free its arrays before it ends.
    The wait does not count toward --gpu-timeout.
    """
    return runs[-1].reserving(nbytes) if runs else nullcontext(nbytes <= reservable())


def timeout() -> float | None:
    """Return the run's --gpu-timeout in seconds, or None if it has none, or outside pytest."""
    return runs[-1].timeout() if runs else None


def invocation() -> Invocation | None:
    """Return how to run the running test in another process. None outside a test, or in a rank."""
    return runs[-1].invocation() if runs else None


def previous_attempt() -> Rerun | None:
    """Return the note that the running test left for itself in an earlier process, if any."""
    return runs[-1].previous_attempt() if runs else None


def rerun_in_new_process(note: object) -> None:
    """End this attempt by a BaseException, and run the test again with a picklable note.

    This returns if that cannot be done: outside pytest, in a rank, or after 50 reruns.
    """
    if runs:
        runs[-1].rerun_in_new_process(note)


def rerun_if_killed(note: object) -> None:
    """If the process crashes or times out from now on, run the test again with this note.

    None withdraws that. Each call restarts --gpu-timeout. It has no effect without a supervisor.
    """
    if runs:
        runs[-1].rerun_if_killed(note)


@cache
def _standalone() -> "Device":
    # Imported late, since the plugin loads this module in runs that never touch a device.
    from ..machine.machine import Machine
    from .device import Device

    return Device(Machine())
