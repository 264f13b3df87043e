"""CUDA's and HIP's virtual memory API, which reserves addresses and maps memory separately."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_ubyte, c_ulonglong, c_void_p
from typing import Protocol

from ...exceptions import AllocationError, UnsupportedError
from ..native.runtime import OUT_OF_MEMORY
from ..specs.records import DeviceError

# CUDA's mapping granularity. HIP and the host allow less, but that would only add mappings.
GRANULE = 2**21


class VirtualMemory(Protocol):
    """The virtual memory operations that hollow memory is built from.

    - `granule`: every size, and every offset into a reservation, is a multiple of this.
    - `frees_on_unmap`: if False, unmapped memory stays allocated until `free` is called too.
    - `unmaps_at_once`: if True, one `unmap` may cover many mappings, and addresses without any.
    """

    granule: int
    frees_on_unmap: bool
    unmaps_at_once: bool

    def reserve(self, nbytes: int) -> int:
        """Reserve a range of addresses with no memory behind it, and return its start."""

    def create(self, nbytes: int) -> int:
        """Allocate memory that has no address yet, and return its handle."""

    def map(self, address: int, nbytes: int, handle: int) -> None:
        """Map all of a handle's memory at `address`. It may be mapped at other addresses too."""

    def grant(self, address: int, nbytes: int) -> None:
        """Allow reads and writes in a range that has been mapped."""

    def fill(self, address: int, nbytes: int, byte: int) -> None:
        """Set every byte of a mapped range to `byte`."""

    def unmap(self, address: int, nbytes: int) -> None:
        """Undo `map`. The addresses stay reserved."""

    def release(self, handle: int) -> None:
        """Undo `create`."""

    def free(self, address: int, nbytes: int) -> None:
        """Undo `reserve`."""


class Location(ctypes.Structure):
    _fields_ = (("type", c_int), ("id", c_int))


class AllocationProperties(ctypes.Structure):
    """CUmemAllocationProp and hipMemAllocationProp."""

    _fields_ = (
        ("type", c_int),
        ("requestedHandleType", c_int),
        ("location", Location),
        ("win32HandleMetaData", c_void_p),
        ("allocFlags", c_ubyte * 8),
    )


class Access(ctypes.Structure):
    """CUmemAccessDesc and hipMemAccessDesc."""

    _fields_ = (("location", Location), ("flags", c_int))


# Enum values that are the same in CUDA and HIP.
PINNED, ON_DEVICE, READ_WRITE, MINIMUM_GRANULARITY = 1, 1, 3, 0


class DeviceMemory:
    """Implements `VirtualMemory` with cuMem* or hipMem*, which differ only in their prefix.

    - `_call`: adds the prefix to a function's name, calls it, and returns its error.
    - `_label`: the device's name, for messages.
    - `_properties`: asks for memory on this device.
    """

    frees_on_unmap = True
    unmaps_at_once = False

    def __init__(self, call: Callable[..., DeviceError | None], ordinal: int, label: str) -> None:
        self._call, self._label = call, label
        self._properties = AllocationProperties(PINNED, 0, Location(ON_DEVICE, ordinal))
        minimum = c_size_t()
        self._require(
            "MemGetAllocationGranularity",
            byref(minimum),
            byref(self._properties),
            MINIMUM_GRANULARITY,
        )
        self.granule = max(minimum.value, GRANULE)

    def _require(self, name: str, *args: object) -> None:
        try:
            error = self._call(name, *args)
        except AttributeError:
            raise UnsupportedError(f"the driver of {self._label} has no {name}") from None
        if error and error.code == OUT_OF_MEMORY and name != "MemAddressReserve":
            raise AllocationError(f"{self._label} is out of memory: {name} gave {error}")
        if error:
            raise UnsupportedError(f"{name} gave {error} on {self._label}")

    def reserve(self, nbytes: int) -> int:
        address, alignment = c_void_p(), c_size_t(self.granule)
        self._require(
            "MemAddressReserve", byref(address), c_size_t(nbytes), alignment, None, c_ulonglong()
        )
        return address.value or 0

    def create(self, nbytes: int) -> int:
        handle = c_ulonglong()
        self._require(
            "MemCreate", byref(handle), c_size_t(nbytes), byref(self._properties), c_ulonglong()
        )
        return handle.value

    def map(self, address: int, nbytes: int, handle: int) -> None:
        where = c_void_p(address), c_size_t(nbytes)
        self._require("MemMap", *where, c_size_t(), c_ulonglong(handle), c_ulonglong())

    def grant(self, address: int, nbytes: int) -> None:
        access = Access(self._properties.location, READ_WRITE)
        self._require(
            "MemSetAccess", c_void_p(address), c_size_t(nbytes), byref(access), c_size_t(1)
        )

    def fill(self, address: int, nbytes: int, byte: int) -> None:
        self._require("MemsetD8", c_void_p(address), c_ubyte(byte), c_size_t(nbytes))

    # These three ignore errors. They run at teardown, possibly after a fault, where raising would
    # hide the original error.
    def unmap(self, address: int, nbytes: int) -> None:
        self._call("MemUnmap", c_void_p(address), c_size_t(nbytes))

    def release(self, handle: int) -> None:
        self._call("MemRelease", c_ulonglong(handle))

    def free(self, address: int, nbytes: int) -> None:
        self._call("MemAddressFree", c_void_p(address), c_size_t(nbytes))


class HipMemory(DeviceMemory):
    """`DeviceMemory` with workarounds for HIP. `_grant_failed`: the last `grant` raised."""

    frees_on_unmap = False  # As of ROCm 7.2.
    _grant_failed = False

    def __init__(self, call: Callable[..., DeviceError | None], ordinal: int, label: str) -> None:
        def call_and_clear(name: str, *args: object) -> DeviceError | None:
            error = call(name, *args)
            if error:
                call("GetLastError")  # Or torch would report the error at its next launch.
            return error

        super().__init__(call_and_clear, ordinal, label)

    def grant(self, address: int, nbytes: int) -> None:
        self._grant_failed = True
        super().grant(address, nbytes)
        self._grant_failed = False

    def unmap(self, address: int, nbytes: int) -> None:
        # HIP 6 reports a failed `map` only at `grant`, and crashes if that range is then unmapped.
        if not self._grant_failed:
            super().unmap(address, nbytes)
