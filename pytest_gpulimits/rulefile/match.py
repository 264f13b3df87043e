"""Match test ids against a rule file's patterns."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ..exceptions import InputError

# Where the id of a directory, file, class or function ends within the ids of the tests below it.
_BOUNDARY = re.compile(r"(?=/|::|\[|\Z)")


class Pattern:
    """One entry of a rule's `tests` or, if `exact`, of its `ids`.

    An entry of `tests` is a test's id, or that of a directory, file, class or function above it,
    and * and ? in it are wild. An entry of `ids` matches the one id that equals it.

    - `text`: as the user wrote it.
    - `glob`: the same, with its path as pytest writes paths in ids.
    - `literal`: the part of `glob` before its first wildcard.
    """

    __slots__ = ("exact", "glob", "literal", "text")

    def __init__(self, text: str, *, exact: bool = False) -> None:
        self.text = self.glob = self.literal = text
        self.exact = exact
        if not exact:
            path, separator, rest = text.strip().partition("::")
            glob = re.sub(r"^(\./)+", "", path.replace("\\", "/")).rstrip("/") + separator + rest
            self.glob = "*" if glob == "." else glob
            self.literal = re.split(r"[*?]", self.glob)[0]

    def may_match_within(self, path: str) -> bool:
        """Return whether this could match a test in the file or directory `path`."""
        return path.startswith(self.literal) or self.literal.startswith(path)


def read_patterns(table: Mapping[str, Any]) -> tuple[Pattern, ...]:
    """Return the patterns of a [[rule]] table, or raise InputError."""
    patterns = []
    for key in ("tests", "ids"):
        given = table.get(key, [])
        texts = given if isinstance(given, list) else [given]
        if not all(isinstance(text, str) and text.strip() for text in texts):
            raise InputError(
                f'{key} must be an id or a list of ids, as in {key} = "tests/test_a.py::test_b"'
            )
        patterns += [Pattern(text, exact=key == "ids") for text in texts]
    if not patterns:
        raise InputError('it must name its tests, as in tests = "tests/test_a.py::test_b*"')
    return tuple(patterns)


class Matcher:
    """Finds the patterns that match an id, without trying each of them.

    - `_id2positions`: the positions of the exact patterns.
    - `_parent2positions`: those of the other patterns that have no wildcard.
    - `_parent2globs`: those with a wildcard, each with its longest plain part, which is quicker to
      look for, and its regular expression. They are filed under the last directory, file, class or
      function that they name in full, or under "".
    """

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        self._id2positions: dict[str, list[int]] = defaultdict(list)
        self._parent2positions: dict[str, list[int]] = defaultdict(list)
        self._parent2globs: dict[str, list[tuple[int, str, re.Pattern[str]]]] = defaultdict(list)
        for position, pattern in enumerate(patterns):
            if pattern.exact:
                self._id2positions[pattern.text].append(position)
            elif pattern.literal == pattern.glob:
                self._parent2positions[pattern.glob].append(position)
            else:
                # fnmatch's expressions never backtrack exponentially. The last two characters
                # anchor the end.
                expression = fnmatch.translate(pattern.glob.replace("[", "[[]"))[:-2]
                *_, parent, _ = ["", *_parents(pattern.literal)]
                part = max(re.split(r"[*?]", pattern.glob), key=len)
                self._parent2globs[parent].append(
                    (position, part, re.compile(expression + _BOUNDARY.pattern))
                )

    def find(self, nodeid: str) -> list[int]:
        """Return the positions of the patterns that match, in order."""
        parents = _parents(nodeid)
        found = list(self._id2positions.get(nodeid, ()))
        for parent in parents:
            found += self._parent2positions.get(parent, ())
        for parent in {"", *parents}:
            globs = self._parent2globs.get(parent, ())
            found += [n for n, part, glob in globs if part in nodeid and glob.match(nodeid)]
        return sorted(found)


def split_id(test_id: str) -> tuple[str, str]:
    """Return a test's function, and its parameters in their brackets."""
    path, separator, rest = test_id.partition("::")
    name, bracket, parameters = rest.partition("[")
    return path + separator + name, bracket + parameters


def _parents(nodeid: str) -> list[str]:
    """Return the ids of all that lies above a test, outermost first, and then its own."""
    return [nodeid[: boundary.start()] for boundary in _BOUNDARY.finditer(nodeid)]
