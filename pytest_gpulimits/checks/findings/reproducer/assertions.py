"""Choose what a reproducer asserts, so that it fails for the bug and passes for its fix.

Expected values that come from another run are computed again by the script, since the bug may have
spoilt that run too. Only values that no call of the script can give are saved with it.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ...oracles.difference import Difference, Wrong
from ...oracles.reached import Reached
from ...oracles.repeat import Repeated
from ...oracles.results import Result
from ...oracles.same import Same
from ...run.outcome import Status
from ...run.reading import LastRows
from ...run.variation import PastRun
from ...steps import Observation
from . import helpers
from .calling import BEFORE, can_call
from .script import Script

_MOST_RESULTS = 8


@dataclass
class Assertions:
    """The statements, and what they need of the script's calls.

    Attributes:
        got: The results that they use of the failing call.
        copied: The arguments that they compare with what those held before it.
        source: The run that gives the expected values, if they use one.
        name2expression: The results that they use of that run, and how it gives each.
    """

    script: Script
    failed: Observation
    reference: object
    lines: list[str] = field(default_factory=list)
    got: list[str] = field(default_factory=list)
    copied: list[str] = field(default_factory=list)
    source: PastRun | None = None
    name2expression: dict[str, str] = field(default_factory=dict)

    def choose(self) -> None:
        """Assert on what was wrong. After a fault, assert on several results.

        The same stray access may not fault in a script.
        """
        oracle, differences = self.failed.variation.oracle, self.failed.verdict.differences
        if differences:
            self._on_difference(differences[0])
        elif self.failed.outcome.status is not Status.BROKEN:
            mode, known = self.failed.variation.mode, {*oracle.name2expected, *oracle.nan_free}
            absent = {f"{name}.grad" for name in mode.frozen}
            absent |= {name for name in known if name.endswith(".grad") and not mode.upstream}
            sure = known - absent - oracle.name2doubt.keys()
            names = sorted(sure, key=lambda name: (name.endswith(".grad"), name))
            for name in names[:_MOST_RESULTS]:
                self._on_values(name, None)

    def _result(self, name: str) -> str:
        self.got.append(name)
        return f"got[{name!r}]"

    def _on_difference(self, difference: Difference) -> None:
        name, variation = difference.name, self.failed.variation
        if difference.kind is Wrong.MISSING:
            self.lines.append(f"assert {self._result(name)} is not None, 'a result is missing'")
        elif difference.kind is Wrong.CHANGED:
            self.copied.append(name)
            now, before = self._result(name), f"got[{BEFORE.format(name)!r}]"
            is_same = f"(({now} == {before}) | ({before} != {before})).all()"
            self.lines.append(f"assert {is_same}, 'the op has changed its argument'")
        elif difference.is_certain and difference.position is not None:
            is_whole = self._is_nan_free(name) and not isinstance(variation.reading, LastRows)
            self._without_nan(
                name, "" if is_whole or not difference.position else str(list(difference.position))
            )
        elif self.failed.outcome.is_ok:
            self._on_values(name, difference)

    def _is_nan_free(self, name: str) -> bool:
        oracle = self.failed.variation.oracle
        return name in oracle.nan_free and not oracle.has_other_data

    def _without_nan(self, name: str, index: str = "") -> None:
        got = self._result(name) + index
        self.script.define(helpers.HAS_NAN)
        self.lines.append(f"assert not has_nan({got}), 'NaN: unwritten, or from outside'")

    def _on_values(self, name: str, difference: Difference | None) -> None:
        variation = self.failed.variation
        expected = variation.oracle.name2expected.get(name)
        # Without the shapes of its results, the script starts from another gradient than the check.
        is_comparable = not name.endswith(".grad") or ends_of(self.failed) is not None
        if isinstance(expected, Reached):
            got = self._result(name)
            self.lines.append(f"assert ({got} != {got}).any(), 'the NaN does not reach it'")
        elif isinstance(expected, Same) and is_comparable:
            self._same(name, expected, difference)
        elif isinstance(expected, Repeated) and is_comparable:
            self._repeated(name, expected, difference)
        elif name in variation.oracle.nan_free and not isinstance(variation.reading, LastRows):
            self._without_nan(name)

    def _same(self, name: str, same: Same, difference: Difference | None) -> None:
        reference, reading = same.reference, self.failed.variation.reading
        # A result with as many rows as the table may have been shifted with it.
        is_shifted = isinstance(reading, LastRows) and reading.size in reference.shape
        index = f"[{', '.join(f'-{size}:' for size in reference.shape)}]" if is_shifted else ""
        if self._can_compute(reference):
            wanted = f"host(expected[{name!r}])"
            for axis, rows in reference.taken:
                wanted += f".take({self.script.values('rows', rows)}, {axis})"
            if reference.scale != 1:
                wanted += f" * {reference.scale!r}"
        else:
            wanted = self.script.values(f"{name} expected", reference.values)
        rtol, atol = (same.margin * each for each in same.tolerance)
        tolerances = f"rtol={rtol:.3g}, atol={self._atol(name, same, atol, difference)}"
        share = f", share={same.share}" if same.share else ""
        self._check(self._result(name) + index, wanted, tolerances + share)

    def _atol(self, name: str, same: Same, atol: float, difference: Difference | None) -> str:
        """Give all values the largest leeway of any, unless that might hide the wrong one."""
        most = 0 if same.leeway is None else float(np.max(same.leeway, initial=0))
        least_error = difference.error * same.tolerance.atol if difference else np.inf
        if same.leeway is None or (atol + 2 * most < least_error and not same.share):
            return f"{atol + most:.3g}"
        with np.errstate(all="ignore"):
            each = np.nan_to_num(np.asarray(atol + same.leeway, np.float32))
        return self.script.values(f"{name} atol", each)

    def _repeated(self, name: str, expected: Repeated, difference: Difference | None) -> None:
        """Compare one slice of a large result: the wrong one, or else the last."""
        relation, reference = expected.relation, expected.relation.reference
        if difference and difference.position is None:
            self.lines.append(f"assert tuple({self._result(name)}.shape) == {expected.shape}")
            return
        if not (reference.size and 0 not in expected.shape and self._can_compute(reference)):
            return
        wrong = (-1,) * len(reference.shape)
        source = expected.source_of(tuple(size - 1 for size in expected.shape))
        if difference and difference.position is not None and difference.source is not None:
            wrong, source = difference.position, difference.source
        axes = {*relation.periods, *reference.indices}
        scale = relation.scale(expected.repeats)
        wanted = f"host(expected[{name!r}]{_index(source, axes)})"
        if scale != 1:
            wanted += f" * {scale!r}"
        rtol, atol = (expected.margin * each for each in relation.tolerance)
        tolerances = f"rtol={max(rtol, 1e-9):.3g}, atol={atol * scale:.3g}"
        self._check(self._result(name) + _index(wrong, axes), wanted, tolerances)

    def _can_compute(self, result: Result) -> bool:
        """Whether the script's one sound call can give that result. If so, ask it to."""
        run = result.run
        if not isinstance(run, PastRun) or (self.source and self.source.key != run.key):
            return False
        if run.mode.reference_gives is not None and not can_call(self.reference):
            return False
        self.source = run
        self.name2expression[result.name] = result.expression or result.name
        return True

    def _check(self, got: str, wanted: str, tolerances: str) -> None:
        self.script.define(helpers.HOST)
        self.script.define(helpers.CHECK)
        self.lines.append(f"check(host({got}), {wanted}, {tolerances})")


def ends_of(failed: Observation) -> Mapping[str, Result] | None:
    """Return the results that the backward pass starts from. None if their shapes are not known.

    A run that has not returned would have given the shapes that its oracle expects.
    """
    if failed.outcome.is_ok:
        return failed.outcome.name2end
    name2end: dict[str, Result] = {}
    name2expected = failed.variation.oracle.name2expected
    reading = failed.variation.reading
    for expected in name2expected.values():
        if not isinstance(expected, Same | Repeated):
            continue
        reference = (
            expected.reference if isinstance(expected, Same) else expected.relation.reference
        )
        if isinstance(reference.run, PastRun) and reference.name in reference.run.name2end:
            if isinstance(reading, LastRows) and reading.size in reference.shape:
                return None  # It may have been shifted with the table.
            shape = reference.shape if isinstance(expected, Same) else expected.shape
            name2end[reference.name] = replace(reference, shape=shape, expression="")
            if name2end.keys() == reference.run.name2end.keys():
                return name2end
    return None


def _index(position: tuple[int, ...], axes: Collection[int]) -> str:
    """Return source text that picks the slice at `position` along `axes`."""
    parts = [str(i) if axis in axes else ":" for axis, i in enumerate(position)]
    return f"[{', '.join(parts[: max(axes) + 1])}]" if axes else ""
