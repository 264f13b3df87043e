"""Describe a launch that another card would refuse, and find the line that made it."""

import math
import re
import sys
import traceback
from dataclasses import dataclass, replace
from pathlib import Path

from ..hardware.native.callers import libraries_at, return_addresses
from ..hardware.native.cupti import demangle
from ..hardware.specs.profiles import ARCHS, HOST
from ..hardware.specs.records import DeviceInfo
from ..hardware.specs.vendors import AMD, ROCM_MAX_THREADS
from ..sources import Site, StackLine, is_installed, stack_from, users_line
from .current import check_log
from .planner import CapPolicy, Launch, plan

_MAX_NAME_LENGTH = 400

# These ask the driver itself which GPU it has, and would choose other kernels on another card.
_SELF_TUNING_LIBRARIES = re.compile(
    r"lib(torch_cuda|cublas|cudnn|cudss|cufft|cusolver|cusparse|cutensor|nccl)|xla_cuda"
)
_SELF_TUNING_MODULES = "triton.runtime", "triton.compiler", "torch._inductor.runtime"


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


@dataclass(frozen=True)
class OverfullLaunch:
    """A launch with more dynamic shared memory than `card` has. `str()` gives the message."""

    kernel: str
    shared_bytes: int
    card: DeviceInfo
    origin: str

    def __str__(self) -> str:
        return (
            f"{shortened(self.kernel)} was launched with {self.shared_bytes:,} bytes of dynamic "
            f"shared memory\n  at {self.origin}\n"
            f"  the limit on {self.card.name} is {ARCHS[self.card.arch].shared_bytes:,}. "
            "C++ code that asks the driver sees the real GPU, and may choose another size there."
        )


def is_chosen_for_the_real_gpu() -> bool:
    """Whether the launch that this thread is making would be another one on another card.

    That holds for the vendor's libraries and the frameworks' own kernels. It holds for Triton's
    too, which are judged by compiling them for the card.
    """
    frames = traceback.walk_stack(sys._getframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    if any(name.startswith(_SELF_TUNING_MODULES) for name in modules):
        return True
    paths = libraries_at(return_addresses())
    return any(_SELF_TUNING_LIBRARIES.match(Path(path).name) for path in paths)


def note_if_rocm_refuses(kernel: str, launch: Launch, device: DeviceInfo) -> None:
    """Leave a note on the running test if HIP would refuse or wrap a launch that `device` takes."""
    axis = OversizedLaunch(kernel, launch, "").axis
    if axis is None or device.limits.total_threads or (log := check_log()).note:
        return
    name, threads = "xyz"[axis], launch.grid[axis] * launch.block[axis]
    option = "--gpu-launch-limits=rocm" if device.emulated else "--gpu-audit=rocm"
    log.note = (
        f"{shortened(demangle(kernel))} is launched with grid {launch.grid} and block "
        f"{launch.block}. HIP would refuse or wrap that, as grid.{name} * block.{name} is "
        f"{threads:,} and its limit is {ROCM_MAX_THREADS:,}; {option} makes it a failure"
    )


def shortened(kernel: str) -> str:
    """Return a kernel's name, cut short if its template arguments run on."""
    return kernel[:_MAX_NAME_LENGTH] + "..." * (len(kernel) > _MAX_NAME_LENGTH)


def origin(test_thread: int) -> str:
    """Return "path:line: source" for the user's line, outside any installed library.

    If the calling thread has no such line, as with torch's backward thread, the stack of
    `test_thread` is searched.
    """
    for innermost in (sys._getframe(1), sys._current_frames().get(test_thread)):
        if found := users_line(filter(_is_in_project, stack_from(innermost))):
            site = Site.in_python(found.function, found.path, found.line)
            return f"{site.place}: {site.text}"
    return "an unknown line (no user code is on the stack)"


def _is_in_project(line: StackLine) -> bool:
    # pytest's assertion rewriting adds this global, even to tests that are installed.
    is_test = hasattr(sys.modules.get(line.module), "@py_builtins")
    return is_test or not (is_installed(line.path) or line.path.startswith("<"))
