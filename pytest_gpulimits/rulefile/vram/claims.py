"""Read the sizes that a rule file claims, and find those that apply to some tests."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...exceptions import InputError
from ...hardware.specs.sizes import GIB, parse_size
from ..match import Matcher, Pattern, read_patterns, split_id

# The reason that marks a rule as one that `gpulimits rules` wrote, and may change.
MEASURED = "measured peak"


class Claim(NamedTuple):
    """One pattern of the vram rule at `position`.

    `nbytes` is None for "all", and for a rule that only says what to do when memory runs out.
    """

    position: int
    pattern: Pattern
    nbytes: int | None
    measured: bool


class Claims:
    """The claims of a rule file.

    - `all`: every claim, in the file's order. Of those that match a test, the last applies.
    - `_function2claims`: the patterns that name a function in full, and then some of its cases.
    - `_wide`: the patterns with a wildcard in their path or their function's name.
    """

    def __init__(self, tables: Sequence[Mapping[str, Any]]) -> None:
        self.all = _read_claims(tables)
        self._matcher = Matcher([claim.pattern for claim in self.all])
        self._function2claims: dict[str, list[Claim]] = defaultdict(list)
        self._wide: list[Claim] = []
        for claim in self.all:
            function, parameters = split_id(claim.pattern.literal)
            if parameters:
                self._function2claims[function].append(claim)
            elif claim.pattern.literal != claim.pattern.glob:
                self._wide.append(claim)

    def of_test(self, test_id: str) -> list[Claim]:
        """Return the claims that match a test, in the file's order."""
        return [self.all[position] for position in self._matcher.find(test_id)]

    def overlapping(self, pattern: Pattern) -> set[Claim]:
        """Return the claims that could match a test that `pattern` matches, known or not.

        `pattern` names one test, a function, or some of a function's cases.
        """
        if pattern.exact:
            return set(self.of_test(pattern.text))
        function, _ = split_id(pattern.literal)
        cases = self._function2claims.get(function, ())
        return {
            *self.of_test(function),
            *(claim for claim in cases if _may_share_a_case(claim.pattern, pattern)),
            *(claim for claim in self._wide if _may_match_a_case(claim.pattern, function)),
        }


def _may_share_a_case(one: Pattern, other: Pattern) -> bool:
    """Patterns within one function have no case in common if they begin or end differently."""
    if not (one.literal.startswith(other.literal) or other.literal.startswith(one.literal)):
        return False
    shorter, longer = sorted((re.split(r"[*?]", each.glob)[-1] for each in (one, other)), key=len)
    return longer.endswith(shorter) or not (shorter.endswith("]") and longer.endswith("]"))


def _may_match_a_case(pattern: Pattern, function: str) -> bool:
    """A wildcard may run on into the parameters, but a part with "::" belongs to the function."""
    start, *parts = re.split(r"[*?]", pattern.glob.partition("[")[0])
    return function.startswith(start) and all(part in function for part in parts if "::" in part)


def _read_claims(tables: Sequence[Mapping[str, Any]]) -> list[Claim]:
    claims = []
    for position, table in enumerate(tables):
        try:
            if table.get("vram", False) is not False:
                nbytes = _size(table)
                measured = nbytes is not None and is_measured(table)
                claims += [Claim(position, p, nbytes, measured) for p in read_patterns(table)]
        except InputError as error:
            raise InputError(f"rule {position + 1}: {error}") from None
    return claims


def is_measured(table: Mapping[str, Any]) -> bool:
    """Return whether `gpulimits rules` wrote this rule. One with any other key is the user's."""
    return set(table) - {"tests", "ids"} == {"vram", "reason"} and table["reason"] == MEASURED


def _size(table: Mapping[str, Any]) -> int | None:
    vram = table["vram"]
    vram = vram[0] if isinstance(vram, list) and vram else vram
    if isinstance(vram, str):
        return None if vram.strip().lower() == "all" else parse_size(vram)
    for key, unit in (("bytes", 1), ("gib", GIB)):
        if isinstance(number := table.get(key), int | float) and 0 <= number < 2**64:
            return int(number * unit)
    if vram is True and table.get("oom") == "skip":
        return None
    raise InputError('vram must be a size, as in vram = "16 GiB"')
