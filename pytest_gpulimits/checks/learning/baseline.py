"""The op's results on the example itself, and how closely another run must match them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...exceptions import InputError, is_explained
from ...frameworks import dtype_name, to_host
from ..call.example import Argument
from ..oracles import comparison
from ..oracles.closeness import default_rtol, typical
from ..oracles.comparison import Difference, Tolerance
from ..oracles.results import Outcome, Result
from ..run.in_process import Run, Runner
from ..run.layouts import Dense

__tracebackhide__ = is_explained

_DTYPE2EPSILON = {
    "float16": 2.0**-10,
    "bfloat16": 2.0**-7,
    **dict.fromkeys(["float32", "complex64"], 2.0**-23),
    **dict.fromkeys(["float64", "complex128"], 2.0**-52),
}
# The default atol allows this many times what a result moves by when the inputs round otherwise.
_NOISE_FACTOR = 16
# A value outside the tolerances may still be off by 4 times the most that it moves in 8 such runs.
_SENSITIVITY_FACTOR, _DRAWS = 4, 8


class ExampleFails(Exception):
    """The op faults on the example itself, or cannot be run. The argument is the run's outcome."""


def _has_changed(argument: Argument, outcome: Outcome) -> bool:
    after = outcome.results[argument.name].values
    return not np.array_equal(after, to_host(argument.values), equal_nan=True)


class Baseline:
    """Making one runs the op on the example a few times.

    Attributes:
        results: What it gave, by name.
        random: Whether it draws random numbers. Then no value is compared.
        unstable: The results that are not compared, as they differ from run to run.
        measurable: Whether it still works while its allocations are watched.
        peak: The most bytes that it allocated at once.
        rtol, atol: The tolerances that the user gave.
        tolerances: Those in force, for each result.
    """

    def __init__(self, runner: Runner, rtol: float | None, atol: float | None) -> None:
        self._runner, self.rtol, self.atol = runner, rtol, atol
        # autograd forbids a change to a leaf, so an op that makes one uses it as scratch space.
        arguments = runner.example.arguments
        runner.changed = [
            n for n, a in enumerate(arguments) if not (a.needs_gradient and a.is_leaf)
        ]
        first = self._require(runner.run_example())
        runner.changed = [
            number
            for number in runner.changed
            if runner.compares_values and _has_changed(arguments[number], first)
        ]
        self.results = self._require(runner.run(Run("reference", resume=False))).results
        if not self.results and runner.compares_values:
            raise InputError(
                "the op returns no array and changes no argument, so there is nothing to check; "
                "return its result"
            )
        measured = runner.run(Run("measure", measured=True))
        self.measurable, self.peak = not measured.problem, measured.measurement.peak
        self.random = measured.measurement.drew
        moved = self._movements(0) if atol is None and not self.random else {}
        # A result that has cancelled to nothing but rounding errors moves by its whole size.
        noise = {name: typical(each) for name, each in moved.items()}
        self.tolerances = {
            name: self.tolerance(each, noise.get(name, 0)) for name, each in self.results.items()
        }
        self.unstable = {
            name
            for name, each in self.results.items()
            if self.random
            or name not in first.results
            or comparison.against(first.results[name], each.values, self.tolerances[name])
        }

    @staticmethod
    def _require(outcome: Outcome) -> Outcome:
        if outcome.failure or outcome.obstacle:
            raise ExampleFails(outcome)
        if outcome.problem:
            raise InputError(f"the op cannot be called twice on its example: {outcome.problem}")
        return outcome

    def _movements(self, seed: int) -> dict[str, NDArray[Any]]:
        """Return how far each value of the results moves if half the inputs lose their last bit."""
        layouts, rng = {}, np.random.default_rng(seed)
        for number, each in enumerate(self._runner.example.arguments):
            if epsilon := _DTYPE2EPSILON.get(dtype_name(each.values.dtype)):
                nudged = to_host(each.values) * (1 - epsilon * rng.integers(2, size=each.shape))
                layouts[number] = Dense(each.holding(nudged))
        moved = self._runner.run(Run(f"noise {seed}", layouts)).results if layouts else {}
        with np.errstate(all="ignore"):
            return {
                name: np.asarray(abs(each.values - self.results[name].values))
                for name, each in moved.items()
                if each.values.dtype.kind in "fc"
                and name in self.results
                and each.shape == self.results[name].shape
            }

    @cached_property
    def _sensitivities(self) -> dict[str, NDArray[Any]]:
        """How far rounding can move each value: the largest of its `_movements` in several runs.

        Each is raised to its result's mean, as a value that has cancelled to nearly 0 keeps the
        errors of its larger terms. That mean is capped at the tolerance for a typical input, or an
        additive mask of -1e9 would excuse any error.
        """
        name2most: dict[str, NDArray[Any]] = {}
        for seed in range(1, 1 + _DRAWS):
            for name, moved in self._movements(seed).items():
                name2most[name] = np.fmax(name2most.get(name, 0), np.nan_to_num(moved, posinf=0))
        floats = (each for each in self._runner.example.arguments if each.kind in "fc")
        least = min(filter(None, (typical(to_host(each.values)) for each in floats)), default=0)
        return {
            name: np.fmax(most, min(most.mean(), self.tolerances[name].rtol * least))
            for name, most in name2most.items()
            if most.size
        }

    def _is_rounding(self, got: Result, wanted: Result) -> bool:
        """Whether each value that differs is so ill-conditioned that rounding could explain it."""
        if got.values.shape != wanted.values.shape or (got.values != got.values).any():
            return False
        if (moved := self._sensitivities.get(got.name)) is None:
            return False
        with np.errstate(all="ignore"):
            near = abs(got.values - wanted.values) <= _SENSITIVITY_FACTOR * moved
        rest = np.where(near, np.nan, wanted.values)
        found = comparison.against(got, rest, self.tolerances[got.name])
        return not (found and found.gross)

    def tolerance(self, result: Result, noise: float) -> Tolerance:
        """Return the user's tolerances, or those that suit the least precise dtype in the call."""
        inputs = [dtype_name(each.values.dtype) for each in self._runner.example.arguments]
        usual = default_rtol([result.dtype, *inputs]) if result.values.dtype.kind in "fc" else 0
        rtol = usual if self.rtol is None else self.rtol
        # A user who tightens rtol is not overruled by the allowance for noise.
        usual_atol = rtol * typical(result.values) + _NOISE_FACTOR * noise * (rtol >= usual)
        return Tolerance(rtol, usual_atol if self.atol is None else self.atol)

    def has_nan(self, name: str) -> bool:
        """Whether the example's own result has a NaN or an infinity, or has no such result."""
        return name not in self.results or not np.isfinite(self.results[name].values).all()

    def difference(
        self, outcome: Outcome, reference: Mapping[str, Result] | None = None
    ) -> Difference | None:
        """Return where a run that should change nothing first differs from the example's."""
        for name, wanted in (reference or self.results).items():
            if (got := outcome.results.get(name)) is None:
                continue
            if name not in self.unstable:
                found = comparison.against(got, wanted.values, self.tolerances[name])
                chosen = self.rtol is not None or self.atol is not None
                if found and (chosen or (found.gross and not self._is_rounding(got, wanted))):
                    return found
            elif not self.has_nan(name) and (found := comparison.nan_in(got)):
                return replace(found, source=None)
        return None

    @property
    def caveat(self) -> str | None:
        """What a trial that passes has not compared."""
        if self.random:
            return "the op is random, so its values were checked only for NaN"
        if self.unstable:
            names = ", ".join(sorted(self.unstable))
            return f"{names} changes from run to run, and was checked only for NaN"
        return None
