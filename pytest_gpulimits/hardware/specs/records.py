"""The facts about a device, as plain records."""

from dataclasses import dataclass

Dim3 = tuple[int, int, int]


@dataclass(frozen=True)
class Limits:
    """The largest launch that a device runs correctly.

    - `grid`, `block`: the largest size along x, y and z.
    - `block_threads`: the most threads in one block.
    - `total_threads`: the most threads in one launch, or None for no limit.
    """

    grid: Dim3 = (2**31 - 1, 65535, 65535)
    block: Dim3 = (1024, 1024, 1024)
    block_threads: int = 1024
    total_threads: int | None = None


@dataclass(frozen=True)
class DeviceInfo:
    """One real or emulated device. A value that could not be read is None, never zero.

    - `arch`, `name`: such as "sm_90" and "NVIDIA H100".
    - `vendor`: "nvidia" or "amd", or None for the default emulated device.
    - `wave_size`: the threads in a warp or wavefront.
    - `multiprocessors`: the number of SMs or compute units.
    - `total_memory`, `free_memory`: in bytes, at the time the device was found.
    - `integrated`: whether it is an APU, with no memory chips of its own.
    - `uuid`: the same in every process. It is made from the PCI address if the card has none.
    - `driver_version`: the CUDA or HIP version that the driver reports.
    - `system_runtime_version`: that of the installed runtime. A framework may bundle another.
    - `features`: an AMD device's target features, such as "sramecc+:xnack-".
    - `carved_out`: whether an APU's memory is set aside by the firmware, outside the host's total.
    - `runs_on`: under --gpu-as, the name of the real GPU that stands in for this card.
    """

    arch: str
    name: str
    vendor: str | None
    wave_size: int
    multiprocessors: int
    limits: Limits
    total_memory: int | None
    free_memory: int | None = None
    integrated: bool = False
    emulated: bool = False
    uuid: str | None = None
    driver_version: str | None = None
    system_runtime_version: str | None = None
    features: str = ""
    carved_out: bool = False
    runs_on: str | None = None

    @property
    def uses_host_memory(self) -> bool:
        """Whether what the device allocates comes out of the host's memory."""
        return self.emulated or (self.integrated and not self.carved_out)

    @property
    def label(self) -> str:
        """The device's name for use in messages, such as "emulated H100 (sm_90)"."""
        if self.vendor is None:
            return "the host emulator"
        if self.runs_on:
            return f"{self.runs_on} as {self.name} ({self.arch})"
        return f"{'emulated ' if self.emulated else ''}{self.name} ({self.arch})"


@dataclass(frozen=True)
class Holding:
    """The memory that a process holds on its first device.

    `nbytes` counts its allocations. `has_context` says whether it also has a context, whose memory
    is not in `nbytes`.
    """

    nbytes: int = 0
    has_context: bool = False
    in_jax: int = 0  # The part of `nbytes` that is JAX's pool.


@dataclass(frozen=True)
class RuntimeVersion:
    """A CUDA or HIP runtime version. `owner` says whose: torch's, CuPy's or the system's."""

    version: str
    owner: str

    def __str__(self) -> str:
        return f"{self.version} ({self.owner})"


@dataclass(frozen=True)
class Package:
    """An installed Python package. Its version is None if it has no metadata."""

    version: str | None


@dataclass(frozen=True)
class DeviceError:
    """A CUDA or HIP error code, with its name."""

    code: int
    name: str

    def __str__(self) -> str:
        return f"{self.name} ({self.code})"
