"""Restate the failures that are not the fault of the code under test."""

import pytest

from ...exceptions import MissingToolError, UnsupportedError, is_out_of_memory
from .. import outcomes
from ..skipping.decide import Skip
from ..state import RunState
from . import jax_pool
from .oom import describe_out_of_memory
from .running import GpuTest

_NO_TRITON_DRIVER = "0 active drivers"
_NEEDS_A_DRY_RUN = (
    f'Triton has found no GPU ("{_NO_TRITON_DRIVER}"), and the emulator cannot run its kernels; '
    "add --gpu-dry-run, with which gpu_check evaluates their launches"
)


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
    elif isinstance(error, RuntimeError) and str(error).startswith(_NO_TRITON_DRIVER):
        if report.failed:
            outcomes.make_failed(report, _NEEDS_A_DRY_RUN)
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
