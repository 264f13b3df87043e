"""The op under test, with all that its example has shown. Every probe starts from this."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...hardware.specs.sizes import GIB, format_size
from ..call.axis_sets import AxisSet
from ..call.example import Example
from ..oracles.closeness import Tolerance
from ..oracles.results import Result
from ..run.layouts import Dense
from ..run.outcome import Outcome
from ..run.variation import Variation


@dataclass(frozen=True)
class CheckSettings:
    """What the user has asked for, and what the machine allows.

    Attributes:
        rtol, atol: The tolerances that the user gave.
        exact: Whether any error beyond the tolerances is a failure, and not just a gross one.
        named_axes: The axes that the user has said may grow. None leaves that to be guessed.
        on_host: Whether the device is emulated.
        is_dry: Whether this is a dry run, which evaluates Triton launches and compares nothing.
        room: The most real memory that a run may need.
        time_limit: The most seconds that a run may take.
    """

    rtol: float | None
    atol: float | None
    exact: bool
    named_axes: list[AxisSet] | None
    on_host: bool
    is_dry: bool
    room: int
    time_limit: float

    @property
    def has_tolerances(self) -> bool:
        return self.rtol is not None or self.atol is not None

    def memory_advice(self, need: int, purpose: str = "check") -> str:
        """Say how much memory a run needs, rounded up so that a `vram` of that size is enough."""
        return (
            f"{math.ceil(need / GIB)} GiB of real memory would {purpose} it, "
            f"and this test may take {format_size(self.room)}"
        )


@dataclass(frozen=True, eq=False)
class Subject:
    """What `baseline.study` has learnt.

    Attributes:
        base: The example's call, with the oracle that demands the example's results. It lies
            between guard zones, which hold zeros if the op strays even on the example.
        outcome: That of the example.
        tolerances: Those in force, for each result.
        varying: The results that change from run to run.
        random: The results that change with the seed of the random generators.
        unreliable: The results that take values from outside an array, or from unwritten memory.
        at_a_jump: The results in which some value jumps if an input loses its last bit.
        measurable: Whether the op still works while its allocations are watched.
        peak: The most bytes that it allocated at once.
        repeats: The example's call again and again, for the probe `races`.
        poisoned: The example's call with poison around its arrays, and then with poison in all
            that it allocates, for the probe `bounds`.
    """

    example: Example
    settings: CheckSettings
    base: Variation
    outcome: Outcome
    tolerances: Mapping[str, Tolerance]
    varying: frozenset[str]
    random: frozenset[str]
    unreliable: frozenset[str]
    at_a_jump: frozenset[str]
    measurable: bool
    peak: int
    repeats: tuple[Variation, ...]
    poisoned: tuple[Variation, ...]

    @property
    def results(self) -> Mapping[str, Result]:
        return self.outcome.results

    @property
    def has_backward(self) -> bool:
        return any(each.origin == "gradient" for each in self.results.values())

    def vary(
        self, what: str, number2layout: Mapping[int, Dense] | None = None, **changes: Any
    ) -> Variation:
        """Return a variation that must give the example's results, as its values are the same.

        `number2layout` has the arguments that are laid out otherwise. `changes` are other fields.
        """
        layouts = (number2layout or {}).get
        laid_out = tuple(layouts(number, each) for number, each in enumerate(self.base.layouts))
        return replace(self.base, what=what, layouts=laid_out, **changes)
