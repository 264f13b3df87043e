"""Virtual memory on the host, for hollow arrays on the emulator. Importable only on Linux."""

import ctypes
import mmap
import os
import sys
from ctypes import c_int, c_size_t, c_void_p

from ...exceptions import UnsupportedError
from ..specs.sizes import format_size
from .virtual_memory import GRANULE

assert sys.platform == "linux"


class HostMemory:
    """Implements `VirtualMemory` with mmap. A handle is the descriptor of an in-memory file."""

    granule = GRANULE
    frees_on_unmap = True
    unmaps_at_once = True
    _MAP_FIXED, _PROT_NONE = 0x10, 0  # Python's mmap module lacks these constants.
    _MFD_CLOEXEC, _MADV_COLLAPSE = 1, 25

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._libc.mmap.restype = ctypes.c_ssize_t
        self._libc.mmap.argtypes = c_void_p, c_size_t, c_int, c_int, c_int, ctypes.c_long

    def _mmap(self, address: int, nbytes: int, protection: int, file: int = -1) -> int:
        flags = mmap.MAP_SHARED if file >= 0 else mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        flags |= self._MAP_FIXED if address else 0
        result: int = self._libc.mmap(address, nbytes, protection, flags, file, 0)
        if result == -1:
            raise UnsupportedError(
                f"mmap of {format_size(nbytes)} of addresses gave "
                f"'{os.strerror(ctypes.get_errno())}'; see ulimit -v and vm.max_map_count"
            )
        return result

    def reserve(self, nbytes: int) -> int:
        """The range starts at a multiple of the granule, as a huge page must."""
        start = self._mmap(0, nbytes + self.granule, self._PROT_NONE)
        before = -start % self.granule
        self.free(start, before)
        self.free(start + before + nbytes, self.granule - before)
        return start + before

    def create(self, nbytes: int) -> int:
        # Through libc, as conda's builds of Python lack os.memfd_create.
        if not hasattr(self._libc, "memfd_create"):
            raise UnsupportedError("the C library has no memfd_create, which needs glibc 2.27")
        file: int = self._libc.memfd_create(b"gpulimits-hollow", self._MFD_CLOEXEC)
        if file == -1:
            raise UnsupportedError(f"memfd_create gave '{os.strerror(ctypes.get_errno())}'")
        os.ftruncate(file, nbytes)
        if nbytes >= self.granule:
            self._use_huge_pages(file, nbytes)
        return file

    def _use_huge_pages(self, file: int, nbytes: int) -> None:
        """Give the file pages of 2 MiB, if Linux can: from 6.1, whatever its default for files.

        Each mapping of the filler takes a fault for each page, which costs more than most kernels.
        """
        address = self.reserve(nbytes)
        try:
            self.map(address, nbytes, file)
            for start in range(address, address + nbytes, self.granule):
                self.fill(start, 1, 0)  # Linux refuses a range that has no page yet.
            self._libc.madvise(c_void_p(address), c_size_t(nbytes), self._MADV_COLLAPSE)
        finally:
            self.free(address, nbytes)

    def map(self, address: int, nbytes: int, handle: int) -> None:
        self._mmap(address, nbytes, mmap.PROT_READ | mmap.PROT_WRITE, handle)

    def grant(self, address: int, nbytes: int) -> None:
        """Do nothing: `map` has already allowed reads and writes."""

    def fill(self, address: int, nbytes: int, byte: int) -> None:
        ctypes.memset(address, byte, nbytes)

    def unmap(self, address: int, nbytes: int) -> None:
        # Map read-only zeros, which take no memory, so that printing a freed array cannot crash.
        self._mmap(address, nbytes, mmap.PROT_READ)

    def release(self, handle: int) -> None:
        os.close(handle)

    def free(self, address: int, nbytes: int) -> None:
        self._libc.munmap(c_void_p(address), c_size_t(nbytes))
