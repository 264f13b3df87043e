"""Name the kernel, from any library, that faulted or whose launch the driver refused."""

import linecache
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..hardware.native.cupti import DriverLaunch, demangle, listening
from ..hardware.native.loading import load_first
from ..hardware.native.runtime import CAPTURE_ERRORS
from ..hardware.specs.records import DeviceInfo
from ..sources import short_path, stack_from, users_line
from . import origins, planner
from .audit import shortened

SHARED_MEMORY = "shared-memory"  # The short name of that limit.
_DEFAULT_SHARED_BYTES = 48 * 2**10  # What a block gets on every NVIDIA card, unless it opts in.
_MOST_KEPT = 4096  # Launches in a log.
_MOST_LISTED = 5  # Launches in a message.
_NO_CONTEXT = 201  # CUDA_ERROR_INVALID_CONTEXT
_BAD_LAUNCH_CODES = 1, 701, 720  # An invalid value; too many resources; too many blocks at once.

Line = tuple[str, int]  # A file, and a line number.


class LoggedLaunch(NamedTuple):
    """A launch that the driver was asked to make.

    symbol: the kernel's name as the driver has it, which for C++ is mangled.
    origin: the line of Python that made the launch, if there is one.
    """

    symbol: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int
    origin: Line | None

    def describe(self, verb: str, why: str = "") -> str:
        """Return the kernel's name, `verb` and the sizes, and then the line that launched it."""
        name = shortened(demangle(self.symbol))
        text = f"{name} {verb} with grid {self.grid} and block {self.block}{why}"
        return text + quoted(self.origin)


class LaunchLog:
    """Records launches, as CUPTI reports them.

    The driver reports a fault long after its launch. To tell which kernel faulted, the log can wait
    for the device before and after each launch. That hides races between streams.

    Attributes:
        faulted: The launch whose kernel faulted, if the log waited for it.
        _synchronize: cuCtxSynchronize, the only driver function that the log calls. None if it
            does not wait.
        _thread: The thread that made the log. Its stack names a launch that is made on another.
        _launches: The latest launches.
        _unchecked: The latest of those that the driver accepted, and that were not waited for.
        _thread2launch: The launch that each thread is making.
        _refused: The last launch that the driver refused.
        _after_fault: The first launch before which the device had faulted already.
    """

    def __init__(self, device: DeviceInfo, synchronize: Callable[[], int] | None) -> None:
        self._device, self._synchronize = device, synchronize
        self._thread = threading.get_ident()
        self._launches: deque[LoggedLaunch] = deque(maxlen=_MOST_KEPT)
        self._unchecked: deque[LoggedLaunch] = deque(maxlen=_MOST_KEPT)
        self._thread2launch: dict[int, LoggedLaunch] = {}
        self.faulted: LoggedLaunch | None = None
        self._refused: LoggedLaunch | None = None
        self._after_fault: LoggedLaunch | None = None

    @property
    def launches(self) -> list[LoggedLaunch]:
        """The latest 4,096 launches, oldest first. Those that the driver refused are among them."""
        return list(self._launches)

    def before(self, launch: DriverLaunch, *, capturing: bool) -> None:
        for recording in origins.recordings:
            recording.note(launch)
        sizes = launch.grid, launch.block, launch.shared_bytes
        logged = LoggedLaunch(launch.symbol, *sizes, python_line(self._thread))
        self._launches.append(logged)
        self._thread2launch[threading.get_ident()] = logged
        if not capturing and self._meets_first_fault():
            self._after_fault = logged

    def after(self, code: int, *, capturing: bool) -> None:
        launch = self._thread2launch.pop(threading.get_ident(), None)
        if launch is None:
            return
        if code in _BAD_LAUNCH_CODES:
            self._refused = launch
        if code or self.faulted or self._after_fault:
            return
        if capturing or not self._synchronize:
            self._unchecked.append(launch)
        elif self._meets_first_fault():
            self.faulted = launch

    def _meets_first_fault(self) -> bool:
        """Wait for the device, if the log does. Return whether it has newly faulted."""
        if not self._synchronize or self.faulted or self._after_fault:
            return False
        return self._synchronize() not in (0, _NO_CONTEXT, *CAPTURE_ERRORS)

    def take_launches(self) -> list[LoggedLaunch]:
        """Return `launches`, and forget them."""
        return [self._launches.popleft() for _ in range(len(self._launches))]

    def fault_notes(self) -> list[str]:
        """After a fault, describe its kernel, or else the launches that may have caused it."""
        if self.faulted:
            return [self.faulted.describe("was running")]
        notes = []
        if self._after_fault:
            where = quoted(self._after_fault.origin, "before the launch at")
            notes.append(f"a copy, a fill or a graph faulted{where}")
        if self._unchecked:
            notes.append(
                "these launches were not waited for, so any of them may have faulted:\n"
                + listed(self._unchecked)
            )
        return notes

    @property
    def broken_limit(self) -> str | None:
        """The short name of the limit that the refused launch broke, if that is known."""
        refused = self._refused
        if refused is None:
            return None
        launch = planner.as_launch(refused.grid, refused.block)
        if limit := planner.broken_limit(launch, self._device.limits):
            return limit
        return SHARED_MEMORY if refused.shared_bytes > _DEFAULT_SHARED_BYTES else None

    def refusal_notes(self) -> list[str]:
        """Describe the launch that was refused, and the limit that it broke."""
        refused = self._refused
        if refused is None:
            return []
        launch = planner.as_launch(refused.grid, refused.block)
        why = planner.violation(launch, self._device.limits)
        if why is None and refused.shared_bytes > _DEFAULT_SHARED_BYTES:
            why = (
                f"it asks for {refused.shared_bytes:,} bytes of dynamic shared memory; a kernel "
                f"gets {_DEFAULT_SHARED_BYTES:,}, or with cudaFuncSetAttribute what the card has"
            )
        elif why is None:
            why = (
                "its grid and block are legal, so look at its registers and its "
                f"{refused.shared_bytes:,} bytes of dynamic shared memory"
            )
        return [refused.describe("was launched", f": {why}")]


@contextmanager
def logging_launches(device: DeviceInfo, *, wait: bool = False) -> Iterator[LaunchLog | None]:
    """Log the launches in the block, on an NVIDIA GPU. Without CUPTI the log stays empty.

    With `wait`, each launch is synchronous, so that the log can name a kernel that faults.
    """
    driver = load_first(["libcuda.so.1"])
    if driver is None:
        yield None
        return
    log = LaunchLog(device, driver.cuCtxSynchronize if wait else None)
    with listening(device.driver_version, log):
        yield log


def listed(launches: Iterable[LoggedLaunch]) -> str:
    """Describe the last few different launches, in order, and count the rest."""
    different = list(dict.fromkeys(reversed(list(launches))))[::-1]
    lines = [each.describe("was launched") for each in different[-_MOST_LISTED:]]
    if len(different) > _MOST_LISTED:
        lines.append(f"and {len(different) - _MOST_LISTED:,} more before those")
    return "\n".join(lines)


def python_line(thread: int) -> Line | None:
    """Return the user's line on this thread, or else on `thread`."""
    found = users_line(stack_from(sys._getframe()))
    found = found or users_line(stack_from(sys._current_frames().get(thread)))
    return (found.path, found.line) if found else None


def quoted(origin: Line | None, words: str = "launched at") -> str:
    """Return a further line for a message, with the place and its source, if the place is known."""
    if origin is None:
        return ""
    path, line = origin
    return f"\n  {words} {short_path(path)}:{line}: {linecache.getline(path, line).strip()}"
