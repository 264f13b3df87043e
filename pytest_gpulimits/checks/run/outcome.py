"""What happened in one run."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum

from ...frameworks.toolkits.numpy import Measurement
from ...sources import Site
from ..oracles.results import Result


class Status(Enum):
    """How a run ended. Only with OK are there results."""

    OK = "the op returned"
    FAULT = "a fault, a crash, or an access outside an array"
    OVERFLOW = "an overflow that was found in a kernel's own arithmetic"
    BAD_LAUNCH = "a launch that the driver refuses or drops"
    BROKEN = "an error that is a mistake in the op's code, such as NameError"
    DEVICE_ASSERT = "an assertion in a kernel failed"
    TIMEOUT = "the time limit ran out"
    REFUSED = "any other error of the op's own"
    NO_BACKWARD = "the op says that it has no backward pass"
    NO_MEMORY = "the memory for the run was lacking"
    OBSTACLE = "the run could not be made, or its results not read"


@dataclass(frozen=True)
class TritonKernels:
    """The Triton kernels of one run.

    Attributes:
        variants: A key for each that Triton compiles separately.
        name2size: The size of each: bytes of machine code, or lines of TTIR if it was not launched.
        farthest: The farthest that an evaluated access went from its tensor's start, in elements.
        configurations: The most that one of their autotuners has. Known if `Mode.tuning` is set.
        chosen: Each autotuned kernel's name and configuration in that run, as text.
    """

    variants: frozenset[Hashable] = frozenset()
    name2size: Mapping[str, int] = field(default_factory=dict)
    farthest: int = 0
    configurations: int = 0
    chosen: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a backend saw. It holds no verdict.

    Attributes:
        text: A sentence on what happened, unless the status is OK.
        notes: More lines for a failure's message.
        site: The line at which it went wrong, if that is known.
        limit: For a bad launch, the short name of the limit that it broke, if that is known.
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
