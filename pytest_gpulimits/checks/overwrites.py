"""`gpu_check.overwrites`: run an op on differently filled outputs, and compare the results."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import guards
from ..arrays.arguments import Shape, framework_for, sizes_of
from ..arrays.poison import fill
from ..exceptions import InputError, explains_fault, is_explained
from ..frameworks import dtype_name, to_host
from ..frameworks.protocol import Array
from ..launch.device import Device
from .oracles.closeness import default_rtol, differs, typical
from .oracles.results import Outcome
from .run import errors

__tracebackhide__ = is_explained

_CHUNK = 2**22


@dataclass
class _Finding:
    """The output values that show one kind of bug."""

    count: int = 0
    first: int = 0  # The flat index of the first.
    example: str = ""  # What was seen there, for the message.

    def add(self, where: NDArray[np.bool_], start: int, example: str) -> None:
        """Add those in the mask `where`, of a chunk that begins at the flat index `start`."""
        if where.any() and not self.count:
            self.first, self.example = start + int(where.argmax()), example
        self.count += int(where.sum())


def _fills(kind: str, itemsize: int) -> list[complex]:
    """Return the values to fill the output with.

    Small ones reveal an op that adds to its output, and huge ones a maximum or minimum with it.
    """
    if kind not in "fc":
        return [0, 1] if kind == "b" else [0xA5, 0x5A]  # Bytes that differ in every bit.
    far = {1: 192.0, 2: 2.0**15}.get(itemsize // (2 if kind == "c" else 1), 2.0**100)
    return [value * (1 + 1j) if kind == "c" else value for value in (-3, 5, -far, far)]


def check_overwrites(device: Device, op: Callable[[Any], object], shape: Shape, dtype: Any) -> None:
    """Fail if op(out) reads `out`, leaves some of it unwritten, or writes outside it."""
    sizes, framework = sizes_of(shape), framework_for(device, dtype)
    size, kind = math.prod(sizes), framework.kind(dtype)
    if size == 0:
        raise InputError(f"shape is {shape!r}, which has no value to check; give a larger one")
    fills = _fills(kind, framework.itemsize(dtype))
    lines: dict[str, None] = {}

    def filled(count: int, value: complex) -> guards.Guarded:
        out = guards.allocate(framework, count, dtype)
        fill(framework, out.flat, value)
        return out

    def run(value: complex) -> Array:
        out = filled(size, value)
        outcome = Outcome()
        with errors.calling(device, outcome, refusable=False):
            op(out.flat.reshape(sizes))
        if outcome.failure:
            error = AssertionError(outcome.failure)
            raise explains_fault(error) if outcome.fatal else error
        found = (f"the op writes outside its output: {breach}" for breach in out.breaches())
        lines.update(dict.fromkeys(found))
        return out.flat

    outputs = [run(value) for value in (fills[0], *fills, *[math.nan] * (kind in "fc"))]
    held = [to_host(filled(1, value).flat)[0] for value in fills]  # As the dtype stores them.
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
    """Return the values that the op left unwritten, and those that depend on the output's fill.

    `outputs` has the results for the first fill twice, then for the other fills, and last for NaN
    if the dtype has one. `held` has the fills.
    """
    unwritten, spoilt, random = _Finding(), _Finding(), False
    varied = [_Finding() for _ in held[1:]]
    for start in range(0, len(outputs[0]), _CHUNK):
        again, *results = (to_host(each[start : start + _CHUNK]) for each in outputs)
        first, pairs = results[0], list(zip(results, held, strict=False))
        untouched = np.logical_and.reduce([result == value for result, value in pairs])
        unwritten.add(untouched, start, "")
        judged = ~untouched & (first == first)
        tolerance = rtol, rtol * typical(first[judged])
        random |= bool((differs(again, first, *tolerance) & judged).any())
        for finding, (result, value) in zip(varied, pairs[1:], strict=True):
            changed = (
                differs(result, first, *tolerance) & ~untouched & (judged | (result == result))
            )
            at = changed.argmax()
            seen = f"{first[at]:.6g} where the output held {held[0]:.6g}, and {result[at]:.6g}"
            finding.add(changed, start, f": it gave {seen} where it held {value:.6g}")
        for result in results[len(held) :]:
            # Look for any change, since a later maximum may turn the NaN into a wrong number.
            changed = (result != result) if random else differs(result, first, *tolerance)
            spoilt.add(changed & judged, start, ": a NaN in it changed the result (0 * NaN is NaN)")
    # A random op's results always differ, so only a NaN in them shows that it read its output.
    return unwritten, spoilt if random else max([*varied, spoilt], key=lambda each: each.count)
