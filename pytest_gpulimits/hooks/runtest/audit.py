"""--gpu-audit: fail a GPU test that makes a launch which ROCm would refuse or wrap."""

import threading
from dataclasses import dataclass, field

import pytest

from ...exceptions import LaunchLimitError, UnsupportedError
from ...hardware.native.cupti import LaunchSubscription, demangle
from ...hardware.specs.vendors import NVIDIA, ROCM_MAX_THREADS
from ...launch.audit import OversizedLaunch, origin
from ...launch.planner import as_launch
from ..state import RunState
from .running import GpuTest


@dataclass
class Audit:
    """The run's CUPTI subscription. It is held for one test at a time, so others can profile.

    thread: the thread that runs the tests, whose stack names a launch made on another.
    watching: whether the running test is being watched.
    findings: the oversized launches of the current phase, each once.
    """

    thread: int
    watch: LaunchSubscription | None = None
    watching: bool = False
    findings: dict[OversizedLaunch, None] = field(default_factory=dict)

    def on_launch(self, symbol: str, sizes: list[int]) -> None:
        launch = as_launch(sizes[:3], sizes[3:])
        self.findings[OversizedLaunch(demangle(symbol), launch, origin(self.thread))] = None


_audit_key = pytest.StashKey[Audit]()


def start(run: RunState, test: GpuTest, *, late: bool) -> None:
    """Watch the launches of every library. `late` means that the test has begun already."""
    if not run.settings.audit:
        return
    device, is_first = run.machine.device, _audit_key not in run.config.stash
    audit = run.config.stash.setdefault(_audit_key, Audit(threading.get_ident()))
    if device.emulated:
        if is_first:
            test.advice.append(
                "--gpu-audit watches other libraries only on a real NVIDIA GPU; "
                "here it holds just gpu_device's launches to ROCm's limits"
            )
        return
    if late:
        _advise_unwatched(
            test, "it became a GPU test only when it called get_device(); give it a marker"
        )
    try:
        if device.vendor != NVIDIA.name:
            raise UnsupportedError("CUPTI is for NVIDIA GPUs")
        audit.watch = audit.watch or LaunchSubscription(
            device.driver_version, ROCM_MAX_THREADS, audit.on_launch
        )
        audit.watch.start()
        audit.watching = True
    except UnsupportedError as error:
        _advise_unwatched(test, str(error))


def raise_findings(run: RunState, test: GpuTest, call: pytest.CallInfo[None]) -> Exception | None:
    """Return the phase's illegal launches as an error, and make it the phase's if that has none."""
    audit = run.config.stash.get(_audit_key, None)
    if not (audit and audit.watch and audit.watching):
        return None
    if call.when == "teardown":
        audit.watching = False
        if not audit.watch.stop() and not run.fault:
            _advise_unwatched(
                test, "something shut CUPTI down, as torch.profiler does when it ends"
            )
        if audit.watch.met_profiler:
            test.advice.append("--gpu-audit holds CUPTI, so torch.profiler may miss GPU activity")
    findings, audit.findings = audit.findings, {}
    test.advice += [str(finding) for finding in findings if finding.axis is None]
    illegal = [str(finding) for finding in findings if finding.axis is not None]
    if not illegal:
        return None
    try:
        raise LaunchLimitError("\n".join(illegal))
    except LaunchLimitError as error:
        call.excinfo = call.excinfo or pytest.ExceptionInfo.from_exception(error)
        return error


def show_findings(
    error: Exception | None, call: pytest.CallInfo[None], report: pytest.TestReport
) -> None:
    """Put the illegal launches in the report: as its failure, or beside the test's own."""
    if error and call.excinfo and call.excinfo.value is not error:
        report.sections.append((f"Captured --gpu-audit {call.when}", str(error)))
    elif error and report.failed:  # The message gives the user's line; the traceback does not.
        report.longrepr = f"LaunchLimitError: {error}"


def _advise_unwatched(test: GpuTest, reason: str) -> None:
    test.advice.append(f"--gpu-audit did not watch all of {test.item.nodeid}: {reason}")
