"""Run each case on both of its wheels, in processes of their own."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from pytest_gpulimits.report.files import read_record

from . import check, confirm, wheels
from .case import Case, Release
from .scoring import CaseResult, Pair, Status, WheelResult, status_of

_ROOT = Path(__file__).parents[2]

_Step = Callable[[Case, Release, Path], WheelResult]


@dataclass(frozen=True)
class Runner:
    """Starts the processes. They inherit the environment, and so share Triton's cache."""

    wheel_folder: Path
    log_folder: Path
    jobs: int
    time_limit: float
    confirms: bool = False
    pytest_options: Sequence[str] = ()

    def run(self, cases: Sequence[Case]) -> list[CaseResult]:
        self.log_folder.mkdir(parents=True, exist_ok=True)
        releases = {release for case in cases for release in (case.buggy, case.fixed)}
        paths = {release: wheels.unpack(release, self.wheel_folder) for release in releases}
        pool = ThreadPoolExecutor(self.jobs)

        def start(step: _Step, case: Case) -> list[Future[WheelResult]]:
            return [pool.submit(step, case, each, paths[each]) for each in (case.buggy, case.fixed)]

        try:
            checks = {case: start(self._check, case) for case in cases}
            confirmed = [case for case in cases if self.confirms and case.confirm]
            confirmations = {case: start(self._confirm, case) for case in confirmed}
            case2pair = {case: _wait_for(futures) for case, futures in confirmations.items()}
            return [
                CaseResult(case, _wait_for(checks[case]), case2pair.get(case)) for case in cases
            ]
        finally:
            pool.shutdown(cancel_futures=True)  # After Ctrl-C, start no more processes.

    def _check(self, case: Case, release: Release, library: Path) -> WheelResult:
        name = f"{case.name}-{release.version}"
        record = self.log_folder.resolve() / f"{name}.json"
        record.unlink(missing_ok=True)  # An earlier run's must not be scored.
        arguments = [
            *("pytest", check.__file__, "-v", "-rs", "-p", "no:cacheprovider"),
            *(f"--gpu-report={record}", *case.options, *self.pytest_options),
        ]

        def status(exit_status: int) -> Status:
            return status_of(read_record(record)) if record.exists() else "error"

        result = self._run_module(arguments, case, library, name, status)
        tests = read_record(record).tests if result.status == "failed" else ()
        return result._replace(findings=frozenset(f.id for each in tests for f in each.findings))

    def _confirm(self, case: Case, release: Release, library: Path) -> WheelResult:
        def status(exit_status: int) -> Status:
            if exit_status == confirm.SHOWN:
                return "failed"
            return "error" if exit_status else "passed"

        name = f"{case.name}-{release.version}-confirm"
        return self._run_module([confirm.__name__, case.path], case, library, name, status)

    def _run_module(
        self,
        arguments: list[str],
        case: Case,
        library: Path,
        name: str,
        status: Callable[[int], Status],
    ) -> WheelResult:
        """Run `python -m`, with `library` first on the path, and its output in the log `name`."""
        path = filter(None, [str(library), os.environ.get("PYTHONPATH")])
        variables = {"PYTHONPATH": os.pathsep.join(path), check.CASE_VARIABLE: case.path}
        began = time.monotonic()
        with (self.log_folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-u", "-m", *arguments],
                cwd=_ROOT,
                env={**os.environ, **variables},
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        try:
            result = WheelResult(status(process.wait(self.time_limit)), time.monotonic() - began)
        except subprocess.TimeoutExpired:
            _kill_with_children(process.pid)
            process.wait()
            result = WheelResult("timed out", self.time_limit)
        sys.stderr.write(f"{name}: {result.status}, {result.seconds:.0f} s\n")
        return result


def _wait_for(futures: list[Future[WheelResult]]) -> Pair:
    return Pair(*(future.result() for future in futures))


def _kill_with_children(pid: int) -> None:
    """After a fault, the plugin runs the test again in a child, which would keep the GPU."""
    parent = psutil.Process(pid)
    for process in [parent, *parent.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
