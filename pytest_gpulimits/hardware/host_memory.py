"""Measure usable and free host memory, taking this process's cgroup limits into account."""

import mmap
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil


class _CgroupFiles(NamedTuple):
    """Where one cgroup's memory figures are.

    `limits`, `usage` and `stat` are files. Past a limit a process is killed or, for memory.high,
    slowed almost to a stop. `prefix` starts the keys in `stat` that count the groups below too.
    """

    limits: tuple[str, ...]
    usage: str
    stat: str
    prefix: str

    def limit(self) -> int | None:
        return min((int(text) for text in map(_read, self.limits) if text.isdigit()), default=None)

    def page_cache(self) -> int:
        """Return the bytes of cached files, active or not, which the kernel drops when short."""
        pattern = rf"^{self.prefix}(?:in)?active_file (\d+)"
        return sum(map(int, re.findall(pattern, _read(self.stat), re.M)))


_FILESYSTEM2FILES = {
    "cgroup": _CgroupFiles(
        ("memory.limit_in_bytes",), "memory.usage_in_bytes", "memory.stat", "total_"
    ),
    "cgroup2": _CgroupFiles(("memory.max", "memory.high"), "memory.current", "memory.stat", ""),
}


@cache
def total_host_memory() -> int:
    return psutil.virtual_memory().total


def usable_host_memory(proc: Path = Path("/proc/self")) -> int:
    """Return the bytes that this process could still allocate if no other process held any."""
    limits = (group.limit() for group in _cgroups(proc))
    ceiling = min([total_host_memory(), *(limit for limit in limits if limit is not None)])
    return max(0, ceiling - _own_memory())


def free_host_memory(proc: Path = Path("/proc/self")) -> int:
    """Return the bytes that this process could allocate now without swapping or being killed."""
    free: int = psutil.virtual_memory().available
    for group in _cgroups(proc):
        limit = group.limit()
        # memory.stat is slow to read and can only increase `room`, so read it only if it matters.
        if limit is not None and (room := limit - int(_read(group.usage) or 0)) < free:
            free = max(0, min(free, limit, room + group.page_cache()))
    return free


def _own_memory() -> int:
    """Return this process's resident memory, less what is shared.

    On Linux this reads statm directly, which is ten times as fast as psutil.
    """
    if pages := _read("/proc/self/statm").split():
        return (int(pages[1]) - int(pages[2])) * mmap.PAGESIZE
    return psutil.Process().memory_info().rss


def _read(path: str | Path) -> str:
    """Return a file's text, stripped, or "" if it cannot be read."""
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""


def _unescape(field: str) -> str:
    """Decode mountinfo's octal escapes for spaces and backslashes, common in systemd's names."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


@cache
def _cgroups(proc: Path) -> tuple[_CgroupFiles, ...]:
    return tuple(group for group in _find_cgroups(proc) if _read(group.limits[0]))


def _find_cgroups(proc: Path) -> Iterator[_CgroupFiles]:
    """Yield this process's memory cgroups and their ancestors, any of which may set a limit."""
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
        # In a container, the mount's root may be the container's own cgroup, named by its path on
        # the host.
        inside = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
        files = _FILESYSTEM2FILES[filesystem]
        for level in (inside, *inside.parents):
            usage, stat, *limits = (
                str(Path(mount_point, level, name))
                for name in (files.usage, files.stat, *files.limits)
            )
            yield _CgroupFiles(tuple(limits), usage, stat, files.prefix)
