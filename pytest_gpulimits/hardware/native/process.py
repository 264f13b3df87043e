"""Query the CUDA and HIP libraries in this process, whichever framework loaded them."""

import ctypes
import sys
from functools import cache, lru_cache
from typing import NamedTuple

from ...exceptions import MissingToolError, UnsupportedError
from ..specs.records import DeviceError
from ..specs.vendors import AMD, NVIDIA, VENDORS, Vendor
from . import cuda
from .libraries import loaded, runtime_candidates
from .linker import load_count
from .loading import load_first
from .runtime import CAPTURE_ERRORS, NativeRuntime


class _LoadedLibraries(NamedTuple):
    """Every loaded copy of libcuda, of libcudart and of libamdhip64."""

    drivers: list[cuda.Driver]
    cudarts: list[NativeRuntime]
    hips: list[NativeRuntime]


@cache
def _runtime(vendor: Vendor, path: str) -> NativeRuntime:
    return NativeRuntime(vendor, ctypes.CDLL(path))


@lru_cache(maxsize=1)
def _open_loaded(count: object) -> _LoadedLibraries:
    """Find the loaded libraries. That takes a millisecond, so it is cached on `load_count()`."""

    def copies(vendor: Vendor) -> list[NativeRuntime]:
        return [_runtime(vendor, path) for path in loaded(vendor.runtime_pattern)]

    return _LoadedLibraries(cuda.loaded_drivers(), copies(NVIDIA), copies(AMD))


def _loaded() -> _LoadedLibraries:
    return _open_loaded(load_count())


def loaded_runtimes() -> list[NativeRuntime]:
    """Return every loaded copy of a runtime that may hold a last error."""
    drivers, cudarts, hips = _loaded()
    # Any call to libcudart initializes the driver, which would break a later fork. So libcudart is
    # left out until something else has initialized it.
    return cudarts + hips if any(map(cuda.Driver.started_devices, drivers)) else hips


def synchronize() -> DeviceError | None:
    """Wait for all GPU work that this process has launched, and return its fault, if any."""
    drivers, _, hips = _loaded()
    fault = None
    for driver in drivers:
        fault = fault or driver.synchronize()
    for hip in hips:
        for ordinal in range(hip.count_devices() or 1):  # A call waits for one device alone.
            with hip.on_device(ordinal):
                error = hip.call_if_usable("DeviceSynchronize")
            if error and error.code in CAPTURE_ERRORS:
                hip.take_last_error()  # Our call has set it, and no test is to blame.
            else:
                fault = fault or error
    return fault


def delay_stream(stream: int, ordinal: int, seconds: float) -> None:
    """Make later work on the stream with this handle wait for `seconds`. Return at once.

    It queues the system's sleep as a host function. A kernel that spins on clock64() could wait
    far too long: on a shared GPU that counter jumps back when another process faults or is killed.
    """
    if sys.platform == "win32":
        sleep, duration = ctypes.windll.kernel32.Sleep, 1e3 * seconds
    else:
        sleep, duration = ctypes.CDLL(None).usleep, 1e6 * seconds
    args = ctypes.c_void_p(stream), sleep, ctypes.c_void_p(round(duration))
    if error := call_on(ordinal, "LaunchHostFunc", *args):
        raise UnsupportedError(f"a stream cannot be made to wait: {error}")


def call_on(ordinal: int, name: str, *args: object) -> DeviceError | None:
    """Call a function that CUDA's driver and HIP share, on a device that is in use.

    `name` is the driver's, without "cu". HIP's has no version at its end.
    """
    drivers, _, hips = _loaded()
    if driver := next((each for each in drivers if ordinal in each.active_devices()), None):
        return driver.call_on(ordinal, name, *args)
    with hips[0].on_device(ordinal):  # Each device has a stream 0 of its own.
        return hips[0].call(name.removesuffix("_v2"), *args)


def use_on_this_thread(ordinal: int) -> None:
    """Let a new thread make driver calls. CUDA needs a current context, and HIP nothing."""
    for driver in _loaded().drivers:
        driver.use_on_this_thread(ordinal)


def has_context() -> bool:
    """Return whether this process has a GPU context.

    HIP cannot be asked without initializing it, so a loaded HIP library counts as a context.
    """
    drivers, _, hips = _loaded()
    return bool(hips) or any(map(cuda.Driver.active_devices, drivers))


def free_memory(vendor_name: str, ordinal: int) -> int | None:
    """Return the device's free bytes, or None if no runtime already in use can report them."""
    if vendor_name == NVIDIA.name:
        return cuda.free_memory(ordinal)
    free, total, current = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_int()
    for hip in _loaded().hips:
        if not (
            hip.call("GetDevice", ctypes.byref(current))
            or current.value != ordinal
            or hip.call("MemGetInfo", ctypes.byref(free), ctypes.byref(total))
        ):
            return free.value
    return None


def load_runtime(vendor_name: str, driver_version: str | None, *, wheels: bool) -> NativeRuntime:
    """Return the vendor's runtime: a copy that is already loaded, or else an installed one.

    `wheels` says whether a wheel's copy may be loaded.
    """
    vendor = VENDORS[vendor_name]
    library = load_first(runtime_candidates(vendor, driver_version, wheels))
    if library is None:
        raise MissingToolError(
            f"the {vendor.api} runtime library ({vendor.runtime_names[0]}) was not found; "
            f"install the {vendor.api} toolkit, or point {vendor.root_variables[0]} at it"
        )
    return NativeRuntime(vendor, library)
