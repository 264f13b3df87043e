"""Query AMD devices through the HIP runtime."""

import ctypes
import re
from ctypes import byref, c_char, c_int, c_size_t, c_ubyte
from pathlib import Path

from ..host_memory import total_host_memory
from ..specs.profiles import bare_arch, features_of, in_family
from ..specs.records import DeviceInfo, Limits
from ..specs.vendors import AMD
from .runtime import NO_DEVICE, NativeRuntime

_PCI_DEVICES = Path("/sys/bus/pci/devices")


class DeviceProperties(ctypes.Structure):
    """hipDeviceProp_tR0600, with the fields that we do not read left as padding."""

    _fields_ = (
        ("name", c_char * 256),
        ("uuid", c_ubyte * 16),
        ("_before_memory", c_ubyte * 16),
        ("totalGlobalMem", c_size_t),
        ("_before_warp", c_ubyte * 12),
        ("warpSize", c_int),
        ("_before_threads", c_ubyte * 8),
        ("maxThreadsPerBlock", c_int),
        ("maxThreadsDim", c_int * 3),
        ("maxGridSize", c_int * 3),
        ("_before_count", c_ubyte * 40),
        ("multiProcessorCount", c_int),
        ("_before_integrated", c_int),
        ("integrated", c_int),
        ("_before_arch", c_ubyte * 760),
        ("gcnArchName", c_char * 256),
        ("_rest", c_ubyte * 56),
    )


def list_devices(library: ctypes.CDLL) -> list[DeviceInfo]:
    """Return the AMD devices that this copy of HIP sees.

    This initializes HIP, so call it in a child process.
    """
    runtime = NativeRuntime(AMD, library)
    count = c_int()
    if error := runtime.call("GetDeviceCount", byref(count)):
        if error.code == NO_DEVICE:
            return []
        raise OSError(f"hipGetDeviceCount gave {error}")
    if not hasattr(library, "hipGetDevicePropertiesR0600"):
        raise OSError(f"version {runtime.version('Runtime')} is too old; install HIP 6 or later")
    return [_describe(runtime, ordinal) for ordinal in range(count.value)]


def _describe(runtime: NativeRuntime, ordinal: int) -> DeviceInfo:
    props = DeviceProperties()
    # hipGetDeviceProperties, without the R0600 suffix, fills an older struct layout.
    if error := runtime.call("GetDevicePropertiesR0600", byref(props), ordinal):
        raise OSError(f"hipGetDeviceProperties gave {error}")
    free, total = c_size_t(), c_size_t()
    no_free = runtime.call("SetDevice", ordinal) or runtime.call(
        "MemGetInfo", byref(free), byref(total)
    )
    arch = bare_arch(props.gcnArchName.decode())
    # Some HIP versions report larger y and z limits than are safe on all, so cap them at ours.
    x, y, z = map(min, props.maxGridSize, AMD.limits.grid)
    address = _pci_address(runtime, ordinal)
    return DeviceInfo(
        arch=arch,
        name=props.name.decode(errors="replace") or "AMD GPU",
        vendor=AMD.name,
        wave_size=props.warpSize,
        multiprocessors=props.multiProcessorCount,
        limits=Limits(
            grid=(x, y, z),
            block=tuple(props.maxThreadsDim),
            block_threads=props.maxThreadsPerBlock,
            total_threads=AMD.limits.total_threads,
        ),
        total_memory=props.totalGlobalMem or None,
        free_memory=None if no_free else free.value,
        integrated=bool(props.integrated),
        uuid=_uuid(bytes(props.uuid)) or (address and f"PCI-{address}"),
        driver_version=runtime.version("Driver"),
        system_runtime_version=runtime.version("Runtime"),
        features=features_of(props.gcnArchName.decode()),
        carved_out=bool(props.integrated) and is_carved_out(arch, props.totalGlobalMem, address),
    )


def _pci_address(runtime: NativeRuntime, ordinal: int) -> str | None:
    text = ctypes.create_string_buffer(32)
    failed = runtime.call("DeviceGetPCIBusId", text, len(text), ordinal)
    return None if failed else text.value.decode()


def _uuid(raw: bytes) -> str | None:
    """Return the card's UUID, or None if it has none, in which case HIP gives "XX" or zeros."""
    raw = raw.rstrip(b"\0")
    if re.match(rb"XX|0*\Z", raw):
        return None
    return f"GPU-{raw.decode() if raw.isalnum() else raw.hex()}"  # HIP stores the digits as text.


def is_carved_out(arch: str, reported: int, pci_address: str | None) -> bool:
    """Return whether the memory that an APU reports is set aside for it by the firmware.

    A Ryzen APU uses either that carve-out or the host's memory, whichever the kernel finds larger.
    Linux gives the carve-out's size. Elsewhere, memory beyond the host's total must be carved out.
    MI300A has no carve-out.
    """
    if in_family(arch, "cdna"):
        return False
    try:
        return int((_PCI_DEVICES / f"{pci_address}/mem_info_vram_total").read_text()) >= reported
    except (OSError, ValueError):
        return reported > total_host_memory()
