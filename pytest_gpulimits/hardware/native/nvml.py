"""Read GPU memory use from NVIDIA's management library, NVML, which needs no CUDA context."""

import ctypes
import os
import sys
from ctypes import byref, c_uint, c_ulonglong, c_void_p
from functools import cache

from .loading import load_first

_LIBRARY = "nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1"
_NOT_AVAILABLE = 2**64 - 1


class _Memory(ctypes.Structure):
    _fields_ = (("total", c_ulonglong), ("free", c_ulonglong), ("used", c_ulonglong))


class _Process(ctypes.Structure):
    _fields_ = (("pid", c_uint), ("usedGpuMemory", c_ulonglong), ("_instances", c_uint * 2))


@cache
def _open(uuid: str) -> tuple[ctypes.CDLL, c_void_p] | None:
    """Return NVML and its handle for this GPU or MIG instance, or None if either is missing."""
    library, handle = load_first([_LIBRARY]), c_void_p()
    if library is None or library.nvmlInit_v2():
        return None
    for name in (uuid, uuid.replace("GPU-", "MIG-")):
        if not library.nvmlDeviceGetHandleByUUID(name.encode(), byref(handle)):
            return library, handle
    return None


def free_memory(uuid: str) -> int | None:
    """Return the device's free bytes, or None if NVML cannot report them."""
    opened, memory = _open(uuid), _Memory()
    if opened is None or opened[0].nvmlDeviceGetMemoryInfo(opened[1], byref(memory)):
        return None
    return int(memory.free)


def own_memory(uuid: str) -> int:
    """Return the bytes that this process holds on the device, its context included.

    The result is 0 where NVML does not list the process, as in containers.
    """
    opened, count, processes = _open(uuid), c_uint(256), (_Process * 256)()
    query = opened and getattr(opened[0], "nvmlDeviceGetComputeRunningProcesses_v3", None)
    if not opened or not query or query(opened[1], byref(count), processes):
        return 0
    sizes = (p.usedGpuMemory for p in processes[: count.value] if p.pid == os.getpid())
    return sum(size for size in sizes if size != _NOT_AVAILABLE)
