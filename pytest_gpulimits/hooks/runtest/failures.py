"""Restate the failures that are not the fault of the code under test."""

import pytest

from ...exceptions import MissingToolError, UnsupportedError, is_out_of_memory
from .. import outcomes
from ..skipping.decide import Skip
from ..state import RunState
from . import jax_pool
from .oom import describe_out_of_memory
from .running import GpuTest

_ERROR2LIBRARY = {
    "0 active drivers": "Triton",
    "Torch not compiled with CUDA enabled": "torch",
    "Found no NVIDIA driver": "torch",
    "No CUDA GPUs are available": "torch",
}


def restate(
    run: RunState, test: GpuTest, call: pytest.CallInfo[None], report: pytest.TestReport
) -> None:
    """Rewrite the report of a missing tool, an unsupported feature or an out-of-memory error."""
    error = call.excinfo.value if call.excinfo else None
    if isinstance(error, MissingToolError):
        # The run fails once, with the whole message. Later tests are skipped, with its first part.
        if run.missing_tools.setdefault(str(error), test.item) is not test.item:
            outcomes.make_skipped(report, test.item, str(error).partition(";")[0])
        else:
            outcomes.make_failed(report, str(error))
    elif isinstance(error, UnsupportedError):
        outcomes.make_skipped(report, test.item, str(error))
    elif isinstance(error, outcomes.CannotRun):
        outcomes.make_failed(report, str(error))
    elif report.failed and (advice := _dry_run_advice(run, error)):
        outcomes.make_failed(report, advice)
    elif error and is_out_of_memory(error) and report.failed:
        vram = test.requirements.vram
        message = describe_out_of_memory(error, vram, run.machine.device)
        if skip := jax_pool.skip_for(run, test, error):
            test.out_of_memory = skip
            outcomes.make_skipped(report, test.item, skip.reason)
        elif ((vram and vram.oom) or run.settings.oom) == "skip":
            test.out_of_memory = Skip("too small", message)
            outcomes.make_skipped(report, test.item, message)
        elif add_section := getattr(report.longrepr, "addsection", None):
            add_section("gpulimits", message)


def _dry_run_advice(run: RunState, error: BaseException | None) -> str | None:
    """Return what to say if the error is that of a library which has found no GPU."""
    is_emulated = run.machine.device.emulated and not run.settings.dry_run
    if is_emulated and isinstance(error, RuntimeError | AssertionError):
        for words, library in _ERROR2LIBRARY.items():
            if str(error).startswith(words):
                return (
                    f'{library} has found no GPU ("{words}"), and the emulator cannot run its '
                    "kernels; add --gpu-dry-run, with which gpu_check evaluates Triton's launches"
                )
    return None
