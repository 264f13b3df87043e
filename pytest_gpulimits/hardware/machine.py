"""The hardware as one run sees it: what is there, and what the settings make of it."""

from dataclasses import replace
from functools import cached_property

from . import process
from .host import total_host_memory, usable_host_memory
from .host_runtime import HostRuntime
from .inventory import Inventory, take_inventory
from .profiles import HOST
from .records import DeviceError, DeviceInfo, RuntimeVersion
from .runtime import Runtime
from .sizes import GIB, format_size
from .vendors import ROCM_MAX_THREADS, VENDORS
from .versions import runtime_version
from .virtual_memory import DeviceMemory, HostMemory, VirtualMemory

# A context takes about half of this. Whatever else is missing from an idle device's free memory
# is held by other programs, and does not make the device any smaller.
_LARGEST_CONTEXT = GIB


class Machine:
    """Nothing is probed until it is asked for."""

    def __init__(
        self,
        emulate: DeviceInfo | None = None,
        memory_cap: int | None = None,
        rocm_limits: bool = False,
    ) -> None:
        self._emulate = emulate
        self._memory_cap = memory_cap
        self._rocm_limits = rocm_limits
        self._host_runtime = HostRuntime(self.usable_memory)

    @cached_property
    def _inventory(self) -> Inventory:
        return Inventory() if self._emulate else take_inventory()

    @property
    def gpu_count(self) -> int:
        """The real GPUs that tests may use: none, when one is emulated."""
        return len(self._inventory.devices)

    @property
    def absence(self) -> str | None:
        """Why there is neither a GPU nor a chosen stand-in for one, if that is so."""
        if self._emulate or self.gpu_count:
            return None
        problems = "; ".join(self._inventory.problems)
        return f"no GPU found ({problems})" if problems else "no GPU found"

    @cached_property
    def _reported(self) -> DeviceInfo:
        device = self._emulate or next(iter(self._inventory.devices), HOST)
        return replace(device, total_memory=total_host_memory()) if device is HOST else device

    @cached_property
    def device(self) -> DeviceInfo:
        """What tests run on: the chosen profile, else the first GPU, else the host emulator."""
        device = self._reported
        if self._rocm_limits:
            device = replace(device, limits=replace(device.limits, total_threads=ROCM_MAX_THREADS))
        return replace(device, total_memory=_least(device.total_memory, self._memory_cap))

    def usable_memory(self) -> int | None:
        """The least of what the device reports, what can really back that, and the cap."""
        device = self._reported
        reported = device.total_memory
        if reported is not None and device.free_memory is not None:
            reported = max(device.free_memory, reported - _LARGEST_CONTEXT)
        backing = usable_host_memory() if device.integrated or device.emulated else None
        return _least(reported, backing, self._memory_cap)

    def usable_host_memory(self) -> int:
        return usable_host_memory()

    def runtime_version(self) -> RuntimeVersion | None:
        return runtime_version(self.device)

    def describe(self, *, with_runtime: bool) -> str:
        """One line: the device, its usable memory and its versions."""
        device, usable = self.device, self.usable_memory()
        facts = [
            device.label,
            f"{format_size(usable)} usable" if usable is not None else "memory unknown",
        ]
        if device.emulated:
            facts.append("kernels run on the CPU")
        elif device.vendor:
            facts.append(
                f"{VENDORS[device.vendor].api} driver {device.driver_version or 'unknown'}"
            )
            if with_runtime:
                facts.append(f"runtime {self.runtime_version() or 'unknown'}")
        if self._rocm_limits:
            facts.append("ROCm's launch limits")
        return (
            f"{self.absence}; emulate_without_gpu tests use " if self.absence else ""
        ) + ", ".join(facts)

    def runtime(self) -> Runtime:
        """The runtime that gives out the device's raw memory."""
        vendor = None if self.device.emulated else self.device.vendor
        return process.load_runtime(vendor) if vendor else self._host_runtime

    def virtual_memory(self, ordinal: int) -> VirtualMemory:
        device = self.device
        if device.emulated or device.vendor is None:
            return HostMemory()
        return DeviceMemory(process.memory_api(device.vendor), ordinal, device.label)

    def peek_last_error(self) -> DeviceError | None:
        return next(filter(None, (runtime.peek_last_error() for runtime in self._runtimes())), None)

    def take_last_errors(self) -> list[DeviceError]:
        """Read each runtime once. One with no device, or after a fault, never comes clean."""
        return list(filter(None, [runtime.take_last_error() for runtime in self._runtimes()]))

    def _runtimes(self) -> list[Runtime]:
        return [self._host_runtime, *process.loaded_runtimes()]


def _least(*sizes: int | None) -> int | None:
    return min((size for size in sizes if size is not None), default=None)
