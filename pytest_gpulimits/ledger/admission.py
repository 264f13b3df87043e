"""Who may run: a pure state machine. Each process has one entry, and steps only its own.

    IDLE -> WAITING <-> STUCK
              |           |
              +> RUNNING <+ -> IDLE

- Never overcommits: an entry starts RUNNING only if all its claims fit beside the running ones, and
  beside what is held without a claim.
- Never deadlocks: an entry takes all its claims in one step, and the oldest WAITING one is held
  back by running entries alone.
- Never starves: an entry overtakes a WAITING one only if that would still fit beside all that have
  overtaken it. So a waiter runs as soon as those that came before it have ended.

An entry is STUCK if it would not fit even with nothing running. It holds nobody back, since the
memory that it lacks may be a fixture's, which only more tests will free. Its owner may give up.
"""

import enum
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any


class State(str, enum.Enum):
    IDLE = "idle"
    WAITING = "waiting"
    STUCK = "stuck"
    RUNNING = "running"


@dataclass(frozen=True)
class Stake:
    """One process's part in one memory: a device's, or the host's. All figures are bytes."""

    size: int
    cap: int  # What --gpu-memory leaves of the size.
    claim: int = 0
    whole: bool = False
    kept: int = 0  # By fixtures and pools, between tests.
    context: int = 0
    has_context: bool = False  # If not, it is about to make one.
    foreign: int = 0  # What programs outside the ledger hold, as far as this process knows.


@dataclass(frozen=True)
class Entry:
    run: str
    state: State = State.IDLE
    ticket: int = 0
    stakes: Mapping[str, Stake] = field(default_factory=dict)
    test: str = ""
    pid: int = 0


def ask(me: Entry, others: Iterable[Entry]) -> Entry:
    """Join the queue at its end."""
    return replace(me, state=State.WAITING, ticket=1 + max((e.ticket for e in others), default=0))


def step(me: Entry, others: Sequence[Entry], free: Mapping[str, int]) -> Entry:
    """The next state of an entry that has asked. `free` holds what could be measured just now."""
    running = [other for other in others if other.state is State.RUNNING]
    stakes = {
        key: replace(stake, foreign=_least_foreign(key, stake, others, running, free))
        for key, stake in me.stakes.items()
    }
    if lacking(replace(me, stakes=stakes), others):
        return replace(me, stakes=stakes, state=State.STUCK)
    # A running test may not have taken its memory yet, so trust what was seen before it started.
    for key, stake in stakes.items():
        seen = (rival.foreign for rival in _stakes(key, running) if rival.claim)
        stakes[key] = replace(stake, foreign=max([stake.foreign, *seen]))
    me = replace(me, stakes=stakes)
    fits = all(_fits(key, stake, running, others) for key, stake in stakes.items())
    waiters = (e for e in others if e.state is State.WAITING and e.ticket < me.ticket)
    may_run = fits and not any(_would_delay(me, waiter, others) for waiter in waiters)
    return replace(me, state=State.RUNNING if may_run else State.WAITING)


def run_alone(me: Entry, foreign: Mapping[str, int]) -> Entry | None:
    """`ask` and `step` in one, in an empty ledger. None unless it fits beside `foreign`."""
    stakes = dict(me.stakes)
    for key, stake in me.stakes.items():
        if stake.claim:
            if key not in foreign:
                return None
            stakes[key] = replace(stake, foreign=foreign[key])
            if not _fits(key, stakes[key], (), ()):
                return None
    return Entry(me.run, State.RUNNING, 1, stakes, me.test, me.pid)


def release(me: Entry) -> Entry:
    stakes = {
        key: replace(stake, claim=0, whole=False) if stake.claim or stake.whole else stake
        for key, stake in me.stakes.items()
    }
    return Entry(me.run, State.IDLE, me.ticket, stakes, "", me.pid)


def lacking(me: Entry, others: Sequence[Entry]) -> dict[str, int]:
    """The memories that would be too full even with nothing running, and the room in each."""
    return {
        key: max(0, _room(key, stake, others) + stake.kept)
        for key, stake in me.stakes.items()
        if not _fits(key, stake, [], others)
    }


def lacking_for_good(me: Entry, others: Sequence[Entry]) -> dict[str, int]:
    """As `lacking`, counting only the contexts of this run, which last as long as it does."""
    peers = [_without(other, "kept") for other in others if other.run == me.run]
    return lacking(_without(me, "foreign"), peers)


def own_run_may_make_room(me: Entry, others: Sequence[Entry]) -> bool:
    """Whether a stuck entry lacks only what its peers keep, and those are still at work."""
    at_work = any(e.run == me.run and e.state is State.RUNNING for e in others)
    emptied = [_without(e, "kept") if e.run == me.run else e for e in others]
    return at_work and not lacking(me, emptied)


def _without(entry: Entry, figure: str) -> Entry:
    zero: dict[str, Any] = {figure: 0}
    return replace(entry, stakes={key: replace(s, **zero) for key, s in entry.stakes.items()})


def _stakes(key: str, entries: Iterable[Entry]) -> list[Stake]:
    return [entry.stakes[key] for entry in entries if key in entry.stakes]


def _least_foreign(
    key: str, mine: Stake, others: Sequence[Entry], running: list[Entry], free: Mapping[str, int]
) -> int:
    if key not in free:
        return 0
    held = sum(s.kept + s.context * s.has_context for s in (mine, *_stakes(key, others)))
    return max(0, mine.size - free[key] - held - sum(s.claim for s in _stakes(key, running)))


def _room(key: str, mine: Stake, others: Iterable[Entry]) -> int:
    """What there is for all claims together."""
    everyone = mine, *_stakes(key, others)
    physical = mine.size - mine.foreign - sum(stake.context for stake in everyone)
    return min(mine.cap, physical) - sum(stake.kept for stake in everyone)


def _fits(key: str, mine: Stake, beside: Iterable[Entry], others: Iterable[Entry]) -> bool:
    rivals = _stakes(key, beside)
    if rivals and (mine.whole or any(rival.whole for rival in rivals)):
        return False
    claimed = sum(rival.claim for rival in rivals)
    # A process never waits for itself. Its own pool may serve the claim or not, so it goes alone.
    room = _room(key, mine, others) + (0 if claimed else mine.kept)
    return not mine.claim or mine.claim + claimed <= room


def _would_delay(me: Entry, waiter: Entry, others: Sequence[Entry]) -> bool:
    rest = [me, *(other for other in others if other is not waiter)]
    overtakers = [me, *(e for e in others if e.state is State.RUNNING and e.ticket > waiter.ticket)]
    return any(
        not _fits(key, theirs, overtakers, rest)
        for key, theirs in waiter.stakes.items()
        if (mine := me.stakes.get(key)) and (mine.whole or theirs.whole or mine.claim)
    )
