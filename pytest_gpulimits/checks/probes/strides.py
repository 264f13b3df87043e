"""Give each axis of each argument another stride: a small one, then two that pass 2^31 and 2^32."""

from collections.abc import Iterator
from dataclasses import replace

from ...frameworks.toolkits.numpy import Sizes
from ..call.example import Argument
from ..findings import reproducer
from ..learning.subject import Check
from ..run.allocators import RealMemory
from ..run.in_process import Run
from ..run.layouts import Dense, Spread, Stepped, Tiled
from ..trials import FAILED, PASSED, Trial
from .axes.size_model import POWERS


def probe(check: Check) -> Iterator[Trial]:
    """An argument's first failure ends its trials, and a fault ends them all."""
    for number, argument in enumerate(check.example.arguments):
        if not (argument.framework.is_mutable and argument.size):
            continue
        for axis in (axis for axis, size in enumerate(argument.shape) if size > 1):
            where = f"axis {axis} of {argument.name}"
            layouts: dict[str, Dense] = {f"{where}, with a step of 2": Stepped(argument, axis)}
            for power in POWERS:
                layouts[f"{where}, past 2^{power} elements"] = Spread(argument, axis, 2**power)
            passed = argument.dense_strides(argument.shape)
            for what, layout in layouts.items():
                memory = check.guarded if isinstance(layout, Stepped) else RealMemory
                run = Run(f"strides {what}", {number: layout}, memory)
                trial, outcome = check.try_unchanged("strides", what, run)
                if trial.verdict == FAILED:
                    trial = replace(trial, details=(*trial.details, f"strides {passed} pass"))
                yield trial
                if outcome.fatal:
                    return
                if trial.verdict != PASSED:
                    break
                passed = layout.strides
            if trial.verdict == FAILED:
                break
    if check.runner.name2weights and check.runner.compares_values:
        yield _gradient_with_gaps(check)


def _gradient_with_gaps(check: Check) -> Trial:
    """Give the backward pass a gradient with gaps, as autograd may give it any strides."""

    def weights(example: Argument, shape: Sizes) -> Dense:
        is_usual = shape and shape == example.shape
        return Stepped(example, example.order[-1]) if is_usual else Tiled(example, shape)

    run = Run("strides gradient", memory=check.guarded, weights=weights)
    trial, outcome = check.try_unchanged("strides", "the result's gradient, with a step of 2", run)
    if trial.verdict != FAILED:
        return trial
    assertions = check.assertions(outcome, check.baseline.difference(outcome))
    script = reproducer.script(check.runner, check.runner.layouts(run), assertions, gaps=True)
    hint = "a dense gradient passes: the backward pass must take any strides, or copy it first"
    return replace(trial, details=(*trial.details, hint), reproducer=script)
