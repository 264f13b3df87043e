"""The calls at other lengths of one set of axes, and what one call's results imply for another."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from ...call.integers import is_sorted
from ...learning import resized
from ...learning.fitting import Tie
from ...learning.resized import Rows
from ...learning.subject import Subject
from ...oracles.derived import taken
from ...oracles.difference import GROSS
from ...oracles.results import Result
from ...run.upstream import TakenUpstream
from ...run.variation import Variation
from ...steps import Steps
from .lengths import round_lengths

_MOST_ELEMENTS = (
    2**21
)  # No array is made larger than this, or than 2.5 times the example's largest.
TIGHT = 0.5  # The margin at which a law is learnt. At `GROSS`, a scalar could keep one by chance.


@dataclass(frozen=True)
class Calls:
    """`least` is the least length at which the call's indices stay valid."""

    subject: Subject
    tie: Tie
    least: int

    @property
    def size(self) -> int:
        return self.tie.axes.size

    @property
    def what(self) -> str:
        return self.tie.axes.describe(self.subject.example.arguments)

    @property
    def keeps_order(self) -> bool:
        """Whether an argument ascends along the axes. It can then only be cut short."""
        arguments = self.subject.example.arguments
        return any(is_sorted(arguments[number]) for number in self.tie.axes.numbers)

    def is_possible(self, length: int) -> bool:
        is_longer = length > self.size
        is_valid = length >= max(1, self.least) and not (is_longer and self.keeps_order)
        return is_valid and self.tie.axes.allows(length)

    def is_small(self, length: int) -> bool:
        example, axes = self.subject.example, self.tie.axes
        arrays = [(each.size, len(axes.axes_of(n))) for n, each in enumerate(example.arguments)]
        for name, result in self.subject.results.items():
            arrays.append((result.size, len(self.tie.name2axes.get(name, ()))))
        largest = max(size * (length / self.size) ** power for size, power in arrays)
        growth = 2.5 ** max(power for _, power in arrays)
        return bool(largest <= max(_MOST_ELEMENTS, growth * max(size for size, _ in arrays)))

    def rounds(self, length: int) -> tuple[int | None, int | None]:
        """Return the round lengths on each side, or else promised ones. None if there is none."""
        found = round_lengths(self.size, length, self.tie.axes.promised)
        below, above = (each if each and self.is_possible(each) else None for each in found)
        return below, above

    def neighbours(self, length: int) -> list[int]:
        return [each for each in self.rounds(length) if each]

    def rows(self, length: int) -> Rows:
        return resized.rows_for(self.size, length)

    def of_rows(
        self, rows: Rows, tag: str, *, live: int | None = None, muted: Collection[str] = ()
    ) -> Variation:
        """Return the call with those slices of the example.

        Its backward pass starts from the first `live` slices alone, and from none of `muted`.
        """
        call = resized.unjudged(self.subject, f"{self.what} at length {len(rows):,}")
        call = resized.taking(self.subject, call, self.tie.axes, rows).tagged(tag)
        name2rows = {name: self.rows_of(name, rows) for name in self.subject.results}
        name2live = {
            name: {axis: len(each) * live // len(rows) for axis, each in axis2rows.items()}
            for name, axis2rows in name2rows.items()
            if live is not None and live < len(rows)
        }
        upstream = TakenUpstream(name2rows, name2live, tuple(sorted(muted)))
        return call.in_mode(upstream=call.mode.upstream and upstream)

    def at(self, length: int) -> Variation:
        return self.of_rows(self.rows(length), "")

    def shape_of(self, name: str, length: int) -> tuple[float, ...]:
        """Return the shape of a result, if it follows the set as it does at round lengths."""
        following = self.tie.name2axes.get(name, ())
        sizes = enumerate(self.subject.results[name].shape)
        return tuple(n * length / self.size if axis in following else n for axis, n in sizes)

    def rows_of(self, name: str, rows: Rows) -> dict[int, Rows]:
        """Return the slices of a result, along each of its axes, that go with those of the set."""
        shape = self.subject.results[name].shape
        return {
            axis: resized.widened(rows, shape[axis] // self.size)
            for axis in self.tie.name2axes.get(name, ())
            if axis < len(shape) and shape[axis] % self.size == 0
        }

    def results(self, call: Variation) -> Steps[Mapping[str, Result]]:
        """Run a call as an experiment, and return its steady results. None of them on any error."""
        seen = yield call.as_experiment(keeps_values=True)
        steady = self.subject.steady if seen.is_clean else ()
        return {name: each for name, each in seen.outcome.results.items() if name in steady}

    def expecting(
        self,
        call: Variation,
        source: Variation,
        places: Rows,
        names: Collection[str],
        margin: float = GROSS,
    ) -> Steps[Variation]:
        """Return `call`, whose results `names` must be the slices of `source`'s at `places`."""
        wanted = {}
        for name, result in (yield from self.results(source)).items():
            if name in names and (each := taken(result, self.rows_of(name, places))):
                wanted[name] = each
        oracle = replace(call.oracle, name2expected=self.subject.expecting(wanted, margin))
        return call.tagged(f"as {source.tag}, {margin}", oracle=oracle)

    def matching(self, results: Mapping[str, Result], call: Variation, places: Rows) -> set[str]:
        """Return the results whose slices at `places` are what the oracle of `call` expects."""
        found = set()
        for name, expected in call.oracle.name2expected.items():
            part = taken(results[name], self.rows_of(name, places)) if name in results else None
            if part and not expected.match(part).differences:
                found.add(name)
        return found
