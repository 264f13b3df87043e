"""Load a shared library. This is apart from libraries.py, which takes far longer to import."""

import ctypes
from collections.abc import Iterable


def load_first(candidates: Iterable[str]) -> ctypes.CDLL | None:
    """Return the first of these libraries that loads, or None."""
    for candidate in candidates:
        try:
            return ctypes.CDLL(candidate)
        except OSError:
            continue
    return None
