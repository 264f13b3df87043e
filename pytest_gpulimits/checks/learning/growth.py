"""Find out which sets of axes can grow, and how the op's results follow, from two small runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ...frameworks import to_host
from ...frameworks.toolkits.numpy import Sizes
from ...hardware.memory.intervals import merged
from ..call import axis_sets
from ..call.axis_sets import AxisSet
from ..call.example import Argument
from ..oracles import comparison
from ..oracles import repeat as relations
from ..oracles.closeness import typical
from ..oracles.comparison import Tolerance
from ..oracles.repeat import Relation
from ..oracles.results import Outcome, Result, Windows
from ..run.allocators import scaled
from ..run.in_process import Run
from ..run.layouts import Dense, Tiled
from ..trials import FAILED, NOT_CHECKED, Trial
from .subject import Check

# The repeats in the two small runs. Every later run also has 1 more than a multiple of 4, so that
# an op that splits the axis in halves or quarters cuts the block at the same places.
_REPEATS = 5, 9
_STEP = 4

_ZONE_REACH = 10  # A wrong guess may make the op overrun an argument by its size times the repeats.
_WHOLE_ELEMENTS = 2**22  # The second small run reads a result whole, up to this size.
_WINDOW_ELEMENTS = 2**13  # About how far a window reaches to each side, if rows are short.
COMPILE_SECONDS = 2  # A call that takes this much longer than the next is taken to have compiled.

NAME_THE_AXES = "name the axes that can grow with axes="


@dataclass
class Growth:
    """A set of axes that the op lets grow.

    Attributes:
        what: The axes, in words.
        blocks: What is repeated of each argument that has one of the axes.
        period: The length of that block along the axes.
        lengths: Two small lengths that are known to work. Each other is the first plus a multiple
            of `step`.
        reference: The results at a small length.
        relations: How they follow, for those results that do.
        followers: The results whose shapes change with the length.
        compiles: How many of the last sizes in a row made the op compile for long.
        is_row_wise: Whether each row of a result is known to depend on that row alone.
    """

    axes: AxisSet
    what: str
    blocks: dict[int, Argument]
    period: int
    lengths: tuple[int, int]
    step: int
    reference: dict[str, Result] = field(default_factory=dict)
    relations: dict[str, Relation] = field(default_factory=dict)
    followers: set[str] = field(default_factory=set)
    compiles: int = 0
    is_row_wise: bool = False

    @property
    def is_trusted(self) -> bool:
        """Whether a larger call is known to be valid.

        It is not if the op reads past an array that we cannot grow, such as a weight in a closure.
        What it finds there may well be all zeros, so a result that stays the same proves nothing,
        and nor does one that repeats only after its first period.
        """
        found = self.relations.values()
        exact = len(found) == len(self.reference) and not any(each.edge for each in found)
        return self.axes.named or (exact and any(each.periods or each.power for each in found))

    def round_up(self, length: float) -> int:
        """Return the least length to run at that is not less than `length`."""
        return self.lengths[0] + math.ceil((length - self.lengths[0]) / self.step) * self.step

    def layouts(self, length: int) -> dict[int, Dense]:
        return {
            number: Tiled(block, self.axes.resized(number, block.shape, length))
            for number, block in self.blocks.items()
        }

    def weights(self, length: int, example: Argument, shape: Sizes) -> Dense:
        """Lay out weights for the backward pass that repeat as the result of that shape does."""
        values = example.values
        for axis, (small, large) in enumerate(zip(example.shape, shape, strict=True)):
            period, rest = divmod((large - small) * self.period, length - self.axes.size or 1)
            if period > 0 and not rest and period != small and period <= 2**20:
                values = example.toolkit.take(values, axis, np.arange(period) % small)
        return Tiled(replace(example, values=values), shape)

    def windows(self, length: int, marks: Sequence[int] = ()) -> list[range]:
        """Return the rows to compare: at both ends, and around each of the `marks`."""
        widest = max(block.size // self.period for block in self.blocks.values())
        for name, relation in self.relations.items():
            if relation.periods:
                widest = max(widest, self.reference[name].values.size // self.lengths[0])
        reach = max(1, min(_WINDOW_ELEMENTS // max(1, widest), 256))
        around = [0, *(mark for mark in marks if mark < length), length - 1]
        return merged(range(max(0, m - reach), min(length, m + reach + 1)) for m in around)

    def parts(self, length: int, rows: Sequence[range], name: str, shape: Sizes) -> Windows:
        """Return the parts to read of a result, which correspond to those rows of the arguments."""
        small = self.reference[name].shape if name in self.reference else ()
        if len(small) != len(shape):
            return {a: [range(8), range(n - 8, n)] for a, n in enumerate(shape) if n > 64}
        grown = [axis for axis, size in enumerate(shape) if size != small[axis]]
        # A result may grow faster than the arguments, and its windows with it.
        others = math.prod(size for axis, size in enumerate(shape) if axis not in grown)
        most = max(4, int((2**18 / others) ** (1 / max(1, len(grown)))))
        return {
            axis: [w[-most:] if w.start else w[:most] for w in scaled(rows, length, shape[axis])]
            for axis in grown
        }


def _blocks(arguments: Sequence[Argument], axes: AxisSet) -> tuple[dict[int, Argument], int]:
    """Return what to repeat of each argument, and its length along the axes.

    If that held a power of 2 of elements, an offset that has wrapped would find the right value.
    Then the block is three different versions of the example.
    """
    blocks = {number: arguments[number] for number in axes.numbers}
    size = axes.size

    def repeats_evenly(number: int) -> bool:
        each, axis = blocks[number], axes.axes_of(number)[0]
        return (
            each.size & (each.size - 1) == 0
            and each.dense_strides(each.shape)[axis] * size == each.size
        )

    if len(axes.members) > len(blocks) or not any(map(repeats_evenly, blocks)):
        return blocks, size
    rows = np.concatenate([np.roll(np.arange(size), turn) for turn in range(3)])
    for number, each in blocks.items():
        (axis,) = axes.axes_of(number)
        blocks[number] = replace(each, values=each.toolkit.take(each.values, axis, rows))
        if size < 3 and each.kind in "fc":  # Too few rows to put in three orders.
            factors = np.repeat([1, 0.75, 0.5], size).reshape(
                -1, *[1] * (len(each.shape) - axis - 1)
            )
            blocks[number] = each.holding(to_host(blocks[number].values) * factors)
    return blocks, 3 * size


def _stray(check: Check, outcome: Outcome) -> str | None:
    """Describe a NaN that the example's own results do not have."""
    for name, result in outcome.results.items():
        found = None if check.baseline.has_nan(name) else comparison.poison_in(result)
        if found or (
            not check.baseline.has_nan(name)
            and not np.isinf(result.values).any()
            and (found := comparison.nan_in(result))
        ):
            return found.text.rpartition(" (")[0]
    return None


def _tolerance(check: Check, result: Result) -> Tolerance:
    """Return the example's tolerance for a result, scaled as its values are."""
    baseline = check.baseline
    rtol, atol = baseline.tolerances[result.name]
    before = typical(baseline.results[result.name].values)
    ratio = typical(result.values) / before if before and baseline.atol is None else 1
    return Tolerance(rtol, atol * ratio)


def _learn(check: Check, axes: AxisSet) -> Growth | Trial:
    """Run the op on a few repeats, between wide guard zones: a guess may be an invalid call."""
    arguments, baseline = check.example.arguments, check.baseline
    blocks, period = _blocks(arguments, axes)
    lengths = period * _REPEATS[0], period * _REPEATS[1]
    growth = Growth(axes, axes.describe(arguments), blocks, period, lengths, _STEP * period)

    def windows(name: str, shape: Sizes) -> Windows:
        if not growth.reference or math.prod(shape) <= _WHOLE_ELEMENTS:
            return {}
        rows = growth.windows(lengths[1], range(0, lengths[1], max(1, period // 2)))
        return growth.parts(lengths[1], rows, name, shape)

    for length in lengths:
        layouts = growth.layouts(length)
        run = Run(
            f"learn {axes.members} {length}",
            layouts,
            partial(check.guarded, reach=_ZONE_REACH),
            need=4 * sum(each.reach * each.argument.itemsize for each in layouts.values()),
            windows=windows,
            weights=partial(growth.weights, length),
        )
        outcome = check.runner.run(run)
        stray = _stray(check, outcome)
        if outcome.problem or stray:
            what = f"{growth.what} at length {length:,}"
            trial = check.judge(
                "axes", what, run, replace(outcome, fault=outcome.fault or stray), None
            )
            if trial.verdict != FAILED or axes.named:
                return trial
            symptom = str(trial.reason).replace("\n", " ")[:200]
            reason = f"the axis may be tied to another size, as {symptom}; {NAME_THE_AXES}"
            return Trial("axes", what, NOT_CHECKED, reason)
        if len(outcome.results) > len(growth.reference or outcome.results):
            reason = f"the op returns more arrays the longer the axis is; {NAME_THE_AXES}"
            return Trial("axes", growth.what, NOT_CHECKED, reason)
        growth.compiles = growth.compiles + 1 if outcome.seconds > COMPILE_SECONDS else 0
        growth.reference = growth.reference or outcome.results
    for name in growth.reference.keys() & outcome.results.keys() & baseline.results.keys():
        few, more = growth.reference[name], outcome.results[name]
        if few.shape != more.shape:
            growth.followers.add(name)
        if name not in baseline.unstable and (
            relation := relations.learn(few, more, _REPEATS, _tolerance(check, few))
        ):
            growth.relations[name] = relation
    return growth


def growths(check: Check) -> Iterator[Growth | Trial]:
    """Yield each set of axes that can grow, and a trial for each guess that cannot."""
    shapes = [each.shape for each in check.example.arguments]
    seen: set[AxisSet] = set()

    def learnt(axes: AxisSet) -> Growth | Trial:
        if axes not in check.growths:
            check.growths[axes] = _learn(check, axes)
        return check.growths[axes]

    for guess in axis_sets.guesses(shapes) if check.named_axes is None else check.named_axes:
        found = [learnt(guess)]
        if isinstance(found[0], Trial) and not guess.named:
            covered: set[tuple[int, int]] = set()
            for other in axis_sets.alternatives(
                shapes, guess, refused=found[0].verdict != NOT_CHECKED
            ):
                if covered.isdisjoint(other.members) and isinstance(learnt(other), Growth):
                    found = [*found[: len(found) * bool(covered)], learnt(other)]
                    covered.update(other.members)
        for each in found:
            if isinstance(each, Trial) or each.axes not in seen:
                yield each
            seen.update([] if isinstance(each, Trial) else [each.axes])
