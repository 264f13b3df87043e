"""One child process: start it, hear from it, and end it with all that it started."""

import codecs
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import TextIO

import psutil

from ...hardware.native.children import adopting_orphans
from .. import compat
from .link import Captures, Ready, SessionPlan, Wake, interrupt_signal
from .origin import Origin

_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from pytest_gpulimits.hooks.isolation.child import main; main(*map(int, sys.argv[1:3]))"
)
_POLL_SECONDS = 0.05
_PYTESTS_FRAME = r'  File "(<string>|.*/(_pytest|pluggy|xdist|pytest_gpulimits/hooks)/.*)".*\n'


class ChildProcess(ExitStack):
    """A child with this process's stdin, stdout and stderr. Closing it kills the child.

    It is a spare until `run_session`, and does only the imports that it is sent.

    _others: the processes that are not this child's, and so are left alone.
    _captures: the files in which the child's pytest captures a test's output.
    _outputs: where this process's stdout or stderr is a Python object that a child cannot inherit.
    """

    def __init__(self, origin: Origin) -> None:
        super().__init__()
        self._others: set[psutil.Process] = set()
        self._plan: SessionPlan | None = None
        self._captures: list[int] = []
        self._stack = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._outputs = {
            name: self.enter_context(_Output(stream))
            for number, name in enumerate(("stdout", "stderr"), 1)
            if not _is_descriptor(stream := getattr(sys, name), number)
        }
        ours, theirs = socket.socketpair()
        ours.setblocking(True)  # Whatever default timeout the tests have set.
        theirs.setblocking(True)
        self._connection = self.enter_context(Connection(ours.detach()))
        with theirs:
            for file in (theirs, self._stack):
                os.set_inheritable(file.fileno(), True)
            arguments = map(str, (theirs.fileno(), os.getpid(), *origin.path))
            files = {name: output.file for name, output in self._outputs.items()}
            self._process = subprocess.Popen(
                [sys.executable, *compat.interpreter_flags(), "-c", _BOOTSTRAP, *arguments],
                cwd=origin.directory,
                env=origin.environment,
                stdout=files.get("stdout"),
                stderr=files.get("stderr"),
                close_fds=False,  # For `--junitxml=/dev/fd/3` and the like.
            )
        os.set_inheritable(self._stack.fileno(), False)
        self.callback(self._process.wait)
        self.callback(self._process.kill)

    def run_session(self, plan: SessionPlan) -> None:
        """Have it run a session. From now on, new descendants of this process count as its own."""
        self._plan = plan._replace(stack_file=self._stack.fileno())
        everyone = psutil.Process().children(recursive=True)
        self._others = {process for process in everyone if process.pid != self._process.pid}
        self.enter_context(adopting_orphans())
        self.callback(lambda: self.kill() if self.status is None else None)
        self.send(Wake())

    def leave_alone(self, other: "ChildProcess") -> None:
        self._others.add(psutil.Process(other._process.pid))

    @property
    def status(self) -> int | None:
        """The exit status, negative for a signal. None while it runs."""
        return self._process.poll()

    def send(self, message: object) -> None:
        with suppress(OSError):  # It has died, which `receive` will show.
            self._connection.send(message)

    def receive(self) -> object:
        """Return its next message, or None after a short wait. Raise EOFError once it has ended."""
        for output in self._outputs.values():
            output.copy()
        # The end of the socket is no sign of this: a process that it forked may hold that open.
        ended = self.status is not None
        try:
            if self._connection.poll(0 if ended else _POLL_SECONDS):
                message = self._connection.recv()
                if isinstance(message, Ready):  # Sooner, a long history could block this process.
                    self.send(self._plan)
                if isinstance(message, Captures) and sys.platform != "win32":
                    self._captures = [
                        reduction.recv_handle(self._connection) for _ in range(message.number)
                    ]
                    for file in self._captures:
                        self.callback(os.close, file)
                return message
        except (EOFError, OSError):
            self._wait(_POLL_SECONDS)
        if ended:
            raise EOFError
        self._reap_orphans()
        return None

    def interrupt(self) -> None:
        self._process.send_signal(interrupt_signal())

    def terminate(self) -> None:
        self._process.terminate()

    def abort(self) -> None:
        """Have it write its stacks and die. This works even in native code that holds the GIL."""
        if sys.platform == "linux":
            with suppress(psutil.Error):
                psutil.Process(self._process.pid).rlimit(psutil.RLIMIT_CORE, (0, 0))
        self._process.send_signal(signal.SIGABRT)
        self._wait(2)

    def kill(self) -> None:
        """Kill it if it still runs, and every process that it has started."""
        started = self._descendants()
        self._process.kill()
        self._process.wait()
        deadline = time.monotonic() + 10  # A process that is stuck in the driver cannot be killed.
        while (started := started | self._descendants()) and time.monotonic() < deadline:
            for process in started:
                with suppress(psutil.Error):
                    process.kill()
            started = set(psutil.wait_procs(list(started), _POLL_SECONDS)[1])

    def captured(self) -> list[str]:
        """Return what the running test has written to stdout and stderr in its last phase."""
        return [_read(file).decode(errors="replace") for file in self._captures]

    def stack(self) -> str:
        """Return the Python stacks that it wrote when signalled, less pytest's frames and ours."""
        text = _read(self._stack.fileno()).decode(errors="replace")
        text = text.partition("\nExtension modules:")[0].partition("Current thread's C stack")[0]
        text = re.sub(rf"{_PYTESTS_FRAME}|Fatal Python error: .*\n", "", text)
        # A test that is stuck writes the same stack for each signal that it gets.
        return "".join(dict.fromkeys(re.split(r"(?m)^(?=Stack \()", text))).strip()

    def _wait(self, seconds: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)

    def _descendants(self) -> set[psutil.Process]:
        """Return the child's descendants, and those that it has left to us as orphans."""
        found = set()
        for process in set(psutil.Process().children()) - self._others:
            with suppress(psutil.Error):
                found |= {process, *process.children(recursive=True)}
        return {process for process in found if process.pid != self._process.pid}

    def _reap_orphans(self) -> None:
        """Reap a test's daemons that have ended, as init would. A test may be waiting for that."""
        if sys.platform == "linux":
            with suppress(ChildProcessError):
                ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                known = {self._process.pid, *(process.pid for process in self._others)}
                if ended and ended.si_pid not in known:
                    os.waitpid(ended.si_pid, os.WNOHANG)


class _Output(ExitStack):
    """A file that the child writes to, and that is copied to a stream such as a notebook's."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self.file = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._stream, self._copied = stream, 0
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self.callback(self.copy)

    def copy(self) -> None:
        data = _read(self.file.fileno(), self._copied)
        self._copied += len(data)
        self._stream.write(self._decode(data))


def _is_descriptor(stream: TextIO, number: int) -> bool:
    try:
        stream.flush()  # So that what it holds comes before the child's output.
        return stream.fileno() == number
    except (OSError, ValueError):
        return False


def _read(file: int, offset: int = 0) -> bytes:
    """Read to the end without moving the file's position, which the child shares."""
    if sys.platform == "win32":
        return b""
    return os.pread(file, max(0, os.fstat(file).st_size - offset), offset)
