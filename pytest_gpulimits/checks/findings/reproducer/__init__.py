"""Write a script that shows a failure, and needs nothing of this plugin.

It has a function `failing`, which makes the failing call on real memory. If the expected values
came from another run, `sound` makes that one. Both are written from their variations alone.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....launch import current
from ...oracles.slopes import Slopes
from ...run.inspection import how_to_see
from ...run.layouts import Filled
from ...run.memory.kinds import FencedMemory
from ...run.runner import Runner
from ...run.upstream import UnevenUpstream
from ...steps import Observation
from . import helpers
from .assertions import Assertions, ends_of
from .calling import CallWriter, Plan
from .poisoning import Poisoning
from .saving import Reproducer, save
from .script import Script

_RACE_REPEATS = 20
_AUTOTUNER_IMPORTS = "import triton\nfrom unittest import mock"
_SANITIZE = (
    "# A read whose value goes unused shows only under compute-sanitizer, with the framework's "
    "pool off."
)


def write(runner: Runner, probe: str, failed: Observation, name: str) -> Reproducer:
    """Return the script, and save it in a file called `name`."""
    if any(isinstance(each, Filled) for each in failed.variation.layouts):
        return Reproducer()  # `overwrites` has no inputs to build.
    script = Script()
    saved = save(script, _body(script, runner, probe, failed), current.check_log().folder, name)
    if failed.outcome.evaluated and runner.device.emulated:
        return saved._replace(notes=(*saved.notes, "it launches the kernels, so it needs a GPU"))
    return saved


def _body(script: Script, runner: Runner, probe: str, failed: Observation) -> list[str]:
    variation, example, writer = failed.variation, runner.example, CallWriter(script, runner)
    mode, poisoning = variation.mode, Poisoning(runner, probe, failed)
    plan = Plan(variation.layouts, mode, ends_of(failed), name2gap=poisoning.gaps())
    chosen = failed.outcome.triton.chosen
    for difference in failed.verdict.differences[:1]:
        slopes = variation.oracle.name2expected.get(difference.name)
        if isinstance(slopes, Slopes) and np.isfinite(difference.error):
            return _by_differences(script, writer, plan, difference.name, slopes, chosen)
    assertions = Assertions(script, failed, example.call.reference)
    if not mode.wave_size:  # A script cannot choose the size of its waves.
        assertions.choose()

    functions, steps = [], []
    if source := assertions.source:
        sound = Plan(source.layouts, source.mode, source.name2end, assertions.name2expression)
        steering = _steering(script, source.configurations)
        functions.append("\n".join([*steering, writer.function("sound", sound)]))
        steps.append("expected = sound()")
    elif mode.stream:
        plain = Plan(plan.layouts, replace(mode, stream=None), plan.name2end)
        steering = _steering(script, chosen)
        functions.append("\n".join([*steering, writer.function("warm_up", plain)]))
        steps.append("warm_up()  # A first call may compile, and wait for the GPU.")
    returned = {name: name for name in assertions.got}
    plan = replace(plan, returned=returned, copied=assertions.copied, is_fenced=poisoning.is_fenced)
    if poisoning.is_fenced:
        poisoning.define_fence(script)
    if poisoning.has_zones:
        writer.define_guarded()
    steering = _tuning_afresh(script) if mode.tuning == "afresh" else _steering(script, chosen)
    decorators = [*poisoning.decorators(script), *steering]
    functions.append("\n".join([*decorators, writer.function("failing", plan)]))

    call = [*poisoning.pool_lines(), "got = failing()" if assertions.lines else "failing()"]
    if poisoning.checks_zones:  # The sound call has no zones, and may stray too, so it comes last.
        steps = [*call, helpers.CHECK_ZONES.strip(), *steps, *assertions.lines]
    elif mode.repeat and probe == "races":
        repeated = (f"    {line}" for line in [*call, *assertions.lines])
        steps += [f"for _ in range({_RACE_REPEATS}):", *repeated]
    else:
        steps += [*call, *assertions.lines]
    lacks_fence = isinstance(variation.memory, FencedMemory) and not poisoning.is_fenced
    remarks = [_SANITIZE] if lacks_fence else how_to_see(mode)
    return [*functions, "\n".join([*remarks, *steps])]


def _steering(script: Script, chosen: Sequence[str]) -> list[str]:
    """Return a decorator, as a bug may need one configuration, and timing them all takes long."""
    if not chosen:
        return []
    script.imports(_AUTOTUNER_IMPORTS)
    script.define(helpers.WITH_CONFIGURATIONS)
    return ["@with_configurations(", *(f"    {each!r}," for each in chosen), ")"]


def _tuning_afresh(script: Script) -> list[str]:
    script.imports(_AUTOTUNER_IMPORTS)
    script.define(helpers.TUNING_AFRESH)
    return ['@mock.patch.object(triton.runtime.Autotuner, "run", steered)']


def _by_differences(
    script: Script, writer: CallWriter, plan: Plan, name: str, slopes: Slopes, chosen: Sequence[str]
) -> list[str]:
    """The script takes the central differences itself, as either pass may be the wrong one."""
    upstream, moved = plan.mode.upstream, name.removesuffix(".grad")
    assert isinstance(upstream, UnevenUpstream)
    assert plan.name2end is not None
    returned = {each: each for each in [*plan.name2end, name]}
    function = writer.function("failing", replace(plan, returned=returned, moved=moved))
    weights = ", ".join(
        f"{end!r}: {script.values(f'd {end} values', upstream.values(end, result.shape))}"
        for end, result in plan.name2end.items()
    )
    (values,) = (writer.values(e.argument) for e in plan.layouts if e.argument.name == moved)
    directions = np.stack([each.direction for each in slopes.slopes]).astype(np.float32)
    script.define(helpers.HOST)
    script.define(helpers.CHECK_SLOPES)
    return [
        "\n".join([*_steering(script, chosen), function]),
        f"check_slopes({name!r}, {values}, {script.values('directions', directions)}, "
        f"{slopes.slopes[0].step}, {{{weights}}}, rtol={slopes.tolerance.rtol}, "
        f"atol={slopes.least_allowed:.3g})",
    ]
