"""The op under test, with all that its example has shown. Every probe starts from this."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...hardware.specs.sizes import GIB, format_size
from ..call.axis_sets import AxisSet
from ..call.example import Example
from ..oracles.closeness import Tolerance, typical
from ..oracles.derived import holding
from ..oracles.difference import GROSS
from ..oracles.results import Result
from ..oracles.same import Same
from ..run.layouts import Dense
from ..run.outcome import Outcome
from ..run.variation import Variation
from ..steps import Steps


@dataclass(frozen=True)
class CheckSettings:
    """What the user has asked for, and what the machine allows.

    Attributes:
        rtol, atol: The tolerances that the user gave.
        exact: Whether any error beyond the tolerances is a failure, and not just a gross one.
        named_axes: The axes that the user has said may grow. None leaves that to be guessed.
        probes, skipped: The names of the probes that will run, and of those given in `skip`.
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
    probes: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()

    @property
    def has_tolerances(self) -> bool:
        return self.rtol is not None or self.atol is not None

    def memory_advice(self, need: int, purpose: str = "check") -> str:
        """Say how much memory a run needs, rounded up so that a `vram` of that size is enough."""
        return (
            f"{math.ceil(need / GIB)} GiB of real memory would {purpose} it, "
            f"and this test may take {format_size(self.room)}"
        )


@dataclass(frozen=True)
class ReferenceUse:
    """What the example has shown of the user's reference.

    Attributes:
        wide: The widest float that it takes. None if it takes only the op's own.
        muted: The op's results that it does not give, so that no gradient may start from them.
        is_coarse: Whether the op computes in less precision than its dtype has, as with TF32.
    """

    wide: str | None
    muted: tuple[str, ...] = ()
    is_coarse: bool = False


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
        reference: How to call the user's reference. None if there is none, or it has failed the
            example, after which it would fail every other call too.
        learnt: What several probes need, kept by the first that has learnt it.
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
    reference: ReferenceUse | None = None
    learnt: dict[str, Any] = field(default_factory=dict)

    @property
    def results(self) -> Mapping[str, Result]:
        return self.outcome.results

    @property
    def returned(self) -> list[str]:
        """The names of the results that the op returns, in their order."""
        return [name for name, each in self.results.items() if each.origin == "returned"]

    @property
    def gradients(self) -> list[str]:
        """The names of the results that the backward pass gives."""
        return [name for name, each in self.results.items() if each.origin == "gradient"]

    @property
    def has_backward(self) -> bool:
        return bool(self.gradients)

    @property
    def steady(self) -> list[str]:
        """The results whose values depend on the arguments' values alone."""
        unsteady = self.varying | self.unreliable | self.base.oracle.name2doubt.keys()
        return [name for name in self.tolerances if name not in unsteady]

    def tolerance(self, result: Result) -> Tolerance:
        """Return the example's tolerance for a result of another call, scaled as its values are."""
        rtol, atol = self.tolerances[result.name]
        before = typical(self.results[result.name].values)
        ratio = typical(result.values) / before if before and self.settings.atol is None else 1
        return Tolerance(rtol, atol * ratio)

    def expecting(
        self, name2result: Mapping[str, Result], margin: float = GROSS
    ) -> dict[str, Same]:
        """Return expected values for a call with other data. The user's tolerances have no margin.

        A result may be far smaller there, but its rounding errors need not be. Where one is
        infinite, as for a singular matrix, another method may as well give NaN.
        """
        margin = min(margin, 1) if self.settings.has_tolerances else margin
        expected = {}
        for name, result in name2result.items():
            rtol, atol = self.tolerance(result)
            tolerance = Tolerance(rtol, max(atol, self.tolerances[name].atol))
            if not result.is_finite:
                result = holding(result, np.where(np.isinf(result.values), np.nan, result.values))
            expected[name] = Same(result, tolerance, margin)
        return expected

    def allows(self, layouts: Sequence[Dense]) -> bool:
        """Whether every axis has a length that the user's `sizes` promise."""
        return all(
            axes.allows(layouts[number].shape[axis])
            for axes in self.settings.named_axes or ()
            for number, axis in axes.members
        )

    def announce(self, calls: Iterable[Variation]) -> Steps[None]:
        """Say which calls are likely to come next, so that their kernels are compiled together."""
        if self.outcome.triton.variants and not self.settings.on_host:
            yield Variation("", obstacle="it is no call", upcoming=tuple(calls), reported=False)

    def vary(
        self, what: str, number2layout: Mapping[int, Dense] | None = None, **changes: Any
    ) -> Variation:
        """Return a variation that must give the example's results, as its values are the same.

        `number2layout` has the arguments that are laid out otherwise. `changes` are other fields.
        """
        layouts = (number2layout or {}).get
        laid_out = tuple(layouts(number, each) for number, each in enumerate(self.base.layouts))
        return replace(self.base, what=what, layouts=laid_out, **changes)
