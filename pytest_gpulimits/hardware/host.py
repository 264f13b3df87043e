"""Host memory: what the system has left, and what this process's cgroups leave of that."""

import ctypes
import re
import signal
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

_PR_SET_PDEATHSIG = 1


class _Files(NamedTuple):
    limit: str
    usage: str
    reclaimable: str  # A key of memory.stat: page cache that the kernel drops before it kills.


_FILESYSTEM2FILES = {
    "cgroup": _Files("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
    "cgroup2": _Files("memory.max", "memory.current", "inactive_file"),
}


def total_host_memory() -> int:
    return psutil.virtual_memory().total


def usable_host_memory(proc: Path = Path("/proc/self")) -> int:
    """The bytes that this process could take if no other held any."""
    limits = (_read(directory / files.limit) for directory, files in _cgroups(proc))
    ceiling = min([total_host_memory(), *(int(limit) for limit in limits if limit.isdigit())])
    own = psutil.Process().memory_info()
    return max(0, ceiling - own.rss + getattr(own, "shared", 0))


def free_host_memory(proc: Path = Path("/proc/self")) -> int:
    """The bytes that this process could take now without swapping or being killed."""
    rooms = (_room(directory, files) for directory, files in _cgroups(proc))
    return min([psutil.virtual_memory().available, *(r for r in rooms if r is not None)])


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _unescape(field: str) -> str:
    """mountinfo writes spaces and backslashes in octal. systemd's names often hold the latter."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _cgroups(proc: Path) -> Iterator[tuple[Path, _Files]]:
    """This process's memory cgroups and their ancestors, each of which may set a limit."""
    filesystem2group = {}
    for line in _read(proc / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            filesystem2group["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _read(proc / "mountinfo").splitlines():
        mount, _, source = line.partition(" - ")
        filesystem = source.partition(" ")[0]
        if filesystem not in filesystem2group:
            continue
        root, mount_point = map(_unescape, mount.split()[3:5])
        group = filesystem2group[filesystem]
        # A container may see its own cgroup mounted as the root, under the host's path for it.
        inside = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
        for level in (inside, *inside.parents):
            yield Path(mount_point, level), _FILESYSTEM2FILES[filesystem]


def _room(directory: Path, files: _Files) -> int | None:
    limit = _read(directory / files.limit)
    if not limit.isdigit():
        return None
    usage = int(_read(directory / files.usage) or 0)
    droppable = re.search(rf"^{files.reclaimable} (\d+)", _read(directory / "memory.stat"), re.M)
    return max(0, int(limit) - max(0, usage - (int(droppable[1]) if droppable else 0)))


def die_with_parent() -> None:
    """So that not even `kill -9` of a run leaves a child of ours behind."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
