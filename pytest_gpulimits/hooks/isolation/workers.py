"""Stand between xdist's controller and the children of one worker, so that it sees one worker.

Letting the worker die instead would count its test twice, lose its coverage, and stop the run at
the fifth fault.
"""

import execnet
import pytest

from .. import compat
from ..state import find_role
from ..xdist import exit_with_controller
from .history import RunHistory

# What a worker says up to the end of its collection. The controller must hear it only once.
_OPENING = {"workerready", "collectionstart", "collectreport", "collectionfinish"}


class WorkerChannel:
    """The worker's own queue stays in this process, and each child takes its tests from there.

    _has_collected: the controller has this worker's collection.
    _child_repeats: it had that before the running child started.
    _taken: the tests that a session has taken from the queue and not finished. None marks its end.
    _given: how many of those the running child has been given.
    _in_test: the controller has heard that a test has started, and not yet that it has finished.
    """

    def __init__(
        self, config: pytest.Config, worker: compat.XdistWorker, history: RunHistory
    ) -> None:
        resumed = history.keys is not None
        self._config, self._worker = config, worker
        self._has_collected = self._child_repeats = resumed
        self._taken = worker.tests_in_hand() if resumed else []
        self._given = 0
        self._in_test = bool(history.current and history.current.reruns)
        exit_with_controller(find_role(config))

    @classmethod
    def of(cls, config: pytest.Config, history: RunHistory) -> "WorkerChannel | None":
        worker = compat.XdistWorker.find(config)
        return cls(config, worker, history) if worker else None

    def restart(self, path: list[str]) -> tuple[object, ...]:
        """Prepare for a new child, and return the message that xdist starts a worker with."""
        config, self._given = self._config, 0
        self._child_repeats = self._has_collected
        args = list(map(str, config.invocation_params.args))
        return find_role(config).worker, args, {"basetemp": config.option.basetemp}, path

    def next_test(self) -> int | None:
        if self._given == len(self._taken):
            self._taken.append(self._worker.wait_for_test())
        self._given += 1
        return self._taken[self._given - 1]

    def forward(self, data: bytes, *, is_last_session: bool) -> None:
        name, fields = execnet.loads(data)
        is_opening = name in _OPENING or (
            name == "warning_recorded" and fields["when"] != "runtest"
        )
        if (is_opening and self._child_repeats) or (
            name == "workerfinished" and not is_last_session
        ):
            return
        if name == "logstart" and self._in_test:  # A new attempt at the same test.
            return
        if name in ("logstart", "logfinish"):
            self._in_test = name == "logstart"
        elif name == "collectionfinish":
            self._has_collected = True
            self._worker.listen(len(fields["ids"]))
        elif name == "runtest_protocol_complete":
            self._taken.remove(fields["item_index"])
            self._given -= 1
        self._worker.send(name, fields)
