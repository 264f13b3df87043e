"""Describe a launch that exceeds ROCm's limits, and find the line that made it (--gpu-audit)."""

import linecache
import math
import sys
import sysconfig
from dataclasses import dataclass, replace
from pathlib import Path
from types import FrameType

from ..hardware.specs.profiles import HOST
from ..hardware.specs.vendors import AMD, ROCM_MAX_THREADS
from .planner import CapPolicy, Launch, plan

_MAX_NAME_LENGTH = 400


@dataclass(frozen=True)
class OversizedLaunch:
    """A launch with more threads than ROCm allows. `str()` gives the message for the user.

    `kernel` is the kernel's name, and `origin` the line of Python that launched it.
    """

    kernel: str
    launch: Launch
    origin: str

    @property
    def axis(self) -> int | None:
        """The first axis (0 to 2) on which HIP refuses or wraps grid * block.

        None if there is none: the launch then exceeds only FBGEMM's limit on the total.
        """
        sizes = zip(self.launch.grid, self.launch.block, strict=True)
        return next((n for n, (a, b) in enumerate(sizes) if a * b > ROCM_MAX_THREADS), None)

    def __str__(self) -> str:
        grid, block, axis = self.launch.grid, self.launch.block, self.axis
        if axis is None:
            threads = math.prod((*grid, *block))
            problem = f"its {threads:,} threads are legal in HIP, but FBGEMM's limit on the total"
        else:
            name, threads = "xyz"[axis], grid[axis] * block[axis]
            problem = (
                f"grid.{name} * block.{name} is {threads:,}, "
                "which HIP 6 refuses and HIP 7 wraps; the limit"
            )
        wave = ""
        if axis is None and block[0] == 32 and grid[0] * 64 > ROCM_MAX_THREADS:
            wave = ". If block.x is the warp size, then on a wave of 64 HIP refuses it too"
        legal = plan(self.launch, replace(HOST, limits=AMD.limits), CapPolicy.OVERFLOW_ONLY, "xyz")
        return (
            f"{shortened(self.kernel)} was launched with grid {grid} and block {block}\n"
            f"  at {self.origin}\n"
            f"  {problem} is {ROCM_MAX_THREADS:,}{wave}\n"
            f"  grid {legal.grid} is legal, if the kernel strides over its work. "
            "A library's ROCm build may choose another grid than it does here."
        )


def shortened(kernel: str) -> str:
    """Return a kernel's name, cut short if its template arguments run on."""
    return kernel[:_MAX_NAME_LENGTH] + "..." * (len(kernel) > _MAX_NAME_LENGTH)


def origin(test_thread: int) -> str:
    """Return "path:line: source" for the innermost frame of the user's code.

    Frames of installed libraries are skipped. If the calling thread has no user frame, as with
    torch's backward thread, the stack of `test_thread` is searched.
    """
    for innermost in (sys._getframe(1), sys._current_frames().get(test_thread)):
        frame: FrameType | None = innermost
        while frame:
            path, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
            # pytest's assertion rewriting adds this global, even to tests that are installed.
            is_test = "@py_builtins" in frame.f_globals
            if not module.startswith("pytest_gpulimits") and (is_test or not _is_installed(path)):
                return f"{path}:{frame.f_lineno}: {linecache.getline(path, frame.f_lineno).strip()}"
            frame = frame.f_back
    return "an unknown line (no user code is on the stack)"


def _is_installed(path: str) -> bool:
    """Whether the file is Python's own or a package's, in this environment or one that it sees."""
    is_pythons = path.startswith((sysconfig.get_path("stdlib"), "<"))
    return is_pythons or not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
