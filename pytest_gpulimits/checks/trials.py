"""A trial's verdict, and what a check returns."""

from dataclasses import dataclass, field

from ..sources import Site

PASSED, FAILED, REFUSED, NOT_CHECKED = "passed", "failed", "refused", "not checked"


def one_line(text: str, most_characters: int) -> str:
    """Return the start of a message, with each run of white space as one space."""
    return " ".join(text.split())[:most_characters]


@dataclass(frozen=True)
class Failure:
    """What findings are grouped, named and ranked by. It holds no array, so it outlives a fault.

    Attributes:
        id: Names the cause. findings/ids.py has its forms.
        scope: The op's full name, as two ops may share an id. Empty if the id names a line.
        harm: What goes wrong, in a few words.
        site: The line at which it does, if that is known.
        nbytes: The memory that the call's arrays take.
        is_everyday: Whether it gives wrong results, with no error, at an everyday size.
        is_stray: Whether it may touch memory that is not its own, which no op should be let do.
        fix: What would mend it, if that follows from the kind of failure.
        cause: The calls that fail, as in "any transposed weight". None if the trial says it best.
        is_at_limit: Whether an integer wraps or a launch breaks a limit, whatever the values are.
    """

    id: str
    scope: str
    harm: str
    site: Site | None
    nbytes: int
    is_everyday: bool
    is_stray: bool
    fix: str | None
    cause: str | None = None
    is_at_limit: bool = False


@dataclass(frozen=True)
class Trial:
    """One thing that a probe tried.

    Attributes:
        probe: The probe's name.
        what: The argument, the axis and the limit, in words.
        verdict: "passed", "refused" or "not checked". A check that raises also has "failed" ones.
        reason: What went wrong, the op's own error, or why it was not checked and the cure. For a
            pass, a remark such as "on hollow memory".
        elements: The size of the largest array that the op was run on. None if it was not run, or
            if no access is known to have gone that far.
        details: More lines for a failure's message.
        reproducer: For a failure, a script that builds the inputs and calls the op.
        check: Which of the test's calls of `gpu_check` this trial belongs to, from 0.
        op: The op's name.
        evaluated: Whether its Triton launches were only evaluated, and not made.
        bad_launch: Whether it failed by a launch that the driver refuses.
        variation_id: Names how its call differs from the example, as a finding's id does.
        failure: What a finding needs of it, if it has failed.
    """

    probe: str
    what: str
    verdict: str
    reason: str | None = None
    elements: int | None = None
    details: tuple[str, ...] = field(default=(), repr=False)
    reproducer: str = field(default="", repr=False)
    check: int = field(default=0, repr=False)
    op: str = field(default="", repr=False)
    evaluated: bool = field(default=False, repr=False)
    bad_launch: bool = field(default=False, repr=False)
    variation_id: str = field(default="", repr=False)
    failure: Failure | None = field(default=None, repr=False)

    @property
    def message(self) -> str:
        """The reason and the details, as a failure shows them."""
        return "\n".join(filter(None, [self.reason, *self.details]))

    def __str__(self) -> str:
        reason = f" ({one_line(self.reason, 300)})" if self.reason else ""
        return f"{self.probe}: {self.what}: {self.verdict}{reason}"


@dataclass(frozen=True)
class LimitsResult:
    """What `gpu_check.limits` returns."""

    trials: tuple[Trial, ...]

    def __str__(self) -> str:
        return "\n".join(map(str, self.trials))
