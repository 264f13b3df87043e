"""Name the shared libraries that are on this thread's native call stack."""

import ctypes
import os
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_void_p
from functools import cache
from pathlib import Path

_MOST_FRAMES = 128


class _DlInfo(ctypes.Structure):
    _fields_ = (("dli_fname", c_char_p), ("_rest", c_void_p * 3))


def calling_libraries() -> Iterator[str]:
    """Yield the file name of each frame's library, innermost first. It needs glibc."""
    frames = (c_void_p * _MOST_FRAMES)()
    count = ctypes.CDLL(None).backtrace(frames, _MOST_FRAMES)
    return map(_library_at, frames[:count])


@cache  # dladdr searches all of a library's symbols.
def _library_at(address: int) -> str:
    found = _DlInfo()
    ctypes.CDLL(None).dladdr(c_void_p(address), byref(found))
    return Path(os.fsdecode(found.dli_fname or b"")).name
