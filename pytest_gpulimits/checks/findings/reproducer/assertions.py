"""Choose what a reproducer asserts, so that it fails for the bug and passes for its fix."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ...oracles.difference import Difference, Wrong
from ...oracles.repeat import Repeated
from ...oracles.same import Same
from ...run.reading import LastRows
from ...run.variation import Variation

_MOST_ASSERTIONS = 3


@dataclass(frozen=True)
class Assertion:
    """`result[got]` of the failing call should equal `scale * result[expected]` of a sound one.

    If `expected` is None, the result should only be free of NaN. If `has_nan`, even a sound result
    may hold NaN or infinities, which are left out.
    """

    result: str
    got: str = ""
    expected: str | None = ""
    scale: float = 1
    rtol: float = 0
    has_nan: bool = False

    def source(self, got: str, expected: str) -> str:
        """Return the statement, given the variables that hold the whole result of each call."""
        got += self.got
        if self.expected is None:
            return f"assert ({got} == {got}).all()  # No NaN."
        expected += self.expected
        if self.scale != 1:
            expected += f" * {self.scale:.6g}"
        if self.has_nan:
            finite = f"[abs({expected}) < numpy.inf]"
            got, expected = got + finite, f"({expected}){finite}"
        if not self.rtol:
            return f"assert ({got} == {expected}).all()"
        return f"assert abs({got} - {expected}).max() <= {self.rtol:.2g} * abs({expected}).max()"


def choose(variation: Variation, differences: Sequence[Difference]) -> list[Assertion]:
    """Assert on what was wrong. With no difference, as after a fault, assert on every result.

    The same stray access may not fault in a script.
    """
    oracle = variation.oracle
    found = [_for_difference(variation, each) for each in differences]
    if not differences:
        sure = [name for name in oracle.nan_free if name not in oracle.name2doubt]
        found = [_on_values(variation, name, None) for name in sorted(sure)]
    return list(dict.fromkeys(filter(None, found)))[:_MOST_ASSERTIONS]


def _for_difference(variation: Variation, difference: Difference) -> Assertion | None:
    name = difference.name
    if difference.kind is Wrong.CHANGED:  # It is compared with what a sound call leaves there.
        return Assertion(name)
    is_whole = not isinstance(variation.reading, LastRows)
    is_nan = difference.kind is Wrong.POISON and difference.source is None
    if is_nan and is_whole and name in variation.oracle.nan_free:
        return Assertion(name, expected=None)
    return _on_values(variation, name, difference)


def _on_values(variation: Variation, name: str, difference: Difference | None) -> Assertion | None:
    expected = variation.oracle.name2expected.get(name)
    has_nan = name not in variation.oracle.nan_free
    if isinstance(expected, Same) and expected.reference.size:
        reading, shape = variation.reading, expected.reference.shape
        # A result with as many rows as the table may have been shifted with it.
        is_shifted = isinstance(reading, LastRows) and reading.size in shape
        got = f"[{', '.join(f'-{size}:' for size in shape)}]" if is_shifted else ""
        return Assertion(name, got, rtol=expected.tolerance.rtol, has_nan=has_nan)
    if not isinstance(expected, Repeated) or not expected.relation.reference.size:
        return None
    relation = expected.relation
    if difference and difference.position is not None and difference.source is not None:
        wrong, source = difference.position, difference.source
    elif relation.is_local:
        wrong = source = (-1,) * len(relation.reference.shape)
    else:
        return None
    got, wanted = _index(wrong, relation.periods), _index(source, relation.periods)
    scale = relation.scale(expected.repeats)
    return Assertion(name, got, wanted, scale, relation.tolerance.rtol, has_nan)


def _index(position: tuple[int, ...], axes: Collection[int]) -> str:
    """Return source text that picks the slice at `position` along `axes`."""
    parts = [str(i) if axis in axes else ":" for axis, i in enumerate(position)]
    return f"[{', '.join(parts[: max(axes) + 1])}]" if axes else ""
