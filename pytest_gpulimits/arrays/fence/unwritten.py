"""Fail a comparison that passes although it compares poison, as when neither side was written."""

from collections.abc import Collection

from ...exceptions import is_explained
from ...frameworks import framework_of
from ...frameworks.fencing.comparisons import is_plain
from ...frameworks.protocol import Array, Framework, repeated_byte
from ..poison import UNTYPED_POISON, untyped_poison_users

__tracebackhide__ = is_explained

# The poison of a run that tells a written -1 from one that was never written. Repeated, it is NaN
# or nearly the least number in each floating-point type.
SECOND_POISON = 0xFE

_TAIL = 8  # So many elements at an array's end must look like poison, to be worth a second run.


class ComparisonChecker:
    """Looks for poison in the operands of a test's comparisons that pass.

    No arithmetic gives poison's NaN in a type of 32 bits or more, so that fails at once. In other
    types poison is also a likely result, such as -1. A comparison of arrays that end with it is
    only a suspect. It fails in a second run, if the arrays then end with that run's poison.

    Attributes:
        suspects: The numbers of the suspect comparisons, counting from the test's first.
        _earlier_suspects: In a second run, the suspects of the first.
        _count: How many comparisons of two arrays have passed.
    """

    def __init__(self, earlier_suspects: Collection[int]) -> None:
        self.suspects: list[int] = []
        self._earlier_suspects = earlier_suspects
        self._count = 0

    @property
    def poison(self) -> int:
        """The byte with which the fence must fill memory in this run."""
        return SECOND_POISON if self._earlier_suspects else UNTYPED_POISON

    def on_match(self, first: object, second: object) -> None:
        """Raise AssertionError if an operand holds poison.

        A test may look for poison on purpose. So a comparison with a scalar is left alone, and so
        is a test that has used `poisoning()`.
        """
        arrays: list[Array] = [first, second]
        if untyped_poison_users or not all(is_plain(each) and each.ndim for each in arrays):
            return
        self._count += 1
        for which, array in zip(("first", "second"), arrays, strict=True):
            framework = framework_of(array)
            if not framework or (bits := _as_integers(framework, array)) is None:
                continue
            if framework.kind(array.dtype) in "fc" and bits.itemsize >= 4:
                # Widening a float32 to float64 keeps the leading 32 bits of poison.
                leading = bits >> 32 if bits.itemsize == 8 else bits
                if count := int((leading == repeated_byte(self.poison, 4)).sum()):
                    raise _failure(f"{count:,} of the elements of its {which} array")
            elif _ends_with(bits, self.poison):
                if not self._earlier_suspects:
                    self.suspects.append(self._count)
                elif bits.itemsize >= 4 or self._count in self._earlier_suspects:
                    raise _failure(f"the last elements of its {which} array")


def _as_integers(framework: Framework, array: Array) -> Array | None:
    """Return a view of the bits of numbers, or of their real parts. None for any other type."""
    kind = framework.kind(array.dtype)
    if kind == "c":
        array = array.real
    if kind not in "biufc" or array.itemsize > 8:
        return None
    return array.view(framework.dtype(f"int{8 * array.itemsize}"))


def _ends_with(bits: Array, byte: int) -> bool:
    tail = bits.reshape(-1)[-_TAIL:]
    return len(tail) > 0 and bool((tail == repeated_byte(byte, bits.itemsize)).all())


def _failure(elements: str) -> AssertionError:
    return AssertionError(
        f"this comparison passes, but nothing has written {elements}: they hold the fence's poison"
    )
