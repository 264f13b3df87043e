"""What a check remembers across a fault, after which its test starts again in a new process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ...exceptions import caller
from ...launch import current
from ..oracles.results import Outcome
from . import stacks


@dataclass
class Journal:
    """One check's progress. The journals of a test's checks are its note for the next process.

    Attributes:
        deaths: The outcome of each run that ended a process, by the run's key.
        progress: What each probe has done so far, under keys of its own.
        running: The key of the run that is under way.
    """

    deaths: dict[str, Outcome] = field(default_factory=dict)
    progress: dict[str, Any] = field(default_factory=dict)
    running: str | None = None

    @classmethod
    def open(cls, signature: str) -> "Journal":
        """Return the journal of the check that is starting: a new one, unless this is a rerun.

        A test may call many checks. A check is known by its line, its `signature`, and how many
        such checks the test has called before.
        """
        log, previous = current.check_log(), current.previous_attempt()
        if not log.journals and previous and isinstance(previous.note, dict):
            log.journals.update(previous.note)
            for journal in log.journals.values():
                if journal.running and previous.death:
                    journal.deaths[journal.running] = Outcome(
                        fault=f"the op's process dies: {previous.death}",
                        fatal=True,
                        timed_out=previous.timed_out,
                        notes=stacks.notes(previous.stack),
                    )
                journal.running = None
        log.begun.append(place := (caller(), signature))
        found: Journal = log.journals.setdefault((place, log.begun.count(place)), cls())
        return found

    @contextmanager
    def surviving(self, key: str) -> Iterator[None]:
        """If the process is killed inside the block, the next one finds that in `deaths`."""
        self.running = key
        current.rerun_if_killed(current.check_log().journals)
        try:
            yield
        finally:
            self.running = None
            current.rerun_if_killed(None)

    def restart(self, key: str, outcome: Outcome) -> None:
        """Note a run's fault, and run the test again in a new process. Return if that cannot be."""
        self.deaths[key] = outcome
        current.rerun_in_new_process(current.check_log().journals)
