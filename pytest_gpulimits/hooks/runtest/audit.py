"""Fail a GPU test for a launch that ROCm (--gpu-audit) or another card (--gpu-as) would refuse."""

import math
import threading
from dataclasses import dataclass, field

import pytest

from ...exceptions import LaunchLimitError, MissingToolError, UnsupportedError
from ...hardware.native.cupti import DriverLaunch, LaunchSubscription, demangle
from ...hardware.specs.profiles import ARCHS
from ...hardware.specs.records import DeviceInfo
from ...hardware.specs.vendors import NVIDIA, ROCM_MAX_THREADS
from ...launch.audit import OverfullLaunch, OversizedLaunch, is_chosen_for_the_real_gpu, origin
from ...launch.planner import as_launch
from ..state import RunState
from .running import GpuTest

_NO_LIMIT = 2**192


@dataclass
class Audit:
    """The run's CUPTI subscription. It is held for one test at a time, so others can profile.

    thread: the thread that runs the tests, whose stack names a launch made on another.
    device: the card that the launches must fit.
    most_threads, most_shared: what a launch may have, in threads and in bytes.
    option: the one that has asked for the audit, for messages.
    watching: whether the running test is being watched.
    findings: the oversized launches of the current phase, each once.
    """

    thread: int
    device: DeviceInfo
    most_threads: int
    most_shared: int
    option: str
    watch: LaunchSubscription | None = None
    watching: bool = False
    findings: dict[OversizedLaunch | OverfullLaunch, None] = field(default_factory=dict)

    def on_launch(self, launch: DriverLaunch) -> None:
        if math.prod((*launch.grid, *launch.block)) > self.most_threads:
            sizes, line = as_launch(launch.grid, launch.block), origin(self.thread)
            self.findings[OversizedLaunch(demangle(launch.symbol), sizes, line)] = None
        if launch.shared_bytes > self.most_shared and not is_chosen_for_the_real_gpu():
            name, line = demangle(launch.symbol), origin(self.thread)
            self.findings[OverfullLaunch(name, launch.shared_bytes, self.device, line)] = None

    def advise_unwatched(self, test: GpuTest, reason: str) -> None:
        test.advice.append(f"{self.option} did not watch all of {test.item.nodeid}: {reason}")


_audit_key = pytest.StashKey[Audit]()


def _new_audit(run: RunState) -> Audit:
    device, rocm = run.machine.device, run.settings.audit
    most_threads = ROCM_MAX_THREADS if rocm else _NO_LIMIT
    most_shared = ARCHS[device.arch].shared_bytes if device.runs_on else _NO_LIMIT
    option = "--gpu-audit" if rocm else "--gpu-as"
    return Audit(threading.get_ident(), device, most_threads, most_shared, option)


def start(run: RunState, test: GpuTest, *, late: bool) -> None:
    """Watch the launches of every library. `late` means that the test has begun already."""
    if not (run.settings.audit or run.settings.card):
        return
    device, is_first = run.machine.device, _audit_key not in run.config.stash
    audit = run.config.stash.setdefault(_audit_key, _new_audit(run))
    if device.emulated:
        if is_first:
            test.advice.append(
                "--gpu-audit watches other libraries only on a real NVIDIA GPU; "
                "here it holds just gpu_device's launches to ROCm's limits"
            )
        return
    if late:
        audit.advise_unwatched(
            test, "it became a GPU test only when it called get_device(); give it a marker"
        )
    try:
        if device.vendor != NVIDIA.name:
            raise UnsupportedError("CUPTI is for NVIDIA GPUs")
        audit.watch = audit.watch or LaunchSubscription(
            device.driver_version, audit.most_threads, audit.on_launch, audit.most_shared
        )
        audit.watch.start()
        audit.watching = True
    except (MissingToolError, UnsupportedError) as error:
        if run.settings.audit and isinstance(error, MissingToolError):
            raise
        if run.settings.audit or audit.watch:
            audit.advise_unwatched(test, str(error))
        elif is_first:
            test.advice.append(f"--gpu-as holds only Triton's launches to the card: {error}")


def raise_findings(run: RunState, test: GpuTest, call: pytest.CallInfo[None]) -> Exception | None:
    """Return the phase's illegal launches as an error, and make it the phase's if that has none."""
    audit = run.config.stash.get(_audit_key, None)
    if not (audit and audit.watch and audit.watching):
        return None
    if call.when == "teardown":
        audit.watching = False
        if not audit.watch.stop() and not run.fault:
            audit.advise_unwatched(
                test, "something shut CUPTI down, as torch.profiler does when it ends"
            )
        if audit.watch.met_profiler:
            test.advice.append(
                f"{audit.option} holds CUPTI, so torch.profiler may miss GPU activity"
            )
    findings, audit.findings = audit.findings, {}
    legal = [each for each in findings if isinstance(each, OversizedLaunch) and each.axis is None]
    test.advice += map(str, legal)
    illegal = [str(each) for each in findings if each not in legal]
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
