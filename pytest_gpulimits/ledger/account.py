"""One process's place in the ledger: it asks, waits its turn, and lets go."""

import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from . import admission
from .admission import Entry, Stake, State
from .store import Alone, Directory

# Set while a test holds a claim. A pytest that it starts works inside that claim, and so has a
# scope of its own: in the common one it could queue behind a test that waits for its parent.
SCOPE_VARIABLE = "PYTEST_GPULIMITS_CLAIM"

_POLL_SECONDS = 0.005
_STUCK_POLL_SECONDS = 0.05  # Each of these measures the device.

# How long a process that is alone in the ledger goes by one measurement. The driver may take a
# millisecond to answer, and another program may allocate the moment after it has, however often it
# is asked.
RECENT_SECONDS = 0.05


@dataclass(frozen=True)
class Refusal:
    key: str
    room: int
    for_good: bool  # The run's own contexts leave too little. Otherwise the memory is busy.


class Account:
    """`directories` are tried in turn, and `patience` is spent once, over all claims."""

    def __init__(self, directories: Sequence[Path], run: str, patience: float) -> None:
        self.complaints: list[str] = []
        self.is_alone = False  # As of the last claim.
        self._foreign: dict[str, int] = {}
        self._measured = -math.inf
        self._directories = list(directories)
        self._patience = patience
        self._scope = os.environ.get(SCOPE_VARIABLE, "")
        self._entry = Entry(run, pid=os.getpid())
        self._store: Directory | Alone = Alone()
        self._next_store(None)
        self.inner_scope = self._store.name

    def _next_store(self, error: OSError | None) -> None:
        self._store.close()
        while True:
            if error is not None:
                self.complaints.append(
                    f"the ledger {self._directories.pop(0)} cannot be used "
                    f"({error.strerror or error}), so memory is guarded for this "
                    f"{'run' if self._directories else 'process'} alone; "
                    "choose another with --gpu-ledger"
                )
            try:
                self._store = Directory(self._directories[0]) if self._directories else Alone()
                return
            except OSError as next_error:
                error = next_error

    def _update(
        self, change: Callable[[Entry, list[Entry]], Entry], *, look: bool = True
    ) -> list[Entry]:
        while True:
            store = self._store
            known = len(store.strangers)
            try:
                with store.locked():
                    others = store.others(self._scope) if look else []
                    self._entry = change(self._entry, others)
                    store.write(self._entry, self._scope)
            except OSError as error:
                self._next_store(error)
                continue
            if store.strangers and not known:
                self.complaints.append(
                    f"the ledger {self._directories[0]} holds files that are another user's or "
                    f"cannot be read, such as {min(store.strangers)}; they are ignored"
                )
            return others

    def claim_unmeasured(self, test: str, stakes: Mapping[str, Stake]) -> bool:
        """Succeeds only alone in the ledger, and if the test fits by a recent measurement."""
        recent = self._foreign if time.monotonic() - self._measured < RECENT_SECONDS else {}
        wanted = replace(self._entry, stakes=stakes, test=test)
        if not (self.is_alone and (running := admission.run_alone(wanted, recent))):
            return False
        self.is_alone = not self._update(lambda me, others: me if others else running)
        if self.is_alone:
            os.environ[SCOPE_VARIABLE] = self.inner_scope
        return self.is_alone

    def claim(
        self,
        test: str,
        stakes: Mapping[str, Stake],
        measure: Callable[[], Mapping[str, int]],
        on_wait: Callable[[Sequence[Entry]], None] = lambda others: None,
    ) -> Refusal | None:
        """Return once the test may run, or with the reason why it cannot."""

        def step(me: Entry, others: list[Entry]) -> Entry:
            if me.state is State.IDLE:
                me = admission.ask(replace(me, stakes=stakes, test=test), others)
            blind = admission.step(me, others, {})
            if blind.state is me.state is State.WAITING:  # No measurement could let it in.
                return blind
            return admission.step(me, others, measure())

        while True:
            began = time.monotonic()
            others, me = self._update(step), self._entry
            self.is_alone, self._measured = not others, began
            self._foreign = {key: stake.foreign for key, stake in me.stakes.items() if stake.claim}
            if me.state is State.RUNNING:
                os.environ[SCOPE_VARIABLE] = self.inner_scope
                return None
            stuck = me.state is State.STUCK
            hopeless = admission.lacking_for_good(me, others) if stuck else {}
            busy = stuck and not admission.own_run_may_make_room(me, others)
            if hopeless or (busy and self._patience <= 0):
                key, room = next(iter((hopeless or admission.lacking(me, others)).items()))
                self.release(stakes)
                return Refusal(key, room, for_good=bool(hopeless))
            on_wait(others)
            time.sleep(_STUCK_POLL_SECONDS if stuck else _POLL_SECONDS)
            if busy:
                self._patience -= time.monotonic() - began

    def release(self, stakes: Mapping[str, Stake]) -> None:
        """Drop the claim. `stakes` says what the process goes on holding."""
        os.environ.pop(SCOPE_VARIABLE, None)
        if self._scope:
            os.environ[SCOPE_VARIABLE] = self._scope
        self._update(lambda me, _: admission.release(replace(me, stakes=stakes)), look=False)

    def close(self) -> None:
        self._store.close()
