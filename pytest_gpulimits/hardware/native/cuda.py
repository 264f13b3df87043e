"""Query NVIDIA devices through the CUDA driver API, which needs no toolkit installed."""

import ctypes
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from functools import cache
from typing import Any
from uuid import UUID

from ..specs.records import DeviceError, DeviceInfo, Limits
from ..specs.vendors import NVIDIA
from .libraries import CUDA_DRIVER, CUDA_DRIVER_PATTERN, loaded, system_runtimes, wheel_runtimes
from .loading import load_first
from .runtime import CAPTURE_ERRORS, NO_DEVICE, NativeRuntime

# CUdevice_attribute
_MAX_THREADS_PER_BLOCK = 1
_MAX_BLOCK_DIM_X = 2
_MAX_GRID_DIM_X = 5
_WARP_SIZE = 10
_MULTIPROCESSOR_COUNT = 16
_INTEGRATED = 18
_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76

# Callers use the names that HIP shares. In libcuda, the name without _v2 is an old 32-bit function.
_RENAMED = {"MemsetD8": "MemsetD8_v2"}


class Driver:
    """A loaded libcuda. Function names are given without their `cu` prefix.

    `_devices` caches the device ordinals, and stays empty until CUDA has been initialized.
    """

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._devices = range(0)

    def function(self, name: str) -> Any:
        return getattr(self._library, "cu" + _RENAMED.get(name, name))

    def call(self, name: str, *args: object) -> DeviceError | None:
        """Call a driver function. Return its error, or None on success."""
        code = self.function(name)(*args)
        if not code:
            return None
        text = c_char_p()
        self._library.cuGetErrorName(code, byref(text))
        return DeviceError(code, (text.value or b"CUDA error").decode())

    def succeeds(self, name: str, *args: object) -> bool:
        """Call a driver function that is expected to fail often, without naming its error."""
        return not getattr(self._library, "cu" + name)(*args)

    def integer(self, name: str, *args: object) -> int:
        """Call a function whose first parameter is an `int*`, and return that int, or raise."""
        value = c_int()
        if error := self.call(name, byref(value), *args):
            raise OSError(f"cu{name} gave {error}")
        return value.value

    def call_on(self, device: int, name: str, *args: object) -> DeviceError | None:
        """Like `call`, but in the device's primary context, which torch and CuPy also use."""
        context = c_void_p()
        if error := self.call("DevicePrimaryCtxRetain", byref(context), device):
            return error
        try:
            if error := self.call("CtxPushCurrent_v2", context):
                return error
            error = self.call(name, *args)
            self.call("CtxPopCurrent_v2", byref(context))
            return error
        finally:
            self.call("DevicePrimaryCtxRelease_v2", device)

    def started_devices(self) -> range:
        """Return the device ordinals, or none if this process has not called cuInit yet.

        This call does not initialize CUDA.
        """
        if not self._devices:
            count = c_int()
            self._devices = range(0 if self.call("DeviceGetCount", byref(count)) else count.value)
        return self._devices

    def active_devices(self) -> list[int]:
        """Return the ordinals of the devices on which this process has a context."""
        flags, active = c_uint(), c_int()
        return [
            device
            for device in self.started_devices()
            if not self.call("DevicePrimaryCtxGetState", device, byref(flags), byref(active))
            and active.value
        ]

    def synchronize(self) -> DeviceError | None:
        """Wait for this process's work on every device, and return the first fault, if any.

        The driver also covers CuPy's work, whose private copy of the runtime we cannot call.
        """
        fault = None
        for device in self.active_devices():
            error = self.call_on(device, "CtxSynchronize")
            if error and error.code not in CAPTURE_ERRORS:
                fault = fault or error
        return fault

    def use_on_this_thread(self, device: int) -> None:
        """Make the device's active primary context current, if this thread has none yet."""
        context = c_void_p()
        if device not in self.active_devices() or self.call("CtxGetCurrent", byref(context)):
            return
        if not context and not self.call("DevicePrimaryCtxRetain", byref(context), device):
            self.call("CtxSetCurrent", context)
            self.call("DevicePrimaryCtxRelease_v2", device)


@cache
def _driver(path: str) -> Driver:
    return Driver(ctypes.CDLL(path))


def loaded_drivers() -> list[Driver]:
    """Return the copies of libcuda that this process has already loaded."""
    return [_driver(path) for path in loaded(CUDA_DRIVER_PATTERN)]


def started_driver() -> Driver:
    """Load libcuda, call cuInit, and return the driver."""
    driver = _driver(CUDA_DRIVER)
    driver.call("Init", 0)
    return driver


def free_memory(ordinal: int) -> int | None:
    """Return the device's free bytes, or None if this process has no context on it."""
    free, total = c_size_t(), c_size_t()
    for driver in loaded_drivers():
        if ordinal in driver.active_devices():
            failed = driver.call_on(ordinal, "MemGetInfo_v2", byref(free), byref(total))
            return None if failed else free.value
    return None


def reset() -> None:
    """Destroy this process's primary contexts, which frees all their device memory."""
    for driver in loaded_drivers():
        for device in driver.active_devices():
            driver.call("DevicePrimaryCtxReset_v2", device)


def list_devices(library: ctypes.CDLL) -> list[DeviceInfo]:
    """Return the visible NVIDIA devices. This initializes CUDA, so call it in a child process."""
    driver = Driver(library)
    if error := driver.call("Init", 0):
        if error.code == NO_DEVICE:
            return []
        raise OSError(f"cuInit gave {error}")
    runtime = load_first([*system_runtimes(NVIDIA), *wheel_runtimes(NVIDIA)])
    runtime_version = NativeRuntime(NVIDIA, runtime).version("Runtime") if runtime else None
    count = driver.integer("DeviceGetCount")
    return [_describe(driver, ordinal, runtime_version) for ordinal in range(count)]


def _describe(driver: Driver, ordinal: int, runtime_version: str | None) -> DeviceInfo:
    device = driver.integer("DeviceGet", ordinal)

    def attribute(number: int) -> int:
        return driver.integer("DeviceGetAttribute", number, device)

    def xyz(first: int) -> tuple[int, int, int]:
        return attribute(first), attribute(first + 1), attribute(first + 2)

    name, uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    free, total = c_size_t(), c_size_t()
    driver.call("DeviceGetName", name, len(name), device)
    no_uuid = driver.call("DeviceGetUuid_v2", uuid, device)  # _v2 tells MIG slices apart.
    # Reading free memory needs a context, which is slow to create. So it is read only for the first
    # device, on which tests run.
    no_free = ordinal > 0 or driver.call_on(device, "MemGetInfo_v2", byref(free), byref(total))
    if no_free:
        driver.call("DeviceTotalMem_v2", byref(total), device)
    return DeviceInfo(
        arch=f"sm_{attribute(_CAPABILITY_MAJOR)}{attribute(_CAPABILITY_MINOR)}",
        name=name.value.decode(errors="replace"),
        vendor=NVIDIA.name,
        wave_size=attribute(_WARP_SIZE),
        multiprocessors=attribute(_MULTIPROCESSOR_COUNT),
        limits=Limits(
            grid=xyz(_MAX_GRID_DIM_X),
            block=xyz(_MAX_BLOCK_DIM_X),
            block_threads=attribute(_MAX_THREADS_PER_BLOCK),
        ),
        total_memory=total.value or None,
        free_memory=None if no_free else free.value,
        integrated=bool(attribute(_INTEGRATED)),
        uuid=None if no_uuid else f"GPU-{UUID(bytes=uuid.raw)}",
        driver_version=NVIDIA.decode_version(driver.integer("DriverGetVersion")),
        system_runtime_version=runtime_version,
    )
