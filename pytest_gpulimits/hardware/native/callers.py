"""Tell which shared libraries are on the calling thread's native stack."""

import bisect
import ctypes
import os
import re
import sys
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from .linker import load_count

_MOST_FRAMES = 96


@cache
def _backtrace() -> Any:
    """Return glibc's function, or None on another system."""
    return getattr(ctypes.CDLL(None), "backtrace", None) if sys.platform == "linux" else None


def return_addresses() -> list[int]:
    """Return those of the innermost native frames. This is quick, and calls no GPU library."""
    frames = (ctypes.c_void_p * _MOST_FRAMES)()
    count = _backtrace()(frames, _MOST_FRAMES) if _backtrace() else 0
    return list(filter(None, frames[:count]))


def libraries_at(addresses: Iterable[int]) -> list[str]:
    """Return the path of the file whose code lies at each address, where there is one."""
    paths = []
    for address in addresses:
        spans = _code_spans(load_count())
        at = bisect.bisect(spans, address, key=lambda span: span[0]) - 1
        if at >= 0 and address < spans[at][1]:
            paths.append(spans[at][2])
    return paths


@lru_cache(maxsize=1)
def _code_spans(count: object) -> list[tuple[int, int, str]]:
    """Return the start, end and file of each executable mapping. `count` is only the cache key."""
    maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
    found = re.findall(r"^(\w+)-(\w+) ..x[^/\n]*(/.*)", maps, re.M)
    return [(int(start, 16), int(stop, 16), path) for start, stop, path in found]
