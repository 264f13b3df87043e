"""Find the vendors' shared libraries: on disk, and among those this process has loaded."""

import ctypes
import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from .vendors import VENDORS, Vendor

CUDA_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
CUDA_DRIVER_PATTERN = r"libcuda\.so[.\d]*|nvcuda\.dll"


def load_first(candidates: Iterable[str]) -> ctypes.CDLL | None:
    for candidate in candidates:
        try:
            return ctypes.CDLL(candidate)
        except OSError:
            continue
    return None


def runtime_candidates(vendor: Vendor) -> Iterator[str]:
    """Where a runtime may be: in this process, on the loader's path, in a toolkit, in a wheel."""
    yield from loaded(vendor.runtime_pattern)
    yield from vendor.runtime_names
    roots = [*filter(None, map(os.environ.get, vendor.root_variables)), vendor.default_root]
    directories = [Path(root, child) for root in roots for child in ("lib64", "lib", "bin")]
    directories += [Path(site, child) for site in sys.path for child in vendor.wheel_directories]
    for directory in filter(os.path.isdir, directories):
        yield from (str(directory / name) for name in vendor.runtime_names)


if sys.platform == "win32":

    def loaded(pattern: str) -> tuple[str, ...]:
        """The loaded libraries whose file names match."""
        handle_of = ctypes.WinDLL("kernel32").GetModuleHandleW
        handle_of.restype = ctypes.c_void_p
        names = [CUDA_DRIVER, *(name for v in VENDORS.values() for name in v.runtime_names)]
        return tuple(name for name in names if re.fullmatch(pattern, name) and handle_of(name))

else:
    _PATTERNS = [CUDA_DRIVER_PATTERN, *(vendor.runtime_pattern for vendor in VENDORS.values())]

    def loaded(pattern: str) -> tuple[str, ...]:
        """The loaded libraries whose file names match."""
        paths = _scan(_library_bytes())
        return tuple(path for path in paths if re.fullmatch(pattern, path.rpartition("/")[2]))

    def _proc(name: str) -> str:
        try:
            return os.fsdecode(Path("/proc/self", name).read_bytes())
        except OSError:
            return ""

    def _library_bytes() -> object:
        """A value that changes when a library is loaded: far cheaper than reading the maps."""
        match = re.search(r"^VmLib:\s*([1-9]\d*)", _proc("status"), re.MULTILINE)
        return match[1] if match else object()

    @lru_cache(maxsize=1)
    def _scan(generation: object) -> tuple[str, ...]:
        paths = re.findall(rf" (/.*/(?:{'|'.join(_PATTERNS)}))$", _proc("maps"), re.MULTILINE)
        return tuple(dict.fromkeys(groups[0] for groups in paths))
