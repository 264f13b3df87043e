"""Judge a call's gradients by central differences of its forward pass.

An argument x moves along x * (±1), which keeps its signs and its zeros. Equal values get the same
sign, so a symmetric matrix stays symmetric, and a tie in a maximum stays a tie.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...frameworks import to_host
from ..call.argument import Argument
from ..oracles.closeness import Tolerance, epsilon
from ..oracles.oracle import Oracle
from ..oracles.results import Result
from ..oracles.slopes import Slope, Slopes
from ..run.upstream import UnevenUpstream
from ..run.variation import Variation
from ..steps import Steps
from .subject import Subject

# Small steps would drown in the rounding errors of TF32. 16-bit floats need larger ones still.
_STEPS, _COARSE_STEPS = (0.02, 0.05), (0.08, 0.2)
_RTOL, _COARSE_RTOL = 0.02, 0.06
_FIRST_DIRECTIONS, _ALL_DIRECTIONS = 2, 8  # The rest are tried if a gradient seems wrong.
_NOTE = "the backward pass started from an uneven gradient, with values of both signs"


def judged(subject: Subject, call: Variation) -> Steps[Variation | None]:
    """Return the call with an oracle for its gradients. None if it has none that can be judged."""
    unsteady = subject.varying | subject.unreliable
    moved = [
        number
        for number, each in enumerate(call.arguments)
        if each.kind == "f" and each.size and f"{each.name}.grad" in subject.tolerances
    ]
    if subject.base.oracle.name2doubt:  # A random sample has no derivative, and may get 0.
        moved = [n for n in moved if subject.results[f"{call.arguments[n].name}.grad"].values.any()]
    has_complex = any("complex" in each.dtype for each in subject.results.values())
    if not moved or unsteady or has_complex:
        return None
    call = yield from _in_float32(subject, call)
    upstream = UnevenUpstream()
    call = call.in_mode(upstream=upstream).tagged("by differences", notes=(_NOTE, *call.notes))
    forward = replace(call, oracle=Oracle()).forward_only()
    middle = (yield forward.as_experiment(keeps_values=True)).outcome.results
    weights = {
        name: upstream.values(name, each.shape)
        for name, each in middle.items()
        if name in subject.outcome.differentiable
    }
    if not all(middle[name].is_finite for name in weights):
        return None
    is_coarse = any(each.kind == "f" and each.itemsize < 4 for each in call.arguments)
    steps, rtol = (_COARSE_STEPS, _COARSE_RTOL) if is_coarse else (_STEPS, _RTOL)
    name2slopes: dict[str, list[Slope]] = {}
    for draws in range(_FIRST_DIRECTIONS), range(_FIRST_DIRECTIONS, _ALL_DIRECTIONS):
        for number in moved:
            for draw in draws:
                slope = yield from _slope(forward, middle, weights, number, draw, steps)
                if slope is not None:
                    name2slopes.setdefault(f"{call.arguments[number].name}.grad", []).append(slope)
        expected = {
            name: Slopes(tuple(each), Tolerance(rtol, subject.tolerances[name].atol))
            for name, each in name2slopes.items()
        }
        oracle = replace(call.oracle, name2expected=expected, name2doubt={})
        checked = call.tagged(f"{draws.stop} directions", oracle=oracle)
        comparison = (yield checked.as_experiment()).evidence.comparison
        moved = [n for n in moved if f"{call.arguments[n].name}.grad" not in comparison.compared]
        if not moved:
            break
    return checked if expected else None


def _in_float32(subject: Subject, call: Variation) -> Steps[Variation]:
    """Return the call with float32 in the place of shorter floats, if the op takes that."""
    wider = {
        number: each.cast("float32")
        for number, each in enumerate(call.arguments)
        if each.kind == "f" and each.itemsize == 2
    }
    if not wider:
        return call
    forward = replace(call, oracle=replace(call.oracle, name2expected={}, required=()))
    forward = forward.forward_only().tagged("forward")
    narrow = (yield forward.as_experiment(keeps_values=True)).outcome.results
    seen = yield forward.holding("in float32", wider).as_experiment(keeps_values=True)
    if seen.is_clean and all(_is_near(seen.outcome.results.get(n), e) for n, e in narrow.items()):
        return call.holding("in float32", wider)
    return call


def _is_near(wide: Result | None, narrow: Result) -> bool:
    """A kernel that reads float32 as its own dtype gives values that have nothing in common."""
    if wide is None or wide.shape != narrow.shape:
        return False
    with np.errstate(all="ignore"):
        is_far = ~np.isclose(wide.values, narrow.values, rtol=0.5, atol=0, equal_nan=True)
    return not wide.size or bool(is_far.mean() < 0.5)


def _signs(values: NDArray[Any], draw: int) -> NDArray[Any]:
    distinct, places = np.unique(abs(values), return_inverse=True)
    signs = np.random.default_rng(draw).choice([-1, 1], len(distinct))
    return np.asarray(signs[places]).reshape(values.shape)


def _slope(
    forward: Variation,
    middle: Mapping[str, Result],
    weights: Mapping[str, NDArray[Any]],
    number: int,
    draw: int,
    steps: tuple[float, float],
) -> Steps[Slope | None]:
    """Return the slope along one direction. None if the op is not defined all along it."""
    argument = forward.arguments[number]
    values = to_host(argument.values)
    signs = _signs(values, draw)
    step2rise: dict[float, float] = {}
    step2argument: dict[float, Argument] = {}
    for step in (sign * each for each in steps for sign in (1, -1)):
        step2argument[step] = argument.holding(values * (1 + step * signs))
        call = forward.holding(f"{number} {draw} {step}", {number: step2argument[step]})
        results = (yield call.as_experiment(keeps_values=True)).outcome.results
        step2rise[step] = _rise(middle, results, weights)
        if not math.isfinite(step2rise[step]):
            return None
    small, large = steps
    slope, other = ((step2rise[h] - step2rise[-h]) / (2 * h) for h in steps)
    # A curve bends less over a smaller step, and a kink at the middle does not.
    bend, other_bend = ((step2rise[h] + step2rise[-h]) / (2 * h) for h in steps)
    kink = (bend * large - other_bend * small) / (large - small)
    with np.errstate(all="ignore"):
        ends = [to_host(step2argument[step].values) for step in (small, -small)]
        direction = np.nan_to_num(ends[0] - ends[1], posinf=0, neginf=0) / (2 * small)
        rounding = sum(
            (epsilon(middle[name].dtype) or 0) * float(np.linalg.norm(each * middle[name].values))
            for name, each in weights.items()
        )
    doubt = abs(slope - other) + abs(kink) / 2 + rounding / (4 * small)
    return Slope(direction, slope, doubt, small)


def _rise(
    before: Mapping[str, Result], after: Mapping[str, Result], weights: Mapping[str, NDArray[Any]]
) -> float:
    """Return how much the weighted sum of the results has grown. NaN if that cannot be told."""
    total = 0.0
    for name, each in weights.items():
        if name not in after or after[name].shape != before[name].shape:
            return math.nan
        with np.errstate(all="ignore"):
            total += (each * (after[name].values - before[name].values)).sum()
    return float(total)
