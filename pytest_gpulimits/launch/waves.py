"""A device's wave size: who has asked for it, and another size for the emulator to run with."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

Line = tuple[str, int]  # A file, and a line number.


class WaveSize:
    """The number of lanes in a wave.

    Code that has asked for it may rightly give other results with another, or may have kept the
    first answer. So each question is noted.

    Attributes:
        lanes: The size, for the plugin's own use.
        _line2phases: For each line that has asked, the values that PYTEST_CURRENT_TEST had, such
            as "test_a.py::test_b (call)". That is "" outside a test.
    """

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self._line2phases: dict[Line, set[str]] = {}

    def tell(self, path: str, line: int) -> int:
        """Return the size to the code at that line."""
        self._line2phases.setdefault((path, line), set()).add(_phase())
        return self.lanes

    def asked_at(self) -> Line | None:
        """Return a line whose answer the running test may be using, if there is one."""
        found = (line for line, phases in self._line2phases.items() if _may_be_used(line, phases))
        return next(found, None)

    @contextmanager
    def changed(self, lanes: int) -> Iterator[None]:
        own, self.lanes = self.lanes, lanes
        try:
            yield
        finally:
            self.lanes = own


def _phase() -> str:
    return os.environ.get("PYTEST_CURRENT_TEST", "")


def _test_of(phase: str) -> str:
    return phase.rpartition(" ")[0]


def _may_be_used(line: Line, phases: set[str]) -> bool:
    """An earlier test's answer lives on only in a fixture or in a library's cache.

    Neither asks again in a second test.
    """
    if {"", _test_of(_phase())} & set(map(_test_of, phases)):
        return True
    first, *others = phases
    is_in_test_body = first.endswith("(call)") and line[0].endswith(first.partition("::")[0])
    return not (others or is_in_test_body)
