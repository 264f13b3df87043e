"""Name the kernel, from any library, that faulted or whose launch the driver refused."""

import linecache
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NamedTuple

from ..hardware.native.cupti import DriverLaunch, demangle, listening
from ..hardware.native.loading import load_first
from ..hardware.native.stream_marks import StreamMarks
from ..hardware.specs.records import DeviceInfo
from . import planner
from .audit import shortened

# The packages whose frames are skipped in looking for the op's own line of Python.
FRAMEWORKS = {"pytest_gpulimits", "torch", "triton", "cupy", "cupyx", "jax", "jaxlib"}
_PLUMBING = FRAMEWORKS | sys.stdlib_module_names
_MOST_KEPT = 2**14  # Far more launches than the driver lets wait.
_BAD_LAUNCH_CODES = 1, 701, 720  # An invalid value; too many resources; too many blocks at once.

Line = tuple[str, int]  # A file, and a line number.


class _Launch(NamedTuple):
    """A launch, and the file and line of Python that made it, if there is one."""

    call: DriverLaunch
    origin: Line | None


class LaunchLog:
    """Follows the launches of one call of an op.

    A fault is reported long after its launch, and waiting after each launch would hide races. So
    each stream writes a launch's number to host memory before it runs the kernel, and 0 after.

    Attributes:
        _thread: The thread that calls the op. Its stack names a launch that is made on another.
        _number2launch, _count: The latest launches, and how many there have been.
        _thread2launch: The launch that each thread is making.
        _refused: The last launch that the driver refused.
    """

    def __init__(self, device: DeviceInfo, marks: StreamMarks) -> None:
        self._device, self._marks, self._thread = device, marks, threading.get_ident()
        self._number2launch: dict[int, _Launch] = {}
        self._count = 0
        self._thread2launch: dict[int, _Launch] = {}
        self._refused: _Launch | None = None

    def before(self, call: DriverLaunch) -> None:
        number = self._count = self._count + 1
        launch = _Launch(call, python_line(self._thread))
        self._number2launch[number] = self._thread2launch[threading.get_ident()] = launch
        self._number2launch.pop(number - _MOST_KEPT, None)
        self._marks.mark(call.stream, number)

    def after(self, code: int) -> None:
        if launch := self._thread2launch.pop(threading.get_ident(), None):
            self._marks.mark(launch.call.stream, 0)
            if code in _BAD_LAUNCH_CODES:
                self._refused = launch

    def fault_notes(self) -> list[str]:
        """Describe the kernels that had begun, and not ended, when the GPU faulted."""
        running = filter(None, map(self._number2launch.get, self._marks.reached()))
        return [describe(*each, "was running") for each in running]

    def refusal_notes(self) -> list[str]:
        """Describe the launch that was refused, and the limit that it broke."""
        if self._refused is None:
            return []
        call = self._refused.call
        launch = planner.as_launch(call.sizes[:3], call.sizes[3:])
        why = planner.violation(launch, self._device.limits) or (
            "its grid and block are legal, so look at its registers and its "
            f"{call.shared_bytes:,} bytes of dynamic shared memory"
        )
        return [describe(*self._refused, "was launched", f": {why}")]


@contextmanager
def logging_launches(device: DeviceInfo) -> Iterator[LaunchLog | None]:
    """Follow the launches in the block, on an NVIDIA GPU. Without CUPTI the log stays empty."""
    driver = load_first(["libcuda.so.1"])
    if driver is None or not hasattr(driver, "cuStreamWriteValue32_v2"):
        yield None
        return
    log = LaunchLog(device, StreamMarks(driver))
    with listening(device.driver_version, log):
        yield log


def python_line(thread: int) -> Line | None:
    """Return the innermost line outside the frameworks, on this thread or else on `thread`."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _PLUMBING:
            return frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
        if frame is None and thread not in (0, threading.get_ident()):
            frame, thread = sys._current_frames().get(thread), 0
    return None


def describe(call: DriverLaunch, origin: Line | None, verb: str, why: str = "") -> str:
    """Return the kernel's name, `verb` and the launch's sizes, and then the line that made it."""
    grid, block = tuple(call.sizes[:3]), tuple(call.sizes[3:])
    text = f"{shortened(demangle(call.symbol))} {verb} with grid {grid} and block {block}{why}"
    return text + quoted(origin)


def quoted(origin: Line | None, words: str = "launched at") -> str:
    """Return a further line for a message, with the place and its source, if the place is known."""
    if origin is None:
        return ""
    path, line = origin
    return f"\n  {words} {path}:{line}: {linecache.getline(path, line).strip()}"
