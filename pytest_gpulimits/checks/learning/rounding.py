"""Find how far rounding moves each result of the example, and set its tolerance from that."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...frameworks import dtype_name, to_host
from ..call.argument import Argument
from ..call.example import Example
from ..oracles.closeness import Tolerance, default_rtol, epsilon, typical
from ..oracles.difference import GROSS
from ..oracles.oracle import Oracle
from ..oracles.results import Result
from ..oracles.same import Same
from ..run.variation import Variation
from ..steps import Observation, Steps
from .subject import CheckSettings

_DRAWS = 8  # How many times the example is run with inputs that are rounded otherwise.
_NOISE_FACTOR = 16  # The default atol allows this many times what a result moves by in one.
_LEEWAY_FACTOR = 4  # And any value may be off by this many times the most that it moves in all.
_JUMP_FACTOR = 2  # Or by this many times the largest move of any value that moves past the rtol.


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
        name2moves = yield from moves_of(plain, results)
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


def moves_of(
    call: Variation, results: Mapping[str, Result], last_bit: float | None = None
) -> Steps[dict[str, list[NDArray[Any]]]]:
    """Return how far each value of each result moves, in several runs with nudged inputs.

    `last_bit` is the least relative size of a nudge, for a call that computes in less precision.
    """
    name2moves: dict[str, list[NDArray[Any]]] = {name: [] for name in results}
    for draw in range(_DRAWS):
        nudged = {n: _nudged(each, draw, last_bit or 0) for n, each in enumerate(call.arguments)}
        other = call.holding(f"rounded otherwise {draw} {last_bit}", nudged)
        seen = yield replace(other, oracle=Oracle()).as_experiment(keeps_values=True)
        for name, moved in seen.outcome.results.items():
            if name in results and moved.shape == results[name].shape:
                with np.errstate(all="ignore"):
                    distance = np.asarray(abs(moved.values * 1.0 - results[name].values))
                name2moves[name].append(np.nan_to_num(distance, posinf=0))
    return name2moves


def _nudged(argument: Argument, seed: int, least_bit: float) -> Argument:
    """Return the argument with a random half of its values short of their last bit."""
    last_bit = epsilon(argument.dtype)
    if last_bit is None:
        return argument
    chosen = np.random.default_rng([seed, *argument.name.encode()]).integers(2, size=argument.shape)
    with np.errstate(all="ignore"):
        return argument.holding(to_host(argument.values) * (1 - max(last_bit, least_bit) * chosen))


def beyond_rounding(
    call: Variation, like: Variation | None = None, last_bit: float | None = None
) -> Steps[Observation]:
    """Run a call as an experiment. If values differ, allow for how far rounding moves them there.

    The example's tolerances may not suit other data, which can tie or be ill-conditioned. The moves
    are those of `like`, a call with the same results, or by default the call's own.
    """
    seen = yield call.as_experiment()
    differences = seen.evidence.comparison.differences
    if not differences or any(each.is_certain for each in differences):
        return seen
    like = replace(like or call, oracle=Oracle()).tagged("to be nudged")
    results = (yield like.as_experiment(keeps_values=True)).outcome.results
    name2moves = yield from moves_of(like, results, last_bit)
    expected = dict(call.oracle.name2expected)
    for name in {each.name for each in differences}:
        same, moves = expected[name], name2moves.get(name)
        if isinstance(same, Same) and moves and moves[0].shape == same.reference.shape:
            expected[name] = replace(same, leeway=_leeway(same, np.max(moves, axis=0)))
    oracle = replace(call.oracle, name2expected=expected)
    return (yield call.tagged("with leeway", oracle=oracle).as_experiment())


def _leeway(same: Same, most: NDArray[Any]) -> NDArray[Any]:
    """Return the extra error allowed in each value, from the `most` that rounding has moved it.

    A value at a discontinuity, or after a cancellation, moves by more than the rtol. Which values
    do so is chance, so every value is allowed the largest such move.
    """
    with np.errstate(all="ignore"):
        sizes = abs(same.reference.values * 1.0)
        is_unusual = most > same.tolerance.rtol * sizes
    leeway = np.fmax(_LEEWAY_FACTOR * most, _JUMP_FACTOR * most[is_unusual].max(initial=0))
    # A value with no digit left may be anything, as the logarithm of a singular determinant is.
    leeway = np.where(_LEEWAY_FACTOR * most > sizes, np.inf, leeway)
    return np.asarray(leeway if same.leeway is None else np.fmax(leeway, same.leeway))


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
