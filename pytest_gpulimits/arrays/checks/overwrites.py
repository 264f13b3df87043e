"""Run an op over outputs that hold different things, and see what shows through."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...exceptions import InputError, is_explained
from ...launch.device import Device
from .. import guards
from ..arguments import Shape, library_for, sizes_of
from ..libraries import Array, dtype_name, to_host
from ..poison import fill
from .closeness import default_rtol, differs, typical

__tracebackhide__ = is_explained

_CHUNK = 2**22


@dataclass
class _Finding:
    count: int = 0
    first: int = 0
    example: str = ""

    def add(self, where: NDArray[np.bool_], start: int, example: Callable[[int], str]) -> None:
        if where.any() and not self.count:
            at = int(where.argmax())
            self.first, self.example = start + at, example(at)
        self.count += int(where.sum())


def check_overwrites(device: Device, op: Callable[[Any], object], shape: Shape, dtype: Any) -> None:
    sizes, library = sizes_of(shape), library_for(device, dtype)
    size, kind = math.prod(sizes), library.kind(dtype)
    if size == 0:
        raise InputError(f"shape is {shape!r}, which has no value to check; give a larger one")
    # On both sides of any likely result, so that a maximum or a minimum with the output shows too.
    # For integers these are bytes, and each other's complement.
    low, high = {"b": (0, 1), "f": (-448, 416), "c": (-448 - 448j, 416 + 416j)}.get(
        kind, (0xA5, 0x5A)
    )
    lines: dict[str, None] = {}

    def run(value: complex, call: bool = True) -> Array:
        out = guards.allocate(library, size if call else 1, dtype)
        fill(library, out.flat, value)
        if call:
            op(out.flat.reshape(sizes))
            found = (f"the op writes outside its output: {breach}" for breach in out.breaches())
            lines.update(dict.fromkeys(found))
        return out.flat

    outputs = [run(low), run(low), run(high), *([run(math.nan)] if kind in "fc" else [])]
    held = [to_host(run(value, call=False))[0] for value in (low, high)]
    unwritten, read = _compare(outputs, held, default_rtol([dtype_name(dtype)]))

    def where(finding: _Finding) -> str:
        first = list(map(int, np.unravel_index(finding.first, sizes)))
        return f"{finding.count:,} of {size:,} values, first at {first}{finding.example}"

    if unwritten.count:
        hint = "; it must write into the array that it is given" if unwritten.count == size else ""
        lines[f"the op leaves its output unwritten in {where(unwritten)}{hint}"] = None
    if read.count:
        lines[f"the op reads its output in {where(read)}"] = None
    if lines:
        raise AssertionError("\n".join(lines))


def _compare(outputs: list[Array], held: list[Any], rtol: float) -> tuple[_Finding, _Finding]:
    unwritten, varied, spoilt, random = _Finding(), _Finding(), _Finding(), False
    for start in range(0, len(outputs[0]), _CHUNK):
        low, again, high, *nan = (to_host(each[start : start + _CHUNK]) for each in outputs)
        untouched = (low == held[0]) & (again == held[0]) & (high == held[1])
        tolerance = rtol, rtol * typical(low[~untouched])
        random |= bool((differs(again, low, *tolerance) & (low == low)).any())
        unwritten.add(untouched, start, lambda at: "")
        changed = differs(high, low, *tolerance) & ((low == low) | (high == high)) & ~untouched
        story = f": it gave {{}} over {held[0]}, and {{}} over {held[1]}"
        varied.add(changed, start, lambda at: story.format(low[at], high[at]))  # noqa: B023
        for over_nan in nan:
            carried = (over_nan != over_nan) & (low == low) & (high == high) & ~untouched
            spoilt.add(carried, start, lambda at: ": a NaN there came through, as 0 * NaN does")
    # A random op differs whatever it is given, so only a NaN can tell on it.
    return unwritten, varied if varied.count >= spoilt.count and not random else spoilt
