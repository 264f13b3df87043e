"""In-process runs on a machine of the test's choosing."""

from dataclasses import replace

import pytest

# An in-process run unloads what it imported, so load these once for all runs.
import pytest_gpulimits.hooks.reporting.annotate
import pytest_gpulimits.hooks.runtest.audit
import pytest_gpulimits.hooks.runtest.device_errors
import pytest_gpulimits.hooks.runtest.failures
import pytest_gpulimits.hooks.runtest.measure_memory
import pytest_gpulimits.hooks.runtest.reserve_memory
import pytest_gpulimits.hooks.runtest.skips
import pytest_gpulimits.launch.device  # noqa: F401
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.hardware.specs.sizes import GIB
from pytest_gpulimits.ledger import shares
from pytest_gpulimits.machine import machine, versions
from pytest_gpulimits.machine.inventory import Inventory


@pytest.fixture
def install(monkeypatch):
    """A host with 32 GiB and no GPU, until `install("H100", count=2)` gives it some."""
    devices = []
    monkeypatch.setattr(machine, "take_inventory", lambda: Inventory(tuple(devices)))
    monkeypatch.setattr(machine, "usable_host_memory", lambda: 32 * GIB)
    monkeypatch.setattr(machine, "free_host_memory", lambda: 32 * GIB)
    monkeypatch.setattr(shares, "total_host_memory", lambda: 32 * GIB)
    monkeypatch.setattr(machine.Machine, "free_memory", lambda self, ordinal: None)
    monkeypatch.setattr(versions, "_cupy_version", lambda vendor: None)

    def install(product, count=1, **facts):
        devices[:] = [replace(profile(product), emulated=False, **facts)] * count

    return install


@pytest.fixture
def run(pytester, install, monkeypatch):
    """Run `source` as test_it.py, where pytest and `mark` are known without an import."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    # A .pyc file would pass for a new source of the same length, written in the same second.
    monkeypatch.setattr("sys.dont_write_bytecode", True)

    def run(source, *args):
        path = pytester.makepyfile(test_it=source)
        path.write_text("import pytest; from pytest import mark\n" + path.read_text())
        return pytester.runpytest_inprocess("-p", "gpulimits", "--strict-markers", "-rsx", *args)

    return run
