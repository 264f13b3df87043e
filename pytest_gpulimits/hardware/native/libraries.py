"""Find CUDA's and HIP's shared libraries, on disk or already loaded in this process."""

import ctypes
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from ..specs.vendors import VENDORS, Vendor
from .linker import load_count

CUDA_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
CUDA_DRIVER_PATTERN = r"libcuda\.so[.\d]*|nvcuda\.dll"


def in_toolkits(vendor: Vendor, subdirs: Sequence[str], names: Sequence[str]) -> Iterator[str]:
    """Yield candidate paths for `names` in `subdirs` of the vendor's toolkit directories."""
    roots = [*filter(None, map(os.environ.get, vendor.root_variables)), vendor.default_root]
    return _paths_in(roots, subdirs, names)


def in_wheels(subdirs: Sequence[str], names: Sequence[str]) -> Iterator[str]:
    """Yield candidate paths for `names` in `subdirs` of each `sys.path` entry."""
    return _paths_in(sys.path, subdirs, names)


def _paths_in(roots: Iterable[str], subdirs: Sequence[str], names: Sequence[str]) -> Iterator[str]:
    directories = [Path(root, subdir) for root in roots for subdir in subdirs]
    for directory in filter(os.path.isdir, directories):
        yield from (str(directory / name) for name in names)


def names_for_driver(names: Sequence[str], driver_version: str | None) -> list[str]:
    """Return the CUDA library names whose major version is the driver's or an older one."""
    if driver_version is None:
        return list(names)
    newest = int(driver_version.partition(".")[0])
    majors = ((name, re.search(r"(?:\.so\.|_)(\d\d)", name)) for name in names)
    return [name for name, major in majors if major and int(major[1]) <= newest]


def system_runtimes(vendor: Vendor, names: Sequence[str] | None = None) -> Iterator[str]:
    """Yield names for the loader to search for, and then paths in the vendor's toolkit."""
    names = vendor.runtime_names if names is None else names
    yield from names
    yield from in_toolkits(vendor, ("lib64", "lib", "bin"), names)


def wheel_runtimes(vendor: Vendor, names: Sequence[str] | None = None) -> Iterator[str]:
    """Yield the paths of the copies of the runtime that wheels, such as torch's, have installed."""
    names = vendor.runtime_names if names is None else names
    return filter(os.path.isfile, in_wheels(vendor.wheel_directories, names))


def runtime_candidates(vendor: Vendor, driver_version: str | None, wheels: bool) -> Iterator[str]:
    """Yield paths and names to load the vendor's runtime by, best first.

    A copy that is already loaded is best. Wheels come before the system, because torch fails to
    import once an older library with the same name as its own is loaded. A version that is too new
    for the driver comes last.
    """
    yield from loaded(vendor.runtime_pattern)
    driver_version = None if vendor.runtime_is_driver else driver_version
    for names in (names_for_driver(vendor.runtime_names, driver_version), vendor.runtime_names):
        if wheels:
            yield from wheel_runtimes(vendor, names)
        yield from system_runtimes(vendor, names)


if sys.platform == "win32":

    def loaded(pattern: str) -> tuple[str, ...]:
        """Return the names of the loaded GPU libraries that match the regular expression."""
        handle_of = ctypes.WinDLL("kernel32").GetModuleHandleW
        handle_of.restype = ctypes.c_void_p
        names = [CUDA_DRIVER, *(name for v in VENDORS.values() for name in v.runtime_names)]
        return tuple(name for name in names if re.fullmatch(pattern, name) and handle_of(name))

else:

    def loaded(pattern: str) -> tuple[str, ...]:
        """Return the paths of the loaded libraries whose names match the regular expression."""
        paths = _mapped_libraries(load_count())
        return tuple(path for path in paths if re.fullmatch(pattern, path.rpartition("/")[2]))

    @lru_cache(maxsize=1)
    def _mapped_libraries(count: object) -> tuple[str, ...]:
        """Return the files mapped into this process. `count` serves only as the cache key."""
        try:
            maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
        except OSError:
            return ()
        return tuple(dict.fromkeys(re.findall(r" (/.*)", maps)))
