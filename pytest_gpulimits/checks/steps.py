"""How a probe talks to the engine: it yields a variation, and is sent what came of it."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import TypeVar

from .judge import Evidence, Verdict, has_reached
from .run.outcome import Outcome
from .run.variation import Variation
from .trials import FAILED


@dataclass(frozen=True, eq=False)
class Observation:
    """A variation that has been run and judged. A probe reads it only to choose the next one."""

    evidence: Evidence
    verdict: Verdict

    @property
    def variation(self) -> Variation:
        return self.evidence.variation

    @property
    def outcome(self) -> Outcome:
        return self.evidence.outcome

    @property
    def is_clean(self) -> bool:
        return self.evidence.is_clean

    @property
    def has_reached(self) -> bool:
        return has_reached(self.evidence)

    @property
    def has_failed(self) -> bool:
        return self.verdict.name == FAILED


T = TypeVar("T")

# A generator that asks for runs, and in the end returns a T. Call one with `yield from`.
Steps = Generator[Variation, Observation, T]
