"""Build the fence's allocator from the C++ files here, and give it the driver's functions."""

import ctypes
import sys
from ctypes import c_bool, c_longlong, c_size_t, c_void_p
from pathlib import Path

from ...emulator.compiler import build
from ...exceptions import KernelError, MissingToolError, UnsupportedError
from ...hardware.specs.vendors import NVIDIA
from ...machine.machine import Machine

# The members of `Driver` in driver.h, in order: CUDA's name, and HIP's where that differs.
# None stands for a function that the vendor does not have.
_DRIVER_CALLS: tuple[tuple[str | None, ...], ...] = (
    ("MemAddressReserve",),
    ("MemCreate",),
    ("MemMap",),
    ("MemSetAccess",),
    ("MemUnmap",),
    ("MemRelease",),
    ("MemAddressFree",),
    ("MemsetD8Async",),
    ("MemsetD16Async",),
    ("MemcpyDtoHAsync_v2", "MemcpyDtoHAsync"),
    ("StreamCreate", "StreamCreateWithFlags"),
    ("StreamSynchronize",),
    ("CtxSynchronize", "DeviceSynchronize"),
    ("StreamIsCapturing",),
    ("ThreadExchangeStreamCaptureMode",),
    ("DevicePrimaryCtxRetain",),
    ("CtxGetCurrent",),
    ("CtxSetCurrent",),
    ("DeviceGetCount", "GetDeviceCount"),
    ("DeviceCanAccessPeer",),
    (None, "PeekAtLastError"),
    (None, "GetLastError"),
)


class Counts(ctypes.Structure):
    """Mirrors `Counts` in allocator.h."""

    _fields_ = tuple(
        (name, c_longlong) for name in ("allocations", "shared", "refused", "too_large", "mapped")
    )


class Damage(ctypes.Structure):
    """Mirrors `Damage` in block.h. `str()` describes it for the user."""

    _fields_ = tuple((name, c_longlong) for name in ("size", "first", "last"))

    @property
    def side(self) -> str:
        return "before the start" if self.first < 0 else "past the end"

    def __str__(self) -> str:
        size, first, last = self.size, self.first, self.last
        offsets = f"offset {first:,}" if first == last else f"offsets {first:,} to {last:,}"
        return f"a write {self.side} of an allocation of {size:,} bytes, at byte {offsets}"


def load() -> ctypes.CDLL:
    """Return the allocator's library, which is compiled on first use and then cached."""
    if sys.platform == "win32":
        raise MissingToolError("the fence does not run on Windows; use WSL")
    paths = sorted(p for p in Path(__file__).parent.iterdir() if p.suffix in (".h", ".cpp"))
    files = {path.name: path.read_text(encoding="utf-8") for path in paths}
    try:
        library = build("exports.cpp", files, ["-O1", "-pthread", "-fvisibility=hidden"])
    except MissingToolError as error:
        raise MissingToolError(str(error).replace("the host emulator", "the fence")) from None
    except KernelError as error:
        raise MissingToolError(
            "the C++ compiler cannot build the fence; set CXX to a g++ or clang++ that has "
            f"C++17. It said: {' '.join(str(error).split())[:300]}"
        ) from None
    for name in ("free", "take_damage", "torch_take_released_pool"):
        getattr(library, f"fence_{name}").restype = c_bool
    return library


def use_gpu(library: ctypes.CDLL, machine: Machine) -> None:
    """Start the driver, and have the library allocate through it."""
    names = [each[0 if machine.device.vendor == NVIDIA.name else -1] for each in _DRIVER_CALLS]
    try:
        granule = machine.virtual_memory(0).granule
        functions = [machine.driver().function(name) if name else 0 for name in names]
    except (AttributeError, UnsupportedError) as error:
        raise UnsupportedError(f"the driver cannot map memory for the fence: {error}") from None
    table = [ctypes.cast(each, c_void_p) for each in functions]
    allowance = machine.fence_allowance()
    library.fence_use_gpu((c_void_p * len(table))(*table), c_size_t(granule), c_size_t(allowance))
