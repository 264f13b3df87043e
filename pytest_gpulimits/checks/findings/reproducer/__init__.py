"""Write a script that builds a failing variation's inputs on real memory, and calls the op."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....frameworks import dtype_name, to_host
from ...call.argument import Argument
from ...call.example import Example
from ...oracles.difference import Difference, Wrong
from ...run.layouts import Dense, Filled, Surrounded
from ...run.memory.kinds import FencedMemory, GuardedMemory, PoisonedMemory
from ...run.outcome import Outcome, Status
from ...run.runner import Runner
from ...run.upstream import StridedUpstream
from ...run.variation import Variation
from . import assertions, calling
from .calling import variable

# A larger array is drawn at random, between its least and largest values. Integers get more room,
# as random indices or offsets may make an invalid call.
_LITERAL_FLOATS, _LITERAL_INTEGERS = 32, 256
_SMALL_BYTES, _SMALL_BLOCKS = 2**20, 256  # A pool has many holes that would fit a small array.
_SANITIZE = "To see the access, run this under compute-sanitizer, with the framework's pool off."


def script(
    runner: Runner, variation: Variation, outcome: Outcome, differences: Sequence[Difference]
) -> str:
    """Return the script. To have values to compare with, it may make a sound call first."""
    example, mode = runner.example, variation.mode
    if any(isinstance(each, Filled) for each in variation.layouts):
        return ""  # `overwrites` has no inputs to build.
    is_on_example = all(type(each) is Dense for each in variation.layouts)
    is_stray = outcome.status is Status.FAULT and is_on_example and not mode.stream
    checks = []
    if outcome.status is not Status.BAD_LAUNCH and not is_stray:
        checks = assertions.choose(variation, differences)
    returned = list(dict.fromkeys(each.result for each in checks))
    scaled = any(each.scale != 1 for each in checks)
    ends = list(runner.caller.name2upstream)

    lines = [*dict.fromkeys("\n".join(each.imports for each in example.toolkits).split("\n")), ""]
    lines += [*calling.function(example, mode, ends, returned, scaled=scaled), ""]
    lines.append("rng = numpy.random.default_rng(0)")
    layouts = variation.layouts
    if is_on_example and differences and _has_poison_around(variation):
        layouts = tuple(Surrounded(e.argument) if e.argument.size else e for e in layouts)
    for layout in layouts:
        argument = layout.argument
        values = _values(example, argument, is_gpu_lost=bool(runner.lost))
        source = argument.toolkit.values_source(values, dtype_name(argument.values.dtype))
        lines.append(f"{variable(argument.name)} = {source}")
    changed = {*mode.in_place, *outcome.changed}
    copied = [bool(mode.stream) or each.argument.name in changed for each in layouts]
    failing = [_build(lines, each, "bad", copy) for each, copy in zip(layouts, copied, strict=True)]
    if any(each.expected is not None for each in checks):
        sound = variation.reference or [_as_in_example(example, each) for each in layouts]
        lines.append(f"expected = run({', '.join(_build(lines, e, 'ok') for e in sound)})")
    lines += _poisoning(example, variation, outcome, differences)
    if mode.stream:
        lines += _arriving_late(example, layouts, failing)
    if is_stray and (isinstance(variation.memory, FencedMemory) or _has_poison_around(variation)):
        lines.append(f"# {_SANITIZE}")
    if isinstance(mode.upstream, StridedUpstream):
        failing.append("step=2")
    lines.append(f"{'got = ' if checks else ''}run({', '.join(failing)})")
    for each in checks:
        index = f"[{returned.index(each.result)}]" if len(returned) > 1 else ""
        lines.append(each.source(f"got{index}", f"expected{index}"))
    return "\n".join(lines)


def _has_poison_around(variation: Variation) -> bool:
    memory, mode = variation.memory, variation.mode
    is_plain_call = not isinstance(mode.upstream, StridedUpstream)
    return isinstance(memory, GuardedMemory) and memory.poisons and is_plain_call


def _as_in_example(example: Example, layout: Dense) -> Dense:
    """Return the dense layout of the argument, with its axes in the example's order."""
    order = next(each.order for each in example.arguments if each.name == layout.argument.name)
    return Dense(replace(layout.argument, order=order))


def _build(lines: list[str], layout: Dense, suffix: str, copy: bool = False) -> str:
    """Add the lines that lay an argument out, if it needs any. Return its variable."""
    name = variable(layout.argument.name)
    if type(layout) is Dense and layout.is_plain and not copy:
        return name
    lines.extend(layout.source(name, f"{name}_{suffix}"))
    return f"{name}_{suffix}"


def _values(example: Example, argument: Argument, *, is_gpu_lost: bool) -> str:
    """Return a NumPy expression for values like the argument's."""
    values = example.name2sample[argument.name] if is_gpu_lost else to_host(argument.values)
    shape = argument.shape
    most = _LITERAL_FLOATS if argument.kind in "fc" else _LITERAL_INTEGERS
    if 0 < values.size == argument.size <= most and np.isfinite(values).all():
        return repr((values.round(4) if argument.kind in "fc" else values).reshape(shape).tolist())
    finite = values[np.isfinite(values)].real
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    if argument.kind in "fc":
        return f"rng.uniform({low:.3g}, {high:.3g}, {shape})"
    return f"rng.integers({int(low)}, {int(high) + 1}, {shape})"


def _poisoning(
    example: Example, variation: Variation, outcome: Outcome, differences: Sequence[Difference]
) -> list[str]:
    """Return a line that leaves NaN in the pool, if the run may have left a result unwritten."""
    is_poisoned = isinstance(variation.memory, PoisonedMemory)
    names = [each.name for each in differences if is_poisoned or each.kind is Wrong.POISON]
    unwritten = next(filter(None, map(outcome.results.get, names)), None)
    floats = [e for e in example.arguments if e.kind in "fc" and e.framework.is_mutable]
    if not (unwritten and floats):
        return []
    nbytes, blocks = unwritten.size * unwritten.itemsize, _SMALL_BLOCKS
    if nbytes > _SMALL_BYTES:  # One block, from which the pool cuts all that the op allocates.
        nbytes, blocks = 2 * sum(each.size * each.itemsize for each in outcome.results.values()), 1
    like = floats[0]
    full = like.toolkit.full_source(variable(like.name), -(-nbytes // like.itemsize), "numpy.nan")
    return [f"[{full} for _ in range({blocks})]  # Freed at once, so new arrays start as NaN."]


def _arriving_late(example: Example, layouts: Sequence[Dense], names: Sequence[str]) -> list[str]:
    """Return lines that make a busy side stream current, on which the floats get their values."""
    late = {n: e.argument for n, e in zip(names, layouts, strict=True) if e.argument.kind == "f"}
    return [
        *(f"{name}[...] = numpy.nan" for name in late),
        example.toolkit.wait_source,
        *example.toolkit.busy_stream_source(),
        *(f"{name}[...] = {variable(each.name)}" for name, each in late.items()),
    ]
