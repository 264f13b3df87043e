"""What a check remembers across a fault, after which its test starts again in a new process.

The new process replays the check from its start, and takes the runs that are listed here as done.
"""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ...exceptions import caller
from ...launch import current
from ..oracles.oracle import Comparison
from ..trials import Trial
from . import stacks
from .outcome import Outcome, Status
from .variation import TIME_LIMIT

PREPARING = "rehearsing and compiling"  # In the place of a run's key. No run is to blame then.


@dataclass
class Journal:
    """One check's progress. The journals of a test's checks are its note for the next process.

    Attributes:
        number: Which of the test's checks this is, from 0.
        key2death: The outcome of each run that ended a process, or hung.
        key2done: The outcome of each other run, without its values, and what its oracle found.
            Each is pickled once, as the journal is sent to the supervisor before every run.
        failures: The trials that have failed, by their probe and series. The new process may have
            drawn another example, and so not ask for the same runs.
        shown: The trials' lines that have been printed, which the new process leaves out.
        running: The key of the run that is under way.
        may_rehearse: False once a rehearsal of the op has cost a process.
    """

    number: int = 0
    key2death: dict[str, Outcome] = field(default_factory=dict)
    key2done: dict[str, bytes] = field(default_factory=dict)
    failures: dict[tuple[str, str], Trial] = field(default_factory=dict)
    shown: set[str] = field(default_factory=set)
    running: str | None = None
    may_rehearse: bool = True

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
                if journal.running == PREPARING:
                    journal.may_rehearse = False
                elif journal.running and previous.death:
                    journal.key2death[journal.running] = _death(previous)
                journal.running = None
        place = caller(), signature
        log.begun.append(place)
        new = cls(len(log.begun) - 1)
        found: Journal = log.journals.setdefault((place, log.begun.count(place)), new)
        return found

    def note(self, key: str, outcome: Outcome, comparison: Comparison) -> None:
        self.key2done[key] = pickle.dumps((outcome.without_values(), comparison))

    def done(self, key: str) -> tuple[Outcome, Comparison] | None:
        return pickle.loads(self.key2done[key]) if key in self.key2done else None

    @contextmanager
    def surviving(self, key: str) -> Iterator[None]:
        """If the process is killed inside the block, the next one finds that in `key2death`."""
        self.running = key
        current.rerun_if_killed(current.check_log().journals)
        try:
            yield
        finally:
            self.running = None
            current.rerun_if_killed(None)

    def restart(self) -> None:
        """Run the test again in a new process. Return if that cannot be done."""
        current.rerun_in_new_process(current.check_log().journals)


def _death(previous: current.Rerun) -> Outcome:
    return Outcome(
        Status.TIMEOUT if previous.timed_out else Status.FAULT,
        f"the op's process dies: {previous.death}",
        tuple(stacks.notes(previous.stack)),
        fatal=True,
        seconds=current.timeout() or TIME_LIMIT,
    )
