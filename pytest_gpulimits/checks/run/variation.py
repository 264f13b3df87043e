"""A variation: one call of the op as a probe asks for it, and what may be concluded from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol

from ...frameworks.toolkits.numpy import Context
from ...launch.origins import OwnKernel
from ...launch.sampling import BlockSample
from ...sanitizer.running import Tool
from ..call.argument import Argument
from ..oracles.oracle import Oracle
from ..oracles.results import Result
from .layouts import Dense
from .memory.kinds import GuardedMemory, MemoryKind, RealMemory
from .outcome import Outcome
from .reading import Reading
from .upstream import Upstream

# The time limit for one run, unless --gpu-timeout gives another. docs/checks.md states it.
TIME_LIMIT = 120.0


@dataclass(frozen=True)
class Mode:
    """How the op is called.

    Attributes:
        upstream: The gradient for the backward pass. None leaves that pass out.
        in_place: The arguments to read back as results.
        integers: The names and values of the integer arguments that are not the example's.
        frozen: The arguments that need no gradient, though they do in the example.
        context: What the forward pass runs under, if not the framework's defaults.
        tuning: Which configuration each Triton autotuner takes, counted from 0, or "afresh" to
            make each time one. By default it takes the first.
        reference_gives: If not None, the user's reference is called in the place of the op, and
            these are the names of the op's results.
        seed: What the random generators start from.
        repeat: Tells apart runs that are otherwise the same.
        stream: A side stream to call the op on. On a busy one, the arguments arrive late.
            With "graph", the call is captured from the stream and then replayed.
        delay: How many seconds that stream is busy for.
        raises: Whether the op's own error, or a warning that is made one, ends the check.
        forks: Whether the run may be made in a fork, where the op's own state does not carry over.
        measured: Whether to note what the op allocates.
        traced: Whether to wait after each launch, so that a kernel that faults can be named.
        evaluated: Whether to evaluate the op's Triton launches, and not make them.
        compiled: The evaluated kernels to compile for the card, to see that they fit it.
        near_misses: Whether an evaluated access just outside an array is a fault.
        every_access: Whether the evaluator must judge each access, even to a small array.
        previewed: Whether to evaluate even a small Triton launch before it is made, so that a
            call that may be invalid does not fault.
        inspected: Whether to look inside its kernels for races. See inspection.py.
        wave_size: The lanes in each of the emulator's waves, if not the device's own.
        blocks: The blocks of each launch that the emulator runs, if not all.
        sanitizer, kernels: The tool of compute-sanitizer to make the run under, and what it checks.
    """

    upstream: Upstream | None = field(default_factory=Upstream)
    in_place: tuple[str, ...] = ()
    integers: tuple[tuple[str, int], ...] = ()
    frozen: tuple[str, ...] = ()
    context: Context | None = None
    tuning: int | Literal["afresh"] | None = None
    reference_gives: tuple[str, ...] | None = None
    seed: int = 0
    repeat: int = 0
    stream: Literal["idle", "busy", "graph"] | None = None
    delay: float = field(default=0, repr=False)
    raises: bool = False
    forks: bool = True
    measured: bool = False
    traced: bool = False
    evaluated: bool = False
    compiled: tuple[str, ...] = ()
    near_misses: bool = True
    every_access: bool = False
    previewed: bool = False
    inspected: bool = False
    wave_size: int | None = None
    blocks: BlockSample | None = None
    sanitizer: Tool | None = None
    kernels: tuple[OwnKernel, ...] = field(default=(), repr=False)

    @property
    def forgives_errors(self) -> bool:
        """Whether any error may be a refusal. If not, only the op's own raise or assert is one."""
        return not (self.frozen or self.context or isinstance(self.tuning, int))


class Trait(NamedTuple):
    """A part of a finding's id, such as "shifted-x", and the same in words, for its cause.

    Users store ids, so a `slug` must never change. An empty one leaves the id as it is.
    """

    slug: str
    words: str


class PastRun(NamedTuple):
    """What a reproducer needs to make a run again. The last two are from its outcome."""

    key: str
    layouts: tuple[Dense, ...]
    mode: Mode
    name2end: Mapping[str, Result]
    configurations: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Variation:
    """Frozen data, with no callables, so that a reproducer can be written from it alone.

    The call:
        layouts: How each of the example's arguments is laid out.
        memory, mode, reading: Where its arrays lie, how it is made, and what is read back.
        need: The bytes of device memory to reserve.
        time_limit: The seconds after which a fork is ended.
        obstacle: Why the call cannot be made. It is then only reported, as not checked.
        upcoming: The calls that the probe is likely to ask for next. Their kernels may be compiled
            ahead, on spare cores.

    What the judge may conclude:
        oracle: What the results must be.
        valid_because: Why the op must get this call right. None if that is not known.
        control: The nearest call that the op should get right. If it does, this one is valid too.
            It is run only if this one goes wrong.
        doubt, cure: Why the call may be invalid, and how the user can settle that.
        is_large: Whether a sound op may take long over it.
        is_empty: Whether an argument is empty. Then there may be nothing to compare.
        blind_spot: Why the run does not count as checked, even if nothing is wrong with it.
        least_reach: How far its accesses must go, if they are evaluated, to reach what it names.
        goes_far: False if no access is known to go as far as its arrays do.

    The report:
        what: The argument, the axis and the limit, in words.
        tag: Tells apart runs with the same `what` whose values or oracles differ.
        series: Names the line of runs that this belongs to, by default `what`. Of the failures in
            one series only the last is reported, so a search should end with the smallest.
        reported: Whether it becomes a trial. One that fails always does.
        elements: The size of its largest array, if that may be one that the op allocates. With an
            obstacle, how far the op has been run all the same.
        notes: More lines for a failure's message.
        remark: What to add to a pass.
        trait: What sets its values or lengths apart, if its layouts and its mode do not show that.
        keeps_values: Whether the probe needs the values of the results.
    """

    what: str
    layouts: tuple[Dense, ...] = ()
    memory: MemoryKind = field(default_factory=RealMemory)
    mode: Mode = Mode()
    reading: Reading = field(default_factory=Reading)
    need: int = 0
    time_limit: float = TIME_LIMIT
    obstacle: str | None = None
    upcoming: "tuple[Variation, ...]" = ()

    oracle: Oracle = field(default_factory=Oracle)
    valid_because: str | None = None
    control: "Variation | None" = None
    doubt: str = "the call may not be valid"
    cure: str = ""
    is_large: bool = False
    is_empty: bool = False
    blind_spot: str | None = None
    least_reach: int = 0
    goes_far: bool = True

    tag: str = ""
    series: str = ""
    reported: bool = True
    elements: int | None = None
    notes: tuple[str, ...] = ()
    remark: str | None = None
    trait: Trait | None = None
    keeps_values: bool = False

    @property
    def key(self) -> str:
        """Names the run within its check, in every process. One key is run once.

        It leaves out the arguments' values, so a run with other values needs its own `tag`.
        """
        parts = self.series or self.what, self.tag, *self.layouts, self.memory, self.mode
        return "; ".join(map(str, [*parts, *sorted(self.oracle.name2expected)]))

    @property
    def contrast(self) -> "Variation | None":
        """The same call with zeros in the place of poison, if it has poison around its arrays."""
        if (
            isinstance(self.memory, GuardedMemory)
            and self.memory.poisons
            and not self.mode.evaluated
        ):
            return replace(self, memory=replace(self.memory, poisons=False))
        return None

    def in_mode(self, **changes: object) -> "Variation":
        """Return this variation with those fields of its mode changed."""
        return replace(self, mode=replace(self.mode, **changes))  # type: ignore[arg-type]

    def forward_only(self) -> "Variation":
        """Return this variation with no backward pass, and so with no gradient required."""
        required = [name for name in self.oracle.required if not name.endswith(".grad")]
        return replace(self.in_mode(upstream=None), oracle=replace(self.oracle, required=required))

    def tagged(self, tag: str, **changes: Any) -> "Variation":
        """Return a variation with those changes, which counts as another run."""
        return replace(self, tag=f"{self.tag}, {tag}", **changes)

    @property
    def arguments(self) -> list[Argument]:
        return [each.argument for each in self.layouts]

    def holding(self, tag: str, number2argument: Mapping[int, Argument]) -> "Variation":
        """Return this variation with other values in some arguments, in the same layouts."""
        layouts = tuple(
            replace(each, argument=number2argument[number]) if number in number2argument else each
            for number, each in enumerate(self.layouts)
        )
        return self.tagged(tag, layouts=layouts)

    def as_experiment(self, *, keeps_values: bool = False) -> "Variation":
        """Return this as a run to learn from. It is not held to be valid, so it cannot fail."""
        return replace(
            self, valid_because=None, control=None, reported=False, keeps_values=keeps_values
        )


class Backend(Protocol):
    """Makes runs: in this process, in a fork, or as a dry run."""

    def run(self, variation: Variation) -> Outcome: ...
