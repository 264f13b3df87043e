"""Find how far rounding moves each result of the example, and set its tolerance from that."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...frameworks import dtype_name, to_host
from ..call.example import Example
from ..oracles.closeness import Tolerance, default_rtol, epsilon, typical
from ..oracles.difference import GROSS
from ..oracles.results import Result
from ..oracles.same import Same
from ..run.layouts import Dense
from ..run.variation import Variation
from ..steps import Steps
from .subject import CheckSettings

_DRAWS = 8  # How many times the example is run with inputs that are rounded otherwise.
_NOISE_FACTOR = 16  # The default atol allows this many times what a result moves by in one.
_LEEWAY_FACTOR = 4  # And any value may be off by this many times the most that it moves in all.


class ExpectedValues(NamedTuple):
    """What each result must be.

    Attributes:
        in_any_layout: In a run that should change nothing.
        in_a_repeat: In the same call again. The noise that was measured may be that of a race, so
            here it excuses no more than the dtype's own tolerance of a typical value.
        at_a_jump: The results in which some value jumps, as an index does where two inputs tie.
    """

    in_any_layout: dict[str, Same]
    in_a_repeat: dict[str, Same]
    at_a_jump: set[str]


def expected_values(
    example: Example, settings: CheckSettings, plain: Variation, results: Mapping[str, Result]
) -> Steps[ExpectedValues]:
    """`plain` is the example's call, and `results` are its results."""
    name2moves: dict[str, list[NDArray[Any]]] = {}
    if settings.atol is None and any(each.kind in "fc" for each in example.arguments):
        name2moves = yield from _moves(plain, results)
    floats = (example.name2sample[each.name] for each in example.arguments if each.kind in "fc")
    least_input = min(filter(None, map(typical, floats)), default=0)
    dtypes = [dtype_name(each.values.dtype) for each in example.arguments]
    found = ExpectedValues({}, {}, set())
    for name, result in results.items():
        moves, sizes = name2moves.get(name, []), np.asarray(abs(result.values * 1.0))
        is_float = result.values.dtype.kind in "fc"
        usual = default_rtol([result.dtype, *dtypes]) if is_float else 0
        same = partial(_same, settings, result, usual, moves if is_float else [], least_input)
        finite = sizes[np.isfinite(sizes)]
        found.in_any_layout[name] = same(math.inf)
        found.in_a_repeat[name] = same(
            usual * max(least_input, finite.mean() if finite.size else 0)
        )
        rtol, atol = found.in_any_layout[name].tolerance
        with np.errstate(all="ignore"):
            if any((each > GROSS * (atol + rtol * sizes)).any() for each in moves):
                found.at_a_jump.add(name)
    return found


def _moves(plain: Variation, results: Mapping[str, Result]) -> Steps[dict[str, list[NDArray[Any]]]]:
    """Return how far each value of each result moves, in several runs with nudged inputs."""
    name2moves: dict[str, list[NDArray[Any]]] = {name: [] for name in results}
    for draw in range(_DRAWS):
        layouts = tuple(_nudged(layout, draw) for layout in plain.layouts)
        seen = yield replace(plain, what=f"inputs rounded otherwise {draw}", layouts=layouts)
        for name, moved in seen.outcome.results.items():
            if name in results and moved.shape == results[name].shape:
                with np.errstate(all="ignore"):
                    distance = np.asarray(abs(moved.values * 1.0 - results[name].values))
                name2moves[name].append(np.nan_to_num(distance, posinf=0))
    return name2moves


def _nudged(layout: Dense, seed: int) -> Dense:
    """Return the layout with a random half of its values short of their last bit."""
    argument = layout.argument
    last_bit = epsilon(dtype_name(argument.values.dtype))
    if last_bit is None:
        return layout
    chosen = np.random.default_rng([seed, *argument.name.encode()]).integers(2, size=argument.shape)
    with np.errstate(all="ignore"):
        values = to_host(argument.values) * (1 - last_bit * chosen)
    return replace(layout, argument=argument.holding(values))


def _same(
    settings: CheckSettings,
    result: Result,
    usual: float,
    moves: list[NDArray[Any]],
    least_input: float,
    most_noise: float,
) -> Same:
    """Take the user's tolerances, or else the `usual` rtol and up to `most_noise` on top."""
    rtol = usual if settings.rtol is None else settings.rtol
    most = np.max(moves, axis=0) if moves and result.size else None
    atol = rtol * typical(result.values)
    # A result that has cancelled to nothing but rounding errors moves by its whole size. If only a
    # few values move, they are at a jump. A user who tightens rtol is not overruled.
    if most is not None and (most > 0).mean() > 0.5 and rtol >= usual:
        atol += min(most_noise, _NOISE_FACTOR * next(filter(None, map(typical, moves)), 0))
    tolerance = Tolerance(rtol, atol if settings.atol is None else settings.atol)
    if settings.has_tolerances or settings.exact:
        return Same(result, tolerance)
    if most is None:
        return Same(result, tolerance, GROSS)
    # A value that has cancelled to nearly 0 keeps the errors of its larger terms, so each gets at
    # least the mean. That is capped, or an additive mask of -1e9 would excuse any error.
    leeway = _LEEWAY_FACTOR * np.fmax(most, min(most.mean(), rtol * least_input))
    return Same(result, tolerance, GROSS, np.fmin(leeway, GROSS * most_noise))
