"""A trial's verdict, and what a check returns."""

from dataclasses import dataclass, field

PASSED, FAILED, REFUSED, NOT_CHECKED = "passed", "failed", "refused", "not checked"


def one_line(text: str, most_characters: int) -> str:
    """Return the start of a message, with each run of white space as one space."""
    return " ".join(text.split())[:most_characters]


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
