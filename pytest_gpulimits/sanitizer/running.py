"""Start the running test again under compute-sanitizer, and return what that finds."""

import os
import pickle
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import psutil

from ..exceptions import advise
from ..hardware.native.libraries import in_toolkits
from ..hardware.specs.vendors import NVIDIA
from ..launch import current
from ..launch.origins import OwnKernel
from ..ledger.account import SCOPE_VARIABLE
from . import reports
from .job import SanitizerJob

Tool = Literal["memcheck", "racecheck", "synccheck"]

_PROGRAM = "compute-sanitizer"
NOTHING_FOUND = f"{_PROGRAM}'s memcheck found no bad access in your own CUDA kernels"
# The time limit, unless --gpu-timeout gives another, and how much of that may be used.
_SECONDS, _TIMEOUT_SHARE = 120, 0.9
_OPTIONS = (
    *("--demangle=no", "--strip-paths=no", "--show-backtrace=device", "--report-api-errors=no"),
    "--launch-timeout=0",  # A test may take long over its imports.
    "--max-connections=128",  # Each of xdist's workers may be running one.
)
_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from pytest_gpulimits.hooks.under_sanitizer import main; main(sys.argv[1])"
)
_ADVICE = (
    f"{_PROGRAM} was not found. With it, gpu_check would look for races and misused barriers in "
    "your CUDA kernels that use shared memory, and a fault in a CUDA kernel would get its source "
    "line. It comes with the CUDA toolkit: put it on PATH, or set CUDA_PATH"
)


class SanitizerResult(NamedTuple):
    """The message for what the sanitizer has found, or else why it could not look."""

    finding: str | None = None
    obstacle: str | None = None


def is_available() -> bool:
    """Whether the running test can be run under the sanitizer. If that is missing, say so once."""
    if current.invocation() is None:
        return False
    if _program() is None:
        _advise_once()
    return _program() is not None


@cache
def _advise_once() -> None:
    advise(_ADVICE, __file__, 0)  # With one place, pytest groups the warnings of all workers.


def _program() -> str | None:
    candidates = [_PROGRAM, *in_toolkits(NVIDIA, ["bin"], [_PROGRAM])]
    return next(filter(None, map(shutil.which, candidates)), None)


def sanitize(tool: Tool, kernels: Sequence[OwnKernel], **target: Any) -> SanitizerResult:
    """Check those kernels. `target` has fields of the `SanitizerJob`."""
    test, program = current.invocation(), _program()
    assert test is not None
    assert program is not None
    with tempfile.TemporaryDirectory(prefix="gpulimits-", ignore_cleanup_errors=True) as directory:
        job = SanitizerJob(test, Path(directory), **target)
        request, output = Path(directory, "job.pickle"), Path(directory, "output")
        request.write_bytes(pickle.dumps(job))
        command = [program, f"--tool={tool}", f"--log-file={str(job.log).replace('%', '%%')}"]
        command += [*_OPTIONS, *(f"--kernel-name=kne={each.symbol}" for each in kernels)]
        command += [*test.python, "-c", _BOOTSTRAP, str(request), *test.path]
        if problem := _run(command, test, output):
            return SanitizerResult(obstacle=f"{_PROGRAM} {problem}")
        log = job.reports()
        if log is not None and (finding := reports.describe(log, tool, kernels)):
            return SanitizerResult(finding)
        whole = job.log.read_text("utf-8", "replace") if job.log.exists() else ""
        if complaint := reports.complaint(whole):
            return SanitizerResult(obstacle=f"{_PROGRAM} says: {complaint}")
        if log is None:
            said = _last_words(output.read_text("utf-8", "replace"))
            return SanitizerResult(obstacle=f"under {_PROGRAM} the test ends too soon: {said}")
    return SanitizerResult()


def _run(command: list[str], test: current.Invocation, output: Path) -> str | None:
    """Run the command, and say what went wrong if it did not start or did not end."""
    seconds = _TIMEOUT_SHARE * (current.timeout() or _SECONDS)
    environment = dict(test.environment)
    # The test works within its own claim on memory, and on the devices that this process has.
    for name in (*NVIDIA.mask_variables, SCOPE_VARIABLE):
        if name in os.environ:
            environment[name] = os.environ[name]
    with output.open("wb") as file:
        try:
            process = psutil.Popen(
                command,
                cwd=test.directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        except OSError as error:
            return f"does not start: {error}"
    try:
        process.wait(seconds)
    except psutil.TimeoutExpired:
        return f"has not ended after {seconds:.0f} s; give a smaller example, or more --gpu-timeout"
    finally:
        with suppress(psutil.Error):
            for each in [*process.children(recursive=True), process]:
                with suppress(psutil.Error):
                    each.kill()
            process.wait()
    return None


def _last_words(output: str) -> str:
    return " ".join(" ".join(output.strip().splitlines()[-2:]).split())[-300:] or "it says nothing"
