"""List the machine's GPUs, by asking the driver in a subprocess.

Starting CUDA here would break every later fork, and a broken driver could crash or hang the run.
"""

import json
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..hardware.native.libraries import CUDA_DRIVER, system_runtimes, wheel_runtimes
from ..hardware.specs.records import DeviceInfo, Limits
from ..hardware.specs.vendors import VENDORS, Vendor

# A driver without persistence mode takes several seconds per GPU to start.
_TIMEOUT_SECONDS = 120

_CHILD = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from pytest_gpulimits.machine.probe import main; main{arguments!a}"
)


@dataclass(frozen=True)
class Inventory:
    """The GPUs that were found.

    Attributes:
        devices: The visible ones.
        problems: Why a driver that is installed gave no answer.
        wheel_version: The version of a wheel's own copy of HIP, if that copy sees every device.
    """

    devices: tuple[DeviceInfo, ...] = ()
    problems: tuple[str, ...] = ()
    wheel_version: str | None = None


def take_inventory() -> Inventory:
    """Return the visible devices of the first vendor that has any.

    HIP leaves out a device whose arch it does not know, and torch brings a HIP of its own. So both
    that copy and the system's are asked, and the one that sees more devices is believed.
    """
    problems = []

    def ask(vendor: Vendor, runtime_path: str = "") -> tuple[DeviceInfo, ...]:
        try:
            return _ask(vendor, runtime_path)
        except OSError as error:
            problems.append(f"{vendor.api}{runtime_path and f' in {runtime_path}'}: {error}")
            return ()

    for vendor in VENDORS.values():
        devices = ask(vendor)
        wheel = next(wheel_runtimes(vendor), None) if vendor.runtime_is_driver else None
        if wheel and (seen := ask(vendor, wheel)) and len(seen) >= len(devices):
            return Inventory(max(devices, seen, key=len), wheel_version=seen[0].driver_version)
        if devices:
            return Inventory(devices)
    return Inventory(problems=tuple(problems))


def _ask(vendor: Vendor, runtime_path: str) -> tuple[DeviceInfo, ...]:
    """Run probe.py for one vendor. Raise OSError with the reason if it gives no answer."""
    path = [*map(str, sys.path), str(Path(__file__).parents[2])]
    libraries = list(system_runtimes(vendor)) if vendor.runtime_is_driver else [CUDA_DRIVER]
    code = _CHILD.format(arguments=(vendor.name, runtime_path, libraries))
    try:
        child = subprocess.run(
            [sys.executable, "-S", "-c", code, *path],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise OSError(f"the driver gave no answer in {_TIMEOUT_SECONDS} s") from None
    # A driver may log to either stream, and may crash on its way out, after the answer.
    for line in child.stdout.splitlines():
        if line == "[]" or line.startswith('[{"arch"'):
            return tuple(map(_device, json.loads(line)))
    last_line = child.stderr.strip().rpartition("\n")[2]
    if child.returncode < 0:
        crash = f"the driver crashed ({signal.strsignal(-child.returncode)})"
        raise OSError(f"{crash} after: {last_line}" if last_line else crash)
    raise OSError(last_line or f"the device query ended with status {child.returncode}")


def _device(fields: dict[str, Any]) -> DeviceInfo:
    limits = fields.pop("limits")
    limits.update(grid=tuple(limits["grid"]), block=tuple(limits["block"]))
    return DeviceInfo(**fields, limits=Limits(**limits))
