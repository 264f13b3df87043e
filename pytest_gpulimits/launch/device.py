"""`Device`, the object behind the `gpu_device` fixture: facts, kernels and raw memory."""

import operator
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Protocol

from ..diagnostics import relocate
from ..exceptions import (
    AllocationError,
    ArgumentTypeError,
    InputError,
    KernelError,
    caller,
    is_explained,
)
from ..hardware.native.runtime import Runtime
from ..hardware.specs.records import DeviceError
from ..hardware.specs.sizes import format_size
from ..hardware.specs.vendors import VENDORS
from ..machine.machine import Machine
from ..machine.usage import usage
from . import planner
from .backend import BackendKernel, KernelBackend
from .cupy_backend import CupyBackend
from .emulator_backend import EmulatorBackend
from .planner import CapPolicy, Extent, Launch
from .selection import Selection, as_ranges
from .waves import WaveSize

__tracebackhide__ = is_explained

# Each is called with the kernel's name after every launch on the emulator, and may raise.
emulated_launch_observers: list[Callable[[str], None]] = []
# Each is given the error of a launch that fails, before the launch raises it.
launch_error_observers: list[Callable[[KernelError], None]] = []


class Kernel(Protocol):
    """A compiled kernel. Calling it checks the launch against the device's limits and runs it."""

    def __call__(
        self, grid: Extent, block: Extent, args: Sequence[object], *, shared_mem: int = 0
    ) -> None: ...


class RawAllocation:
    """Memory at the address `ptr`. It is freed by `free()`, or when this object is collected."""

    def __init__(self, runtime: Runtime, ptr: int, nbytes: int) -> None:
        def free() -> None:
            runtime.free(ptr)
            usage.add(-nbytes)

        usage.add(nbytes)
        self.ptr = ptr
        self.free = weakref.finalize(self, free)


class Device:
    """A GPU, or the host emulator standing in for one. Get it from `get_device()`.

    The public attributes are the device's facts. The private ones are:
        _machine: This process's view of the hardware.
        _wave_size: The lanes of a wave, which a check may change on the emulator.
        _backend: Compiles and runs kernels.
        _compiled: The kernels compiled so far, by source and name.
        _compiling: A lock for each, so that threads that ask for one kernel compile it once.
        _recordings: The list of launches and the `max_blocks` of each open `recording` block.
        _only: The blocks that the innermost `only_blocks` selects, if one is open.
    """

    def __init__(self, machine: Machine) -> None:
        info = machine.device
        self.arch = info.arch
        self.name = info.name
        self.vendor = info.vendor
        self.total_memory = info.total_memory
        self.integrated = info.integrated
        self.emulated = info.emulated
        self._machine = machine
        self._wave_size = WaveSize(info.wave_size)
        self._backend: KernelBackend = (
            EmulatorBackend(self._wave_size)
            if info.emulated or info.vendor is None
            else CupyBackend(info, VENDORS[info.vendor])
        )
        self._compiled: dict[tuple[str, str], BackendKernel] = {}
        self._compiling: dict[tuple[str, str], threading.Lock] = {}
        self._recordings: list[tuple[list[Launch], int | None]] = []
        self._only: Selection | None = None

    def __repr__(self) -> str:
        return f"<Device: {self._machine.device.label}>"

    @property
    def wave_size(self) -> int:
        """The threads in a warp or wavefront."""
        return self._wave_size.tell(*caller())

    @property
    def xp(self) -> ModuleType:
        """CuPy, or NumPy on the emulator."""
        return self._backend.xp

    @property
    def torch_device(self) -> str:
        """Where to make torch's tensors: "cuda", or "cpu" on the emulator and in a dry run."""
        return "cpu" if self.emulated else "cuda"

    def kernel(self, source: str, name: str) -> Kernel:
        """Compile `name`, which may be a template's instance, to be called like cupy.RawKernel."""
        if not isinstance(source, str) or not isinstance(name, str):
            raise ArgumentTypeError(
                "kernel() takes the source's text and the kernel's name, as strings"
            )
        with self._compiling.setdefault((source, name), threading.Lock()):
            try:
                if (source, name) not in self._compiled:
                    self._compiled[source, name] = self._backend.compile(source, name)
            except KernelError as error:
                message = relocate(str(error).strip(), source)
                raise KernelError(f"{name} does not compile:\n{message}") from None
        compiled = self._compiled[source, name]

        def call(
            grid: Extent, block: Extent, args: Sequence[object], *, shared_mem: int = 0
        ) -> None:
            if not isinstance(args, tuple | list):
                raise ArgumentTypeError(f"give the arguments of {name} as a tuple, such as (x,)")
            # The type is checked by name, since this layer may not import arrays/.
            if any(type(argument).__name__ == "Hollow" for argument in args):
                raise ArgumentTypeError(f"{name} was given a Hollow; pass its .array")
            launch = planner.as_launch(grid, block)
            planner.check(launch, self._machine.device)
            try:
                compiled(launch, args, _count("shared_mem", shared_mem, least=0), self._only)
            except KernelError as error:
                for observe_error in launch_error_observers:
                    observe_error(error)
                raise
            for launches, _ in self._recordings:
                launches.append(launch)
            if self.emulated:
                for observe in emulated_launch_observers:
                    observe(name)

        return call

    def plan(
        self,
        grid: Extent,
        block: Extent,
        policy: CapPolicy = CapPolicy.OVERFLOW_ONLY,
        strides: str = "x",
    ) -> Launch:
        """Return a legal launch for a kernel that can stride over the axes in `strides`."""
        cap = min((cap for _, cap in self._recordings if cap is not None), default=None)
        return planner.plan(
            planner.as_launch(grid, block), self._machine.device, policy, strides, cap
        )

    @contextmanager
    def recording(self, max_blocks: int | None = None) -> Iterator[list[Launch]]:
        """List the launches made inside. `max_blocks` caps the planner, to force striding."""
        if max_blocks is not None:
            max_blocks = _count("max_blocks", max_blocks, least=1)
        launches: list[Launch] = []
        self._recordings.append((launches, max_blocks))
        try:
            yield launches
        finally:
            self._recordings.pop()

    @contextmanager
    def only_blocks(self, ranges: Selection) -> Iterator[None]:
        """The emulator runs just these blocks of each launch made inside. A GPU runs them all.

        Give linear block numbers and ranges of them, or a function from a `Launch` to those.
        """
        outer, self._only = self._only, ranges if callable(ranges) else as_ranges(ranges)
        try:
            yield
        finally:
            self._only = outer

    def raw_alloc(self, nbytes: int) -> RawAllocation:
        """Call the runtime's malloc. A failure raises MemoryError and leaves the last error set."""
        nbytes = _count("nbytes", nbytes, least=0)
        runtime = self._machine.runtime()
        result = runtime.malloc(nbytes)
        if isinstance(result, DeviceError):
            label = self._machine.device.label
            raise AllocationError(f"{label} refused {format_size(nbytes, round_up=True)}: {result}")
        return RawAllocation(runtime, result, nbytes)

    def peek_last_error(self) -> int:
        """Return the code of this thread's last error, or 0, without clearing it."""
        error = self._machine.peek_last_error()
        return error.code if error else 0


def machine_of(device: Device) -> Machine:
    """Return the device's machine, for the plugin's own use. A method would be public API."""
    return device._machine


def wave_size_of(device: Device) -> WaveSize:
    """Return the record of the device's wave size, for the plugin's own use."""
    return device._wave_size


def _count(what: str, value: int, *, least: int) -> int:
    """Return the argument `what` as an integer, or raise if it is out of range."""
    advice = f"{what} is {value!r}; give an integer from {least} to 2^64 - 1"
    try:
        count = operator.index(value)
    except TypeError:
        raise ArgumentTypeError(advice) from None
    if not least <= count < 2**64:
        raise InputError(advice)
    return count
