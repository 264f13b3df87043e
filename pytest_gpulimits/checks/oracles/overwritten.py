"""An output that must not depend on what it held before the call."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...frameworks import to_host
from ...frameworks.protocol import Array
from .closeness import Tolerance, differs, typical
from .difference import Difference, Match, Wrong
from .results import Result

_CHUNK = 2**22


@dataclass
class _WrongValues:
    """The output values that show one kind of bug."""

    count: int = 0
    first: int = 0  # The flat index of the first.
    example: str = ""  # What was seen there, for the message.

    def add(self, where: NDArray[np.bool_], start: int, example: str) -> None:
        """Add those in the mask `where`, of a chunk that begins at the flat index `start`."""
        if where.any() and not self.count:
            self.first, self.example = start + int(where.argmax()), example
        self.count += int(where.sum())

    def describe(self, result: Result) -> str:
        first = list(map(int, np.unravel_index(self.first, result.shape)))
        return f"{self.count:,} of {result.size:,} values, first at {first}{self.example}"


@dataclass(frozen=True, eq=False)
class Overwritten:
    """The result must agree with those of runs whose outputs held other values.

    Attributes:
        fills: What the outputs held, as their dtype stores it. The result's own held the first.
        outputs: The op's output for each of the fills, and last for NaN if the dtype has one.
            They stay on the device, as they may be large.
    """

    fills: Sequence[Any]
    outputs: Sequence[Array]
    tolerance: Tolerance

    def match(self, result: Result) -> Match:
        unwritten, read = self._tally(result.values)
        found = []
        if unwritten.count:
            text = f"the op leaves its output unwritten in {unwritten.describe(result)}"
            if unwritten.count == result.size:
                text += "; it must write into the array that it is given"
            found.append(Difference(result.name, Wrong.POISON, text))
        if read.count:
            text = f"the op reads its output in {read.describe(result)}"
            found.append(Difference(result.name, Wrong.POISON, text))
        return Match(math.inf if found else 0, True, tuple(found))

    def _tally(self, repeated: Array) -> tuple[_WrongValues, _WrongValues]:
        """Return the values that were left unwritten, and those that depend on the fill."""
        flats = [each.reshape(-1) for each in (repeated, *self.outputs)]
        unwritten, spoilt, carried, is_random = (
            _WrongValues(),
            _WrongValues(),
            _WrongValues(),
            False,
        )
        varied = [_WrongValues() for _ in self.fills[1:]]
        for start in range(0, len(flats[0]), _CHUNK):
            again, *results = (to_host(each[start : start + _CHUNK]) for each in flats)
            first, pairs = results[0], list(zip(results, self.fills, strict=False))
            untouched = np.logical_and.reduce([result == fill for result, fill in pairs])
            unwritten.add(untouched, start, "")
            judged = ~untouched & (first == first)
            tolerance = Tolerance(self.tolerance.rtol, self.tolerance.rtol * typical(first[judged]))
            is_random |= bool((differs(again, first, tolerance) & judged).any())
            for tally, (result, fill) in zip(varied, pairs[1:], strict=True):
                has_number = judged | (result == result)
                changed = differs(result, first, tolerance) & ~untouched & has_number
                tally.add(changed, start, self._example(first, result, fill, changed))
                if first.dtype.kind in "fc" and not carried.count:
                    huge = _is_carried(result, fill, first, again) & judged
                    carried.add(huge, start, self._example(first, result, fill, huge))
            for result in results[len(self.fills) :]:
                # Look for any change, since a later maximum may turn the NaN into a wrong number.
                changed = (result != result) if is_random else differs(result, first, tolerance)
                example = ": a NaN in it changed the result (0 * NaN is NaN)"
                spoilt.add(changed & judged, start, example)
        # A random op's results always differ, so only a NaN or a huge value shows what it read.
        tallies = [spoilt, carried] if is_random else [*varied, spoilt]
        return unwritten, max(tallies, key=lambda each: each.count)

    def _example(
        self, first: NDArray[Any], result: NDArray[Any], fill: Any, where: NDArray[np.bool_]
    ) -> str:
        at = where.argmax()
        return (
            f": it gave {first[at]:.6g} where the output held {self.fills[0]:.6g}, "
            f"and {result[at]:.6g} where it held {fill:.6g}"
        )


def _is_carried(
    result: NDArray[Any], fill: Any, first: NDArray[Any], again: NDArray[Any]
) -> NDArray[np.bool_]:
    """Return a mask of the values that a huge fill has made far larger than chance would."""
    usual = np.fmax(abs(first), abs(again))
    largest = usual[np.isfinite(usual)].max(initial=0)
    if abs(fill) < 100 or abs(fill) < 16 * largest:
        return np.zeros(result.shape, bool)
    return np.asarray(np.isfinite(usual) & (abs(result) > np.sqrt(abs(fill) * max(largest, 1.0))))
