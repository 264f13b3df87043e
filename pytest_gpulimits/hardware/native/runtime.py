"""The runtime calls that CUDA and HIP share: the last error, malloc and free, and versions."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from ..specs.records import DeviceError
from ..specs.vendors import Vendor

OUT_OF_MEMORY = 2
NO_DEVICE = 100
# The errors of stream capture, which CUDA and HIP number alike. Waiting for the device during a
# capture gives one. That spoils the capture, and leaves the GPU usable.
CAPTURE_ERRORS = range(900, 909)
# The codes for "not initialized", "driver too old" and "no device". A runtime in one of these
# states returns the code from every call, so it must not be blamed on a test.
_UNUSABLE = (3, 35, NO_DEVICE)


class Runtime(Protocol):
    """A runtime with its own last error: a copy of the CUDA or HIP library, or the emulator."""

    def peek_last_error(self) -> DeviceError | None:
        """Return the last error, and leave it set."""

    def take_last_error(self) -> DeviceError | None:
        """Return the last error, and clear it."""

    def malloc(self, nbytes: int) -> int | DeviceError:
        """Return the new memory's address. On failure, set the last error and return it."""

    def free(self, address: int) -> None:
        """Free memory that `malloc` returned."""


class NativeRuntime:
    """A loaded copy of libcudart or libamdhip64. Each copy keeps its own last error per thread."""

    def __init__(self, vendor: Vendor, library: ctypes.CDLL) -> None:
        self.vendor = vendor
        self._library = library
        self.function("GetErrorName").restype = ctypes.c_char_p

    def function(self, name: str) -> Any:
        """Return the library's function `name`, given without its `cuda` or `hip` prefix."""
        return getattr(self._library, self.vendor.api.lower() + name)

    def call(self, name: str, *args: object) -> DeviceError | None:
        """Call a runtime function. Return its error, or None on success."""
        code = self.function(name)(*args)
        return DeviceError(code, self.function("GetErrorName")(code).decode()) if code else None

    def peek_last_error(self) -> DeviceError | None:
        return self.call_if_usable("PeekAtLastError")

    def take_last_error(self) -> DeviceError | None:
        return self.call_if_usable("GetLastError")

    def call_if_usable(self, name: str) -> DeviceError | None:
        """Like `call`, but ignore errors that only mean that this runtime cannot be used."""
        error = self.call(name)
        return None if error is None or error.code in _UNUSABLE else error

    def count_devices(self) -> int:
        count = ctypes.c_int()
        return 0 if self.call("GetDeviceCount", ctypes.byref(count)) else count.value

    @contextmanager
    def on_device(self, ordinal: int) -> Iterator[None]:
        """Within the block, that device is this thread's current one."""
        current = ctypes.c_int(ordinal)
        self.call("GetDevice", ctypes.byref(current))
        if current.value == ordinal:
            yield
            return
        self.call("SetDevice", ordinal)
        try:
            yield
        finally:
            self.call("SetDevice", current)

    def malloc(self, nbytes: int) -> int | DeviceError:
        address = ctypes.c_void_p()
        error = self.call("Malloc", ctypes.byref(address), ctypes.c_size_t(nbytes))
        return error or address.value or 0

    def free(self, address: int) -> None:
        self.call("Free", ctypes.c_void_p(address))

    def version(self, of: str) -> str | None:
        """Return the version of the "Driver" or the "Runtime", or None if it is unknown."""
        code = ctypes.c_int()
        failed = self.call(f"{of}GetVersion", ctypes.byref(code))
        return None if failed or not code.value else self.vendor.decode_version(code.value)
