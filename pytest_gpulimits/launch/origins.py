"""Tell the user's own CUDA kernels from those of vendors' libraries, frameworks and Triton.

A kernel's name says little: cuBLAS has `gemv2T_kernel`. The library that launches it says more.
"""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from ctypes import byref, c_int, c_void_p
from dataclasses import dataclass
from typing import NamedTuple

from ..hardware.native import callers
from ..hardware.native.cuda import loaded_drivers
from ..hardware.native.cupti import DriverLaunch

# The source of the kernel that `gpu_device.kernel` is launching.
_source_in_launch: ContextVar[str | None] = ContextVar("source_in_launch", default=None)

_SHARED_SIZE_BYTES = 1  # A CUfunction_attribute.

_CUPTI = re.compile(r"/libcupti[^/]*$")
_DRIVER = re.compile(r"/(?:libcupti|libcuda|libcudart)[-.][^/]*$")
_VENDORS = re.compile(
    r"/lib(?:cublas|cudnn|cufft|curand|cusolver|cusparse|cutensor|cudss|nccl|npp|nvjpeg|nvshmem"
    r"|magma|torch|c10)[^/]*$|/jaxlib/|/jax_plugins/|/jax_cuda\w+/"
    r"|triton_launcher"
)
_CUPY = re.compile(r"/(?:cupy|cupyx|cupy_backends)/")
_CUPY_RAW_KERNEL = re.compile(r"/cupy/_core/raw\.")
# Templates of vendors and frameworks, which are compiled into the user's own library.
_VENDORS_SYMBOL = re.compile(r"_ZN(?:3cub|6thrust|7cutlass|2at6native)|cupyx?_|triton_")


class OwnKernel(NamedTuple):
    """One of the user's kernels: its name as the driver has it, and its source if that is known."""

    symbol: str
    source: str | None = None
    is_from_cupy: bool = False


@dataclass
class _Sighting:
    """A kernel's first launch. `package` is that of the innermost frame of Python."""

    launch: DriverLaunch
    stack: list[int]
    package: str
    source: str | None


class KernelOrigins:
    """Notes where each kernel is launched from."""

    def __init__(self) -> None:
        self._symbol2first: dict[str, _Sighting] = {}

    def note(self, launch: DriverLaunch) -> None:
        """This runs inside CUPTI's callback, so it must not call the driver."""
        if first := self._symbol2first.get(launch.symbol):
            first.launch = max(first.launch, launch, key=lambda each: each.shared_bytes)
            return
        stack, source = callers.return_addresses(), _source_in_launch.get()
        self._symbol2first[launch.symbol] = _Sighting(launch, stack, _calling_package(), source)

    def own(self) -> list[OwnKernel]:
        """Return the user's own kernels, in the order of their first launches."""
        found = []
        for symbol, first in self._symbol2first.items():
            libraries = _launching_libraries(callers.libraries_at(first.stack))
            if first.source is not None:
                found.append(OwnKernel(symbol, first.source))
            elif is_own(symbol, libraries, first.package):
                found.append(OwnKernel(symbol, is_from_cupy=bool(_CUPY.search(libraries[0]))))
        return found

    def uses_shared_memory(self, kernel: OwnKernel) -> bool:
        """Ask the driver, which must not have faulted. If it does not say, assume that it does."""
        launch = self._symbol2first[kernel.symbol].launch
        return bool(launch.shared_bytes) or _static_shared_bytes(launch.function) != 0


recordings: list[KernelOrigins] = []  # That of each open `noting_origins`.


@contextmanager
def noting_origins() -> Iterator[KernelOrigins]:
    """Note each launch that a `LaunchLog` hears of within the block."""
    origins = KernelOrigins()
    recordings.append(origins)
    try:
        yield origins
    finally:
        recordings.remove(origins)


@contextmanager
def launching(source: str) -> Iterator[None]:
    """Say that the kernel which is launched within the block was compiled from `source`."""
    token = _source_in_launch.set(source)
    try:
        yield
    finally:
        _source_in_launch.reset(token)


def is_own(symbol: str, libraries: Sequence[str], package: str) -> bool:
    """`libraries` are those of the frames that called the driver, innermost first."""
    if not libraries or _VENDORS_SYMBOL.match(symbol) or _VENDORS.search(libraries[0]):
        return False
    if _CUPY.search(libraries[0]):
        return package not in ("cupy", "cupyx") and any(map(_CUPY_RAW_KERNEL.search, libraries))
    return package != "triton"


def _launching_libraries(stack: Sequence[str]) -> list[str]:
    """Drop the frames of our callback, of CUPTI, of the driver and of the runtime."""
    callback = next((n for n, path in enumerate(stack) if _CUPTI.search(path)), len(stack))
    return [path for path in stack[callback:] if not _DRIVER.search(path)]


def _calling_package() -> str:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("pytest_gpulimits."):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def _static_shared_bytes(function: int) -> int | None:
    """A launch takes either a CUfunction or a CUkernel, and each has a query of its own."""
    size, device = c_int(), c_int()
    query = byref(size), _SHARED_SIZE_BYTES, c_void_p(function)
    for driver in loaded_drivers():
        if driver.succeeds("FuncGetAttribute", *query):
            return size.value
        if driver.succeeds("CtxGetDevice", byref(device)) and driver.succeeds(
            "KernelGetAttribute", *query, device
        ):
            return size.value
    return None
