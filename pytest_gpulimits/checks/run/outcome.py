"""What happened in one run."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum

from ...frameworks.toolkits.numpy import Measurement
from ...launch.origins import OwnKernel
from ...sources import Site
from ..oracles.results import Result


class Status(Enum):
    """How a run ended. Only with OK are there results."""

    OK = "the op returned"
    FAULT = "a fault, a crash, or an access outside an array"
    OVERFLOW = "an overflow that was found in a kernel's own arithmetic"
    RACE = "a race, or another error that was found inside a kernel that ran to its end"
    BAD_LAUNCH = "a launch that the driver refuses or drops"
    BROKEN = "an error that is a mistake in the op's code, such as NameError"
    DEVICE_ASSERT = "an assertion in a kernel failed"
    TIMEOUT = "the time limit ran out"
    REFUSED = "any other error of the op's own"
    NO_BACKWARD = "the op says that it has no backward pass"
    NO_MEMORY = "the memory for the run was lacking"
    OBSTACLE = "the run could not be made, or its results not read"
    UNCOMPILED = "the run was stopped so that its kernels can be compiled, and will be made again"


@dataclass(frozen=True)
class TritonKernels:
    """The Triton kernels of one run.

    Attributes:
        variants: A key for each that Triton compiles separately.
        name2size: The size of each: bytes of machine code, or lines of TTIR if it was not launched.
        farthest: The farthest that an evaluated access went from its tensor's start, in elements.
        configurations: The most that one of their autotuners is to be tried in.
        chosen: Each autotuned kernel's name and configuration in that run, as text.
    """

    variants: frozenset[Hashable] = frozenset()
    name2size: Mapping[str, int] = field(default_factory=dict)
    farthest: int = 0
    configurations: int = 0
    chosen: tuple[str, ...] = ()


@dataclass(frozen=True)
class Inspection:
    """What was seen inside a run's kernels. A race that is certain is the run's status instead.

    Attributes:
        is_clean: Whether their accesses were checked for races, and none was found.
        gap: Why some were not checked.
        suspects: On a GPU, the Triton programs that touch one address.
        kernels: The user's own CUDA kernels that compute-sanitizer can check: after a fault all of
            them, and otherwise those that use shared memory.
        wave_size: That of the emulator, if it ran a kernel.
        wave_size_asked_at: A line that has asked the device for that, and that the op may rely on.
        crossings: The lines at which a lane read from the other half of a wave of 64.
    """

    is_clean: bool = False
    gap: str | None = None
    suspects: tuple[str, ...] = ()
    kernels: tuple[OwnKernel, ...] = ()
    wave_size: int | None = None
    wave_size_asked_at: tuple[str, int] | None = None
    crossings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a backend saw. It holds no verdict.

    Attributes:
        text: A sentence on what happened, unless the status is OK.
        notes: More lines for a failure's message.
        site: The line at which it went wrong, if that is known.
        limit: For a bad launch, the short name of the limit that it broke, if that is known.
        code: For a fault on a GPU, the driver's error code.
        fatal: Whether the run left this process's GPU unusable, or killed the process.
        can_trace: Whether a run with synchronous launches might name the kernel that faulted.
        results: What the op gave, by name.
        unread: The names of what it returned in a form that cannot be read, such as a sparse array.
        differentiable: The names of the results that a backward pass can start from.
        changed: The names of the arguments that it changed.
        evaluated: Whether its Triton launches were only evaluated. Results then have no values.
        seconds: How long it took, with any compiling. For a timeout, the limit.
        measurement: What it allocated, if that was asked for.
    """

    status: Status = Status.OK
    text: str = ""
    notes: tuple[str, ...] = ()
    fatal: bool = False
    can_trace: bool = False
    results: Mapping[str, Result] = field(default_factory=dict)
    unread: tuple[str, ...] = ()
    differentiable: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    evaluated: bool = False
    seconds: float = 0
    measurement: Measurement = field(default_factory=Measurement)
    triton: TritonKernels = TritonKernels()
    site: Site | None = None
    limit: str | None = None
    code: int | None = None
    inspection: Inspection = Inspection()

    @property
    def is_ok(self) -> bool:
        return self.status is Status.OK

    @property
    def name2end(self) -> dict[str, Result]:
        """The results that a backward pass can start from, without their values."""
        names = [name for name in self.differentiable if name in self.results]
        return {name: self.results[name].without_values() for name in names}

    def without_values(self) -> "Outcome":
        results = {name: each.without_values() for name, each in self.results.items()}
        return replace(self, results=results)
