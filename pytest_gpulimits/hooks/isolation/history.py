"""The events that a session reports, and the history that they add up to."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ...launch.current import Rerun

Phase = Literal["setup", "call", "teardown"]

# A test that keeps asking for a new process must end some time.
MOST_RERUNS = 50


class Key(NamedTuple):
    """Identifies a test across processes. Ids alone may repeat, or change places."""

    nodeid: str
    parameters: str  # A digest of their values.
    is_gpu_test: bool


class Started(NamedTuple):
    """The session has collected. `keys` is None in xdist's controller, which runs no test."""

    keys: list[Key] | None


class Began(NamedTuple):
    """A test has begun. `position` is its place in the first session's collection."""

    position: int


class Entered(NamedTuple):
    phase: Phase


class Clock(NamedTuple):
    """Controls the running test's --gpu-timeout. Only a GPU test sends "restart"."""

    action: Literal["restart", "stop", "pause", "resume"]


class Reported(NamedTuple):
    """A test report, serialized by pytest."""

    data: dict[str, Any]


class Warned(NamedTuple):
    message: str
    category: tuple[str, str]  # Its module and its name.
    filename: str
    lineno: int


class Saved(NamedTuple):
    """A piece of a plugin's state, for later sessions. A later value replaces an earlier one."""

    name: tuple[str, object]
    value: Any


class IfKilled(NamedTuple):
    """If the process dies, run the test again with this note. None withdraws that."""

    note: object


class Ended(NamedTuple):
    """The running test has been reported in full."""


class HandedOver(NamedTuple):
    """The session stops, and the running test is to begin again in a new one."""

    rerun: Rerun | None
    advice: list[str]


class Problem(NamedTuple):
    """An error that belongs to no test. The next session reports it, so that the run fails."""

    text: str


class Finishing(NamedTuple):
    """The session will run no more tests."""


class Died(NamedTuple):
    """Added by the supervisor. `captured` is the test's unreported stdout and stderr."""

    cause: str
    stack: str
    captured: list[str]
    timed_out: bool

    def sections(self, phase: Phase) -> list[tuple[str, str]]:
        """Return the captured output as the sections of a report."""
        streams = zip(("stdout", "stderr"), self.captured, strict=False)
        return [(f"Captured {stream} {phase}", text) for stream, text in streams if text]


@dataclass
class Attempt:
    """One run of one test.

    phase: the last one that it entered, if any.
    began: when it entered that phase, in seconds since the epoch.
    logged: its reports and warnings so far.
    rerun, reruns: the note that the attempt before left for it, and how many came before.
    advice: warnings that the attempt before could not show.
    earlier_setup: an earlier attempt's report of its set-up, for a run that ends before this one's.
    if_killed: the note to run it again with, if its process dies.
    death: how its process died, which the next session reports as its failure.
    """

    position: int
    is_gpu_test: bool = False
    phase: Phase | None = None
    began: float = 0
    logged: list[Reported | Warned] = field(default_factory=list)
    rerun: Rerun | None = None
    reruns: int = 0
    advice: list[str] = field(default_factory=list)
    earlier_setup: Reported | None = None
    if_killed: object = None
    death: Died | None = None

    def reports(self) -> list[Reported]:
        return [event for event in self.logged if isinstance(event, Reported)]

    def again(self, rerun: Rerun | None, advice: list[str]) -> "Attempt":
        """Return the next attempt. This one's reports are dropped."""
        is_rerun = self.phase is not None or rerun is not None
        reruns = self.reruns + 1 if is_rerun else self.reruns
        setups = [each for each in self.reports() if each.data["when"] == "setup"]
        return Attempt(
            self.position,
            is_gpu_test=self.is_gpu_test or bool(rerun or advice),
            rerun=rerun or self.rerun,
            reruns=reruns,
            advice=advice,
            earlier_setup=setups[-1] if setups else self.earlier_setup,
        )


@dataclass
class RunHistory:
    """What the sessions of a run have done so far.

    keys: the tests that the first session collected, in order. None until it has.
    finished: the tests that are reported in full, in the order that they ran.
    current: the test that a session began and did not finish.
    saved: the state of plugins; see hooks/compat.py.
    problems: errors that no session has reported yet.
    cannot_run: if set, the next session collects nothing, and fails the remaining tests with this.
    interrupted: the user has stopped the run, so the next session only writes the reports.
    """

    keys: list[Key] | None = None
    finished: list[Attempt] = field(default_factory=list)
    current: Attempt | None = None
    saved: dict[tuple[str, object], Any] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    cannot_run: str | None = None
    interrupted: bool = False

    def add(self, event: object, now: float) -> None:
        current = self.current
        match event:
            case Started(keys) if self.keys is None:
                self.keys = keys
            case Began(position):
                self.problems = []  # The session reports them with its first test.
                if current is None or current.position != position:
                    self.current = Attempt(position)
            case Saved(name, value):
                self.saved[name] = value
            case Problem(text):
                self.problems.append(text)
            case Died(cause, stack) if current is None:
                self.problems.append(f"{cause} between two tests\n\n{stack}".strip())
            case _ if current:
                self._add_to_test(current, event, now)

    def _add_to_test(self, current: Attempt, event: object, now: float) -> None:
        match event:
            case Entered(phase):
                current.phase, current.began = phase, now
            case Clock("restart"):
                current.is_gpu_test = True
            case Reported() | Warned():
                current.logged.append(event)
            case IfKilled(note):
                current.if_killed = note
            case Ended():
                self.finished.append(current)
                self.current = None
            case HandedOver(rerun, advice):
                self.current = current.again(rerun, advice)
            case Died() if current.if_killed is not None and current.reruns < MOST_RERUNS:
                rerun = Rerun(current.if_killed, event.cause, event.timed_out, event.stack)
                self.current = current.again(rerun, [])
            case Died():
                current.death = current.death or event
