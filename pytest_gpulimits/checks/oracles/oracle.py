"""All that the results of one run must satisfy, and the comparison of a run with that."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from .closeness import Tolerance
from .difference import GROSS, Difference, Match, Wrong, against, poison_in
from .results import Result


class Expected(Protocol):
    """The values that one result must have. See same.py, repeat.py and overwritten.py."""

    @property
    def tolerance(self) -> Tolerance: ...

    def match(self, result: Result) -> Match: ...


@dataclass(frozen=True)
class Comparison:
    """What an oracle finds in one run. It gives no verdict.

    Attributes:
        differences: All that is wrong.
        compared: The results that agree with values that a wrong result would not have had.
        doubts: A sentence on each result that differs, where that proves nothing.
        name2error: The largest error of each result, as a multiple of its tolerance.
        needs_contrast: Whether a second run, with no poison around and in the arrays, would tell
            if a NaN or a doubtful difference is poison.
        reordered: The results that differ only in their order, where that is allowed.
    """

    differences: tuple[Difference, ...] = ()
    compared: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    name2error: Mapping[str, float] = field(default_factory=dict)
    needs_contrast: bool = False
    reordered: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Oracle:
    """What a run must give. The default asks for nothing.

    Attributes:
        name2expected: The values of those results whose values are known.
        required: The results that must be there.
        nan_free: The results that have no NaN of their own, so that poison shows in them.
        has_other_data: Whether the arguments may give NaN where the example's do not. Such a NaN
            can have the bits of poison, so only a run without poison tells the two apart.
        name2doubt: The results that may rightly differ from what is expected, and why.
        may_change: The arguments that the op may change. None means any.
        is_extrapolated: Whether the expected values follow a law that was learnt at small sizes.
            Rounding errors, or a law that was only nearly right, then make them drift slowly.
        may_flip_signs: Whether a result may rightly have other signs, as singular vectors may when
            the op takes another method. Every gradient then differs too.
        may_reorder: Whether a result may rightly have its values in another order, as when threads
            take their places in it from an atomic counter.
    """

    name2expected: Mapping[str, Expected] = field(default_factory=dict)
    required: Collection[str] = ()
    nan_free: Collection[str] = ()
    name2doubt: Mapping[str, str] = field(default_factory=dict)
    may_change: Collection[str] | None = None
    is_extrapolated: bool = False
    may_flip_signs: bool = False
    may_reorder: bool = False
    has_other_data: bool = False

    def compare(
        self,
        results: Mapping[str, Result],
        changed: Collection[str] = (),
        contrast: Mapping[str, Result] | None = None,
    ) -> Comparison:
        """Compare a run's results, given the arguments that it `changed`.

        `contrast` has the results of the same call with no poison in its memory, if that was run.
        """
        differences = [
            Difference(name, Wrong.MISSING, f"{name} is missing, though the example gives it")
            for name in self.required
            if name not in results
        ]
        name2match = {name: self._match(result) for name, result in results.items()}
        reordered = self._reordered(name2match)
        name2doubt = {**self._flipped(results, name2match), **reordered, **self.name2doubt}
        compared, doubts = [], []
        for name, match in name2match.items():
            if poison := self._poison(results[name], match, (contrast or {}).get(name)):
                differences.append(poison)
            elif match.differences and name in name2doubt:
                doubts.append(f"{name} differs, but {name2doubt[name]}")
            elif match.differences:
                differences += match.differences
            elif match.is_telling:
                compared.append(name)
        # A finding is named after the first difference, so a changed argument comes last.
        differences += [
            Difference(name, Wrong.CHANGED, f"the op changes {name}, and on the example does not")
            for name in changed
            if self.may_change is not None and name not in self.may_change
        ]
        name2error = {name: match.error for name, match in name2match.items()}
        has_nan = any(each.unwritten is not None for each in results.values())
        is_open = not differences or self.has_other_data
        needs_contrast = is_open and (bool(doubts) or has_nan)
        return Comparison(
            tuple(differences),
            tuple(compared),
            tuple(doubts),
            name2error,
            needs_contrast,
            tuple(reordered),
        )

    def _match(self, result: Result) -> Match:
        expected = self.name2expected.get(result.name)
        return expected.match(result) if expected else Match(0, is_telling=False)

    def _flipped(
        self, results: Mapping[str, Result], name2match: Mapping[str, Match]
    ) -> dict[str, str]:
        """Return a doubt for each result that the op's choice of other signs would explain."""
        flipped = [
            each.name
            for name, match in name2match.items()
            for each in match.differences
            if each.only_signs and results[name].origin == "returned"
        ]
        if not (self.may_flip_signs and flipped):
            return {}
        gradients = [name for name, each in results.items() if each.origin == "gradient"]
        return dict.fromkeys([*flipped, *gradients], f"{flipped[0]} has only taken other signs")

    def _reordered(self, name2match: Mapping[str, Match]) -> dict[str, str]:
        """Return the reason to doubt each result that differs only in an order that may vary."""
        return {
            each.name: "it has the same values in another order, as an atomic counter may give"
            for match in name2match.values()
            for each in match.differences
            if self.may_reorder and each.only_order
        }

    def _poison(self, result: Result, match: Match, contrast: Result | None) -> Difference | None:
        """Find poison: by its bits, or as values that change when the memory holds none."""
        trusts_bits = result.name in self.nan_free and not self.has_other_data
        if trusts_bits and (found := poison_in(result, result.unwritten)):
            return found
        if contrast is None or contrast.values.shape != result.values.shape:
            return None
        if found := poison_in(result, result.nans & ~contrast.nans):
            return found
        if match.differences:
            tolerance = self.name2expected[result.name].tolerance
            for each in against(result, contrast.values, tolerance, GROSS).differences:
                text = f"{result.name} changes with what lies outside the arrays: {each.text}"
                return replace(each, kind=Wrong.POISON, text=text)
        return None
