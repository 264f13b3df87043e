"""Start one child after another, until one of them finishes the run."""

import math
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from copy import deepcopy
from types import ModuleType

import pytest

from .deadline import Deadline
from .history import (
    Began,
    Clock,
    Died,
    Ended,
    Entered,
    Finishing,
    HandedOver,
    Reported,
    RunHistory,
    Started,
)
from .link import NextTest, SessionPlan, ToController, WhyInterrupted
from .origin import Origin
from .preloading import Import
from .process import ChildProcess
from .signals import StopRequest
from .workers import WorkerChannel

# Collecting a large suite takes minutes, and the first child has nothing to be compared with.
FIRST_START_SECONDS = 1800
# A later child may take five times as long to collect as the first session did, and this much more.
START_SLACK_SECONDS = 30
# For a session that has handed over, to finish and exit.
_EXIT_SECONDS = 60


class Supervisor:
    """Runs the rest of a run in children.

    _start_seconds: how long the first session took to collect, once that is known.
    _stop_request: the SIGINT or SIGTERM that this process has got.
    _stopped: where that found the running test, if the test is to fail for it.
    _worker: the channel to xdist's controller, if this process is a worker.
    _imports: the slow imports that the children have made.
    _spare: the next child, started once there are such imports and a GPU test has begun.

    Of the running child:
    _deadline: when it is to be killed.
    _untimed: when to warn that its test has outlasted a --gpu-timeout that does not cover it.
    _is_controller: it is xdist's controller.
    _state: "starting", "collected", "running" (a test has begun), "handed over" or "finishing".
    """

    def __init__(
        self, config: pytest.Config, origin: Origin, timeout: float, history: RunHistory
    ) -> None:
        self._config, self._origin, self._timeout = config, origin, timeout
        self._history = history
        self._start_seconds = origin.start_seconds
        self._stop_request = StopRequest()
        self._stopped: Died | None = None
        self._worker = WorkerChannel.of(config, history)
        self._deadline, self._untimed = Deadline(), Deadline()
        self._state, self._is_controller = "starting", False
        self._imports: list[Import] = []
        self._spare: ChildProcess | None = None
        given = config.invocation_params.plugins or ()
        self._plugin_names = [
            each if isinstance(each, str) else each.__name__
            for each in given
            if isinstance(each, str | ModuleType)
        ]
        self._listeners = [each for each in given if not isinstance(each, str | ModuleType)]

    def run(self, earlier_status: int = 0) -> int:
        """Return the exit status. It is not 0 if any session has failed or died."""
        with self._stop_request.listening(), ExitStack() as stack:
            stack.callback(self._drop_spare)
            while True:
                status, is_last = self._run_child()
                if is_last:
                    break
                earlier_status = earlier_status or status
        if self._worker and self._stopped and (nodeid := _running_test(self._history)):
            _complain(f"{self._stopped.cause} while {nodeid} was running", self._stopped.stack)
        if earlier_status and not (status or self._worker):
            _complain(f"an earlier process of this run ended with exit status {earlier_status}")
        return status or earlier_status

    def _run_child(self) -> tuple[int, bool]:
        """Return its exit status, and whether the run is over."""
        history, worker, origin = self._history, self._worker, self._origin
        args = list(map(str, self._config.invocation_params.args))
        start = worker.restart(origin.path) if worker else None
        plan = SessionPlan(origin.argv, origin.program, args, self._plugin_names, start, history)
        with self._next_child() as child:
            child.run_session(plan)
            cause = self._watch(child)
            code, state = child.status, self._state
            status = 1 if cause or code is None else _as_shell_status(code)
            if self._stop_request.terminated or (self._stop_request and cause):
                self._note_stopped(child)
            if state == "finishing" and not cause:
                if code is not None and code < 0:
                    _complain(f"pytest ended with {_describe(code)} after its tests", child.stack())
                return status, True
            if state == "handed over" and not cause:
                return status, self._stop_if_interrupted()
            child.kill()
            timed_out = cause == self._deadline.cause
            cause = cause or f"the process ended with {_describe(code or 0)}"
            died = Died(cause, child.stack(), child.captured(), timed_out)
        if state == "handed over":
            return 1, self._stop_if_interrupted()
        if self._stop_request.repeated or (self._stop_request and history.keys is None):
            return pytest.ExitCode.INTERRUPTED, True
        if history.keys is None and code is not None and code >= 0:
            return code, True  # A usage error, or a conftest.py that exits.
        if history.keys is None or history.cannot_run or history.interrupted:
            _complain(f"{cause}, and the run cannot go on", died.stack, *_failures(history))
            return status if history.keys is None else pytest.ExitCode.INTERNAL_ERROR, True
        if self._stop_request:
            return pytest.ExitCode.INTERRUPTED, self._stop_if_interrupted()
        if state == "running" and not (history.current and history.current.death):
            history.add(died, time.time())
        else:
            history.cannot_run = f"{cause} as a new process started\n\n{died.stack}".strip()
        # A test that asked to be run again after such a death may yet pass.
        may_pass = history.current is not None and history.current.rerun is not None
        return (0 if may_pass else 1), False

    def _note_stopped(self, child: ChildProcess) -> None:
        if self._stopped is None:
            cause = self._stop_request.cause
            self._stopped = Died(cause, child.stack(), child.captured(), timed_out=False)

    def _warn_of_untimed_test(self) -> None:
        self._untimed = Deadline()
        if nodeid := _running_test(self._history):
            _complain(
                f"{nodeid} has run for longer than --gpu-timeout={self._timeout:g}, which ends "
                "only GPU tests; give it a marker, or add --gpu-all-tests"
            )

    def _next_child(self) -> ChildProcess:
        if self._spare and self._spare.status is not None:  # As by a signal to the process group.
            self._drop_spare()
        spare, self._spare = self._spare, None
        return spare or ChildProcess(self._origin)

    def _drop_spare(self) -> None:
        if self._spare:
            self._spare.close()
        self._spare = None

    def _keep_a_spare(self, running: ChildProcess) -> None:
        current = self._history.current
        if self._imports and current and current.is_gpu_test and not self._spare:
            self._spare = ChildProcess(self._origin)
            running.leave_alone(self._spare)
            for each in self._imports:
                self._spare.send(each)

    def _stop_if_interrupted(self) -> bool:
        """Return whether the run is over. If interrupted, it needs a last child for its reports.

        An xdist worker needs none, as its controller writes them.
        """
        self._history.interrupted = bool(self._stop_request)
        return self._history.interrupted and self._worker is not None

    def _watch(self, child: ChildProcess) -> str | None:
        """Follow the child until it ends. If it has to be killed, return why."""
        began, passed_on, request = time.monotonic(), False, self._stop_request
        limit = FIRST_START_SECONDS
        if self._start_seconds is not None:
            limit = math.ceil(5 * self._start_seconds + START_SLACK_SECONDS)
        self._state, self._untimed = "starting", Deadline()
        self._deadline = Deadline(
            limit, f"the limit of {limit} s for starting and collecting ran out"
        )
        with suppress(EOFError):
            while True:
                event = child.receive()
                if isinstance(event, Started) and self._start_seconds is None:
                    self._start_seconds = time.monotonic() - began
                if event is not None:
                    self._handle(child, event)
                if self._deadline.has_passed():
                    child.abort()
                    return self._deadline.cause
                if self._untimed.has_passed():
                    self._warn_of_untimed_test()
                if request.repeated:
                    return "interrupted twice"
                if self._state == "finishing" or self._history.interrupted:
                    continue  # It is writing the reports.
                if time.monotonic() > request.kill_at:
                    return "interrupted"
                if time.monotonic() > request.pass_on_at and not passed_on:
                    passed_on = True
                    if request.terminated and self._is_controller:
                        child.terminate()  # See stopping.py.
                    else:
                        child.interrupt()
        return None

    def _handle(self, child: ChildProcess, event: object) -> None:
        self._history.add(event, time.time())
        self._keep_a_spare(child)
        match event:
            case Import():
                self._imports.append(event)
                if self._spare:
                    self._spare.send(event)
            case Started(keys):
                self._state, self._deadline = "collected", Deadline()
                self._is_controller = keys is None
            case Began():
                self._state = "running"
            case Entered("setup") if self._timeout:
                self._untimed = Deadline(self._timeout)
            case Clock("restart") if self._timeout:
                self._deadline = Deadline(self._timeout, f"--gpu-timeout={self._timeout:g} ran out")
                self._untimed = Deadline()
            case Clock("pause"):
                self._deadline.pause()
            case Clock("resume"):
                self._deadline.resume()
            case Clock("stop") | Ended():
                self._deadline, self._untimed = Deadline(), Deadline()
            case HandedOver():
                self._state = "handed over"
                self._deadline = Deadline(_EXIT_SECONDS, "it did not exit")
            case Finishing() if self._state != "handed over":
                self._state, self._deadline, self._untimed = "finishing", Deadline(), Deadline()
            case WhyInterrupted():
                if self._stop_request.terminated:
                    self._note_stopped(child)
                child.send(self._stopped)
            case Reported(data) if self._listeners:
                self._tell_listeners(data)
            case ToController(data) if self._worker:
                self._worker.forward(data, is_last_session=self._state != "handed over")
            case NextTest() if self._worker:
                child.send(self._worker.next_test())

    def _tell_listeners(self, data: dict[str, object]) -> None:
        """Give a report to the plugin objects of `pytest.main`, which no child can have."""
        config, plugins = self._config, self._config.pluginmanager
        others = [plugin for plugin in plugins.get_plugins() if plugin not in self._listeners]
        report = config.hook.pytest_report_from_serializable(config=config, data=deepcopy(data))
        plugins.subset_hook_caller("pytest_runtest_logreport", others)(report=report)


def _as_shell_status(code: int) -> int:
    """Return a process's exit status as a shell gives it: 128 plus the number, for a signal."""
    return code if code >= 0 else 128 - code


def _running_test(history: RunHistory) -> str | None:
    """Return the id of the test that has entered a phase and not ended, if there is one."""
    current = history.current
    if current and current.phase and history.keys and current.position >= 0:
        return history.keys[current.position].nodeid
    return None


def _describe(status: int) -> str:
    with suppress(ValueError):
        return signal.Signals(-status).name
    return f"exit status {status}"


def _failures(history: RunHistory) -> Iterator[str]:
    """Yield a line for each test that has failed, for a run whose summary cannot be printed."""
    for attempt in (*history.finished, *filter(None, [history.current])):
        reports = [event.data for event in attempt.reports()]
        if history.keys and (attempt.death or any(r["outcome"] == "failed" for r in reports)):
            yield f"FAILED {history.keys[attempt.position].nodeid}"


def _complain(message: str, *details: str) -> None:
    print(f"\ngpulimits: {message}", *filter(None, details), sep="\n", file=sys.stderr)
