"""The hardware as one run sees it, with the run's settings applied."""

import os
import sys
from dataclasses import replace
from functools import cached_property

from ..exceptions import UnsupportedError
from ..hardware.host_memory import free_host_memory, total_host_memory, usable_host_memory
from ..hardware.memory.host_runtime import HostRuntime
from ..hardware.memory.virtual_memory import DeviceMemory, HipMemory, VirtualMemory
from ..hardware.native import cuda, nvml, process
from ..hardware.native.runtime import NativeRuntime, Runtime
from ..hardware.specs.matching import Facts
from ..hardware.specs.other_card import presented_as
from ..hardware.specs.profiles import HOST
from ..hardware.specs.ranges import VersionRange
from ..hardware.specs.records import DeviceError, DeviceInfo, Holding, RuntimeVersion
from ..hardware.specs.sizes import GIB, format_size
from ..hardware.specs.vendors import AMD, NVIDIA, ROCM_MAX_THREADS, VENDORS, Vendor
from .inventory import Inventory, take_inventory
from .masks import current_mask
from .packages import find_package
from .pools import Pools
from .versions import runtime_version

# The most memory that is put down to a context, which takes about half of this. If more is missing
# from a device's free memory, other programs hold it, and it counts as usable.
_LARGEST_CONTEXT = GIB


class Machine:
    """The devices, their memory and their runtimes. No device is queried until it is needed.

    Attributes:
        memory_cap: The most device memory that tests may use (`--gpu-memory`, `--gpu-as`).
        mask: The device mask when the run began.
        pools: The frameworks' pools.
        _emulate: The device to emulate (`--gpu-emulate`).
        _card: The card that the first GPU is presented as (`--gpu-as`).
        _rocm_limits: Whether ROCm's launch limits apply to any device.
        _unpooled: The bytes that this process held outside the pools, at the last exact reading.
        _known: An inventory that another process has already taken.
        _host_runtime: Gives raw memory on the emulator.
    """

    def __init__(
        self,
        emulate: DeviceInfo | None = None,
        memory_cap: int | None = None,
        rocm_limits: bool = False,
        inventory: Inventory | None = None,
        card: DeviceInfo | None = None,
    ) -> None:
        self._emulate = emulate
        self._card = card
        self.memory_cap = _least(memory_cap, card.total_memory if card else None)
        self._rocm_limits = rocm_limits
        self.pools = Pools()
        self._unpooled = 0
        self._known = inventory
        self.mask = current_mask()
        self._host_runtime = HostRuntime(self.usable_memory)

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory() if self._emulate else self._known or take_inventory()

    def mask_changed(self) -> bool:
        """Whether a variable such as CUDA_VISIBLE_DEVICES has changed since the run began."""
        return not self._emulate and current_mask() != self.mask

    @property
    def gpu_count(self) -> int:
        """The number of real GPUs that tests may use, which is 0 when one is emulated."""
        return len(self.inventory.devices)

    @property
    def absence(self) -> str | None:
        """The reason that there is no GPU. None if there is one, or if one is emulated."""
        if self._emulate or self.gpu_count:
            return None
        problems = "; ".join(self.inventory.problems)
        return f"no GPU found ({problems})" if problems else "no GPU found"

    @cached_property
    def devices(self) -> tuple[DeviceInfo, ...]:
        """The emulated device, else the GPUs, else the host emulator, with no settings applied."""
        devices = (self._emulate,) if self._emulate else self.inventory.devices or (HOST,)
        return (replace(HOST, total_memory=total_host_memory()),) if devices[0] == HOST else devices

    @cached_property
    def device(self) -> DeviceInfo:
        """The device that tests run on: the first, with the run's settings applied."""
        device = self.devices[0]
        if self._card and not device.emulated:
            device = presented_as(device, self._card)
        if self._rocm_limits:
            device = replace(device, limits=replace(device.limits, total_threads=ROCM_MAX_THREADS))
        return replace(device, total_memory=_least(device.total_memory, self.memory_cap))

    def context_bytes(self) -> int:
        """Return the memory that a process's context takes, as measured on the first device."""
        first = self.devices[0]
        if first.total_memory is None or first.free_memory is None:
            return 0
        return min(max(0, first.total_memory - first.free_memory), _LARGEST_CONTEXT)

    def usable_memory(self, ordinal: int = 0) -> int | None:
        """Return the memory that tests may use on a device, or None if that is unknown.

        It is the device's memory less a context, limited by the cap, and by the host's memory if
        the device uses that.
        """
        device = self.devices[ordinal]
        reported = device.total_memory and device.total_memory - self.context_bytes()
        backing = usable_host_memory() if device.uses_host_memory else None
        return _least(reported, backing, self.memory_cap)

    def fence_allowance(self) -> int:
        """Return the most device memory that the fence takes beyond a test's own peak."""
        return 0 if self.device.emulated else min((self.usable_memory() or 0) // 16, 4 * GIB)

    def usable_host_memory(self) -> int:
        return usable_host_memory()

    def free_host_memory(self) -> int:
        return free_host_memory()

    def free_memory(self, ordinal: int) -> int | None:
        """Return a device's free memory, without starting the GPU in this process.

        None if it is unknown, as for an APU that uses the host's: its own figure cannot be trusted.
        """
        device = self.devices[ordinal]
        if device.vendor is None or device.uses_host_memory:
            return None
        free = (
            nvml.free_memory(device.uuid) if device.uuid and device.vendor == NVIDIA.name else None
        )
        if free is None:
            free = process.free_memory(device.vendor, ordinal)
        if free is None:
            probed = (d.free_memory for d in take_inventory().devices if d.uuid == device.uuid)
            free = next((each + self.context_bytes() for each in probed if each is not None), None)
        return free

    def holding(self, *, exact: bool) -> Holding:
        """Return the device memory that this process holds, inside the pools and outside them.

        The part outside comes from the driver, which is slow, so it is read again only if `exact`.
        """
        device = self.devices[0]
        if device.emulated:
            return Holding(self._host_runtime.held())
        pooled = self.pools.total()
        if exact and device.uuid and device.vendor == NVIDIA.name:
            self._unpooled = max(0, nvml.own_memory(device.uuid) - self.context_bytes() - pooled)
        return Holding(pooled + self._unpooled, process.has_context(), self.pools.unshrinkable())

    def aborts_on_fault(self) -> bool:
        """Whether the runtime aborts the process on a GPU fault, as HIP may.

        A wheel's copy counts even before torch is imported, since a test may import it later.
        """
        device = self.device
        if device.vendor is None or device.emulated or not VENDORS[device.vendor].aborts_before:
            return False
        runtime = self.runtime_version()
        versions = [runtime.version if runtime else "0", self.inventory.wheel_version]
        oldest = min(int(version.partition(".")[0]) for version in versions if version)
        return oldest < VENDORS[device.vendor].aborts_before or _hip_is_asked_to_abort()

    def facts(self, *, with_device: bool) -> Facts:
        """Return what the hardware markers are matched against."""
        device = self.device if with_device else None
        return Facts(device, sys.platform, self.runtime_version, find_package)

    def runtime_version(self) -> RuntimeVersion | None:
        return runtime_version(self.device)

    def describe(self, *, with_runtime: bool, dry_run: bool = False) -> str:
        """Return one line that gives the device, its usable memory and its versions."""
        device, usable = self.device, self.usable_memory()
        facts = [
            device.label,
            f"{format_size(usable)} usable" if usable is not None else "memory unknown",
        ]
        if device.emulated:
            facts.append("Triton launches are evaluated" if dry_run else "kernels run on the CPU")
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
        """Return the runtime that gives out the device's raw memory."""
        vendor = None if self.device.emulated else self.device.vendor
        return self._load_runtime(VENDORS[vendor]) if vendor else self._host_runtime

    def _load_runtime(self, vendor: Vendor) -> NativeRuntime:
        wheels = not vendor.runtime_is_driver or self.inventory.wheel_version is not None
        return process.load_runtime(vendor.name, self.device.driver_version, wheels=wheels)

    def driver(self) -> cuda.Driver | NativeRuntime:
        """Return the library with a real GPU's driver calls. HIP has those in its runtime."""
        if self.device.vendor == NVIDIA.name:
            return cuda.started_driver()
        return self._load_runtime(AMD)

    def virtual_memory(self, ordinal: int) -> VirtualMemory:
        """Return the device's virtual memory calls, or raise UnsupportedError with the reason."""
        device = self.device
        if device.vendor is not None and not device.emulated:
            vendor = VENDORS[device.vendor]
            if device.driver_version and device.driver_version not in VersionRange(
                vendor.maps_aliases
            ):
                raise UnsupportedError(
                    f"it needs {vendor.api} {vendor.maps_aliases}, not {device.driver_version}"
                )
            kind = DeviceMemory if vendor is NVIDIA else HipMemory
            return kind(self.driver().call, ordinal, device.label)
        if sys.platform == "linux":
            from ..hardware.memory.host_virtual_memory import HostMemory

            return HostMemory()
        raise UnsupportedError("the host has no memfd_create, which only Linux has")

    def peek_last_error(self) -> DeviceError | None:
        """Return the last error of the first runtime that has one, without clearing it."""
        return next(filter(None, (runtime.peek_last_error() for runtime in self._runtimes())), None)

    def take_last_errors(self) -> list[DeviceError]:
        """Return and clear the last error of each runtime.

        Each is read only once: with no device, or after a fault, a runtime's error never clears.
        """
        return list(filter(None, [runtime.take_last_error() for runtime in self._runtimes()]))

    def _runtimes(self) -> list[Runtime]:
        return [self._host_runtime, *process.loaded_runtimes()]


def _hip_is_asked_to_abort() -> bool:
    """Whether HIP 7 aborts on a fault: it does if its variable says so, or to write a core file."""
    if os.environ.get("HIP_SKIP_ABORT_ON_GPU_ERROR", "1").strip() not in ("1", "true"):
        return True
    if sys.platform == "win32":
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_CORE)[0] != 0


def _least(*sizes: int | None) -> int | None:
    return min((size for size in sizes if size is not None), default=None)
