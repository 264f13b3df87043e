"""`gpu_check.overwrites`: run an op on differently filled outputs, and compare the results."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

from ...arrays.arguments import Shape, framework_for, sizes_of
from ...arrays.poison import fill
from ...exceptions import InputError, is_explained
from ...frameworks import dtype_name, to_host
from ...launch.device import Device
from ..call.argument import Argument
from ..call.example import Call
from ..engine import Engine
from ..learning.subject import CheckSettings
from ..oracles.closeness import Tolerance, default_rtol
from ..oracles.oracle import Oracle
from ..oracles.overwritten import Overwritten
from ..run.layouts import Filled
from ..run.memory.kinds import GuardedMemory
from ..run.reading import OnDevice
from ..run.variation import Mode, Variation
from ..steps import Steps

__tracebackhide__ = is_explained


def call_of(device: Device, op: Callable[[Any], object], shape: Shape, dtype: Any) -> Call:
    """Return the call op(out). What the op returns is dropped, as only `out` is checked."""
    sizes = sizes_of(shape)
    if not math.prod(sizes):
        raise InputError(f"shape is {shape!r}, which has no value to check; give a larger one")
    out = framework_for(device, dtype).empty(math.prod(sizes), dtype).reshape(sizes)

    @wraps(op, assigned=["__name__"], updated=[])
    def writing(out: Any) -> None:
        op(out)

    del writing.__wrapped__  # So that messages call the argument `out`.
    return Call(writing, [out], {})


def run(engine: Engine, settings: CheckSettings) -> None:
    engine.drive("overwrites", _probe(engine.runner.example.arguments[0]))


def _probe(out: Argument) -> Steps[None]:
    fills = _fills(out.kind, out.itemsize)
    call = Variation(
        "the output",
        memory=GuardedMemory(allocations=False),
        mode=Mode(in_place=(out.name,), raises=True, forks=False),
        reading=OnDevice(),
        valid_because="the op must take an output that holds anything",
        reported=False,
        keeps_values=True,
    )
    outputs = []
    for value in [*fills, math.nan] if out.kind in "fc" else fills:
        seen = yield replace(call, layouts=(Filled(out, value),))
        if not seen.is_clean:
            yield replace(seen.variation, reported=True)
            return
        outputs.append(seen.outcome.results[out.name].values)
    tolerance = Tolerance(default_rtol([dtype_name(out.values.dtype)]), 0)
    expected = Overwritten([_as_stored(out, value) for value in fills], outputs, tolerance)
    layouts, oracle = (Filled(out, fills[0]),), Oracle({out.name: expected})
    yield replace(call, layouts=layouts, oracle=oracle, reported=True)


def _fills(kind: str, itemsize: int) -> list[complex]:
    """Return the values to fill the output with.

    Small ones reveal an op that adds to its output, and huge ones a maximum or minimum with it.
    """
    if kind not in "fc":
        return [0, 1] if kind == "b" else [0xA5, 0x5A]  # Bytes that differ in every bit.
    far = {1: 192.0, 2: 2.0**15}.get(itemsize // (2 if kind == "c" else 1), 2.0**100)
    return [value * (1 + 1j) if kind == "c" else value for value in (-3, 5, -far, far)]


def _as_stored(out: Argument, value: complex) -> Any:
    one = out.framework.empty(1, out.values.dtype)
    fill(out.framework, one, value)
    return to_host(one)[0]
