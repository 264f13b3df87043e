"""Describe a failure along a growing axis. A cause is named only where the runs have shown it."""

import itertools
import math
from dataclasses import replace

from ...findings import reproducer
from ...findings.reproducer import Assertion
from ...learning.growth import Growth
from ...learning.subject import Check
from ...oracles import comparison
from ...oracles.repeat import Relation
from ...trials import FAILED, Trial
from .size_model import GRID_LIMIT, Size
from .variations import Sighting


def symptom(seen: Sighting) -> str:
    """Return a few words on what went wrong in a run."""
    text = seen.outcome.problem or f"{seen.differences[0].name} has other values"
    return text.replace("\n", " ")[:120]


def grid_product(growth: Growth, passed: int, failed: int) -> str | None:
    """Name the product of axes that passes 65,535 between two near lengths, if one does."""
    if failed > max(1.02 * passed, passed + growth.step):
        return None
    for number, axis in growth.axes.members:
        block = growth.blocks[number]
        others = [other for other, size in enumerate(block.shape) if other != axis and size > 1]
        for count in range(len(others) + 1):
            for chosen in itertools.combinations(others, count):
                factor = math.prod(block.shape[other] for other in chosen)
                if passed * factor <= GRID_LIMIT < failed * factor:
                    product = " * ".join(
                        f"{block.name}.shape[{a}]" for a in sorted([axis, *chosen])
                    )
                    return f"{product} passes {GRID_LIMIT:,}"
    return None


def _cause(growth: Growth, size: Size, passed: int, seen: Sighting) -> str:
    """Name the limit that lies between the length that passed and the one that failed."""
    product = grid_product(growth, passed, seen.length)
    at_grid = f"it fails once {product}, the limit of grid.y and z"
    if size.has_twin_below and not seen.outcome.bad_launch:
        other = f" (or else {at_grid})" if product else ""
        return f", just below the limit: look for a 32-bit integer{other}"
    return f": {at_grid}" if product else ""


def _index(position: tuple[int, ...], axes: dict[int, int]) -> str:
    """Return source text that picks the slice at `position` along `axes`."""
    parts = [str(i) if axis in axes else ":" for axis, i in enumerate(position)]
    return f"[{', '.join(parts[: max(axes) + 1])}]" if axes else ""


def _assertions(check: Check, growth: Growth, seen: Sighting) -> list[Assertion]:
    """Compare the wrong value's slice. After a fault, compare the last slice of each result."""
    if seen.outcome.fault:  # The same stray access may not fault in a script.
        local = [name for name, each in growth.relations.items() if each.is_local]
        return [_last_slice(name, growth.relations[name]) for name in check.comparable(local)]
    if not seen.differences or (difference := seen.differences[0]).position is None:
        return []
    if difference.source is None:
        return check.assertions(seen.outcome, difference)
    relation = growth.relations[difference.name]
    got, expected = (_index(e, relation.periods) for e in (difference.position, difference.source))
    scale = relation.scale(seen.length / growth.period)
    has_nan = check.baseline.has_nan(difference.name)
    return [Assertion(difference.name, got, expected, scale, relation.tolerance.rtol, has_nan)]


def _last_slice(name: str, relation: Relation) -> Assertion:
    last = _index((-1,) * len(relation.reference.shape), relation.periods)
    return Assertion(name, last, last, rtol=relation.tolerance.rtol)


def of_growth(
    check: Check,
    growth: Growth,
    trial: Trial,
    size: Size,
    passed: int,
    seen: Sighting,
    confirm: str | None,
) -> Trial:
    """Return `trial` as a failure. `confirm` is the advice for one seen on hollow memory alone."""
    runner = check.runner
    seen.differences.sort(key=lambda each: not each.gross)
    layouts = runner.layouts(seen.run)
    details = [*seen.outcome.notes, f"smallest seen to fail: {', '.join(map(str, layouts))}"]
    if passed:
        details.append(f"length {passed:,} passes{_cause(growth, size, passed, seen)}")
    if confirm and not seen.outcome.bad_launch:
        details.append(f"seen on hollow memory alone; {confirm}")
    relation = seen.differences and growth.relations.get(seen.differences[0].name)
    sound_length = relation.repeats * growth.period if relation else growth.lengths[0]
    sound = runner.layouts(replace(seen.run, layouts=growth.layouts(sound_length)))
    assertions = _assertions(check, growth, seen)
    # The first wrong value may have been overwritten, by a thread that left another unwritten.
    for name in check.comparable(seen.outcome.results):
        if comparison.poison_in(seen.outcome.results[name]):
            assertions.append(Assertion(name, expected=None))
    poison = reproducer.poisoning(runner, seen.outcome, None)
    return replace(
        trial,
        verdict=FAILED,
        reason=seen.outcome.failure or seen.differences[0].text,
        details=tuple(details),
        reproducer=reproducer.script(
            runner, layouts, list(dict.fromkeys(assertions)), sound, poison=poison
        ),
    )
