from types import SimpleNamespace

import psutil
import pytest

from pytest_gpulimits.hardware.host_memory import (
    free_host_memory,
    total_host_memory,
    usable_host_memory,
)
from pytest_gpulimits.hardware.specs.sizes import GIB

AVAILABLE = 450 * GIB


@pytest.fixture(autouse=True)
def _large_host(monkeypatch):
    memory = SimpleNamespace(available=AVAILABLE, total=512 * GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    total_host_memory.cache_clear()
    yield
    total_host_memory.cache_clear()


class Tree:
    """A process's /proc entries, and the cgroup file system that they point to."""

    def __init__(self, path, version):
        self.proc, self.mount, self.version = path, path / "fs", version

    def join(self, group, root="/"):
        line, source = {
            1: (f"5:cpu,cpuacct:/other\n4:memory:{group}\n0::/", "cgroup cgroup rw,memory"),
            2: (f"0::{group}", "cgroup2 cgroup2 rw"),
        }[self.version]
        root, mount = (
            str(path).replace("\\", r"\134").replace(" ", r"\040") for path in (root, self.mount)
        )
        (self.proc / "cgroup").write_text(line + "\n")
        (self.proc / "mountinfo").write_text(
            "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
            f"30 20 0:26 {root} {mount} rw,nosuid shared:9 - {source}\n"
        )

    def limit(self, group, gib, used=0, cache=0, active=0):
        limit, usage, prefix, unlimited = {
            1: ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_", 2**63),
            2: ("memory.max", "memory.current", "", "max"),
        }[self.version]
        directory = self.mount / group
        directory.mkdir(parents=True, exist_ok=True)
        (directory / limit).write_text(f"{unlimited if gib is None else gib * GIB}\n")
        (directory / usage).write_text(f"{used * GIB}\n")
        stat = (
            f"anon 4096\n{prefix}active_file {active * GIB}\n{prefix}inactive_file {cache * GIB}\n"
        )
        own = "active_file 4096\n" if prefix else ""  # Version 1 also counts the group alone.
        (directory / "memory.stat").write_text(own + stat)

    def usable_gib(self):
        return free_host_memory(self.proc) / GIB


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def tree(request, tmp_path):
    return Tree(tmp_path, request.param)


@pytest.mark.parametrize(
    ("limit", "used", "cache", "usable"),
    [(16, 12, 0, 4), (16, 12, 5, 9), (16, 17, 0, 0), (None, 12, 0, 450), (900, 12, 0, 450)],
    ids=["limit less use", "cache is reclaimed", "over the limit", "no limit", "host is smaller"],
)
def test_one_group(tree, limit, used, cache, usable):
    tree.join("/job")
    tree.limit("job", limit, used, cache)
    assert tree.usable_gib() == usable


def test_active_page_cache_is_reclaimed_too(tree):
    tree.join("/job")
    tree.limit("job", 8, used=7, cache=1, active=6)
    assert tree.usable_gib() == 8


@pytest.mark.parametrize(("most", "high", "free"), [(16, 8, 6), (None, 8, 6), (4, 8, 2)])
def test_the_throttling_limit_counts(tmp_path, most, high, free):
    tree = Tree(tmp_path, 2)
    tree.join("/job")
    tree.limit("job", most, used=2)
    (tree.mount / "job/memory.high").write_text(f"{high * GIB}\n")
    assert tree.usable_gib() == free
    assert usable_host_memory(tmp_path) < (free + 2) * GIB


def test_the_tightest_ancestor_counts_and_a_sibling_does_not(tree):
    tree.join("/pod/job/step")
    tree.limit("pod", 32, used=29)
    tree.limit("pod/job", None)
    tree.limit("pod/job/step", 16, used=1)
    tree.limit("pod/other", 1)
    assert tree.usable_gib() == 3


@pytest.mark.parametrize(("group", "root"), [("/", "/"), ("/docker/a", "/docker/a"), ("/x", "/y")])
def test_a_container_sees_its_group_as_the_root(tree, group, root):
    tree.join(group, root)
    tree.limit("", 8, used=2)
    assert tree.usable_gib() == 6


def test_paths_that_the_kernel_escapes(tree):
    tree.mount = tree.proc / "cgroup fs"
    tree.join(r"/machine\x2dci.scope/job", root=r"/machine\x2dci.scope")
    tree.limit("job", 4)
    assert tree.usable_gib() == 4


def test_a_system_without_cgroups(tmp_path):
    assert free_host_memory(tmp_path) == AVAILABLE


@pytest.mark.parametrize("version", [1, 2])
def test_what_others_hold_makes_the_host_busy_and_not_smaller(tmp_path, version):
    tree = Tree(tmp_path, version)
    tree.join("/job")
    tree.limit("job", 16, used=12)
    assert free_host_memory(tmp_path) == 4 * GIB
    assert 12 * GIB < usable_host_memory(tmp_path) < 16 * GIB
