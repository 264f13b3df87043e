"""The GPU runtimes inside this process, whoever loaded them."""

import ctypes
from collections.abc import Callable
from functools import cache

from ..exceptions import MissingToolError
from . import cuda
from .libraries import load_first, loaded, runtime_candidates
from .records import DeviceError
from .runtime import NativeRuntime
from .vendors import AMD, NVIDIA, VENDORS, Vendor


@cache
def _runtime(vendor: Vendor, path: str) -> NativeRuntime:
    return NativeRuntime(vendor, ctypes.CDLL(path))


def _copies(vendor: Vendor) -> list[NativeRuntime]:
    return [_runtime(vendor, path) for path in loaded(vendor.runtime_pattern)]


def loaded_runtimes() -> list[NativeRuntime]:
    """Every copy that may hold a last error."""
    # libcudart starts the driver when it is asked anything, which would break a later fork.
    started = any(driver.started_devices() for driver in cuda.loaded_drivers())
    return [*(_copies(NVIDIA) if started else []), *_copies(AMD)]


def synchronize() -> DeviceError | None:
    """Wait for all work that this process has launched, and give the fault that it ended in."""
    errors = [
        cuda.synchronize(),
        *(hip.call_if_usable("DeviceSynchronize") for hip in _copies(AMD)),
    ]
    return next(filter(None, errors), None)


def has_context() -> bool:
    """HIP has no way to ask that does not start it, so there a loaded library counts."""
    return any(driver.active_devices() for driver in cuda.loaded_drivers()) or bool(_copies(AMD))


def free_memory(vendor_name: str, ordinal: int) -> int | None:
    """Through a runtime that is running here already, if there is one."""
    if vendor_name == NVIDIA.name:
        return cuda.free_memory(ordinal)
    free, total, current = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_int()
    for hip in _copies(AMD):
        if not (
            hip.call("GetDevice", ctypes.byref(current))
            or current.value != ordinal
            or hip.call("MemGetInfo", ctypes.byref(free), ctypes.byref(total))
        ):
            return free.value
    return None


def load_runtime(vendor_name: str) -> NativeRuntime:
    """The copy that is loaded already, or else one from the system."""
    vendor = VENDORS[vendor_name]
    library = load_first(runtime_candidates(vendor))
    if library is None:
        raise MissingToolError(
            f"the {vendor.api} runtime library ({vendor.runtime_names[0]}) was not found; "
            f"install the {vendor.api} toolkit, or point {vendor.root_variables[0]} at it"
        )
    return NativeRuntime(vendor, library)


def memory_api(vendor_name: str) -> Callable[..., DeviceError | None]:
    """Calls the virtual memory functions, which CUDA has in its driver and HIP in its runtime."""
    return (
        cuda.started_driver().call if vendor_name == NVIDIA.name else load_runtime(vendor_name).call
    )
