"""What the fence leaves for a test's next attempt, when it runs the test again in a new process.

An attempt leaves one note. Both the fence and `gpu_check` may need several attempts at one test, so
the fence's note carries that of the checks. Otherwise each would make the other start again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

from ...launch import current
from ...launch.current import PytestRun, Rerun


class FenceNote(NamedTuple):
    """What earlier attempts have learnt. The first attempt has the defaults.

    finding: what the fence found, which this attempt traces to its culprit.
    uses_triton: whether Triton and torch had been imported by then.
    obstacle: why this attempt must run unfenced.
    aligned: whether this attempt's arrays must be aligned as cudaMalloc's are.
    suspects: the comparisons that may have compared poison. See arrays/fence/unwritten.py.
    checks: what the test's checks get as their previous attempt.
    in_check: whether a check was running, which then answers for the process's death.
    """

    finding: str | None = None
    uses_triton: bool = False
    obstacle: str | None = None
    aligned: bool = False
    suspects: tuple[int, ...] = ()
    checks: Rerun | None = None
    in_check: bool = False


def read_note(attempt: Rerun | None) -> FenceNote:
    """Return the note for this attempt, with the death of the one before, if that was killed."""
    if attempt is None:
        return FenceNote()
    note = attempt.note
    if not isinstance(note, FenceNote):
        return FenceNote(checks=attempt)
    if note.in_check and note.checks:
        return note._replace(checks=attempt._replace(note=note.checks.note), in_check=False)
    return note._replace(finding=note.finding or attempt.death)


class _RunForChecks:
    """The pytest run, as a check sees it in a fenced test: its notes go inside the fence's."""

    def __init__(self, run: PytestRun, note: FenceNote) -> None:
        self._run, self._note = run, note

    def __getattr__(self, name: str) -> Any:
        return getattr(self._run, name)

    def previous_attempt(self) -> Rerun | None:
        return self._note.checks

    def rerun_in_new_process(self, note: object) -> None:
        self._run.rerun_in_new_process(self._carrying(note))

    def rerun_if_killed(self, note: object) -> None:
        self._run.rerun_if_killed(None if note is None else self._carrying(note))

    def _carrying(self, note: object) -> FenceNote:
        return self._note._replace(checks=Rerun(note, None), in_check=True)


@contextmanager
def carrying_notes_of_checks(note: FenceNote) -> Iterator[None]:
    """Within the block, a rerun that a check asks for keeps the fence's note too."""
    run = current.runs[-1]
    if isinstance(run, _RunForChecks):  # One check has called another.
        yield
        return
    current.runs[-1] = cast(PytestRun, _RunForChecks(run, note))
    try:
        yield
    finally:
        current.runs[-1] = run
