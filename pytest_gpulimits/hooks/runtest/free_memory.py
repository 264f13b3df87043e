"""Free the memory that a test has left in tracebacks, reference cycles and pools."""

import gc
import inspect
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType

import pytest

from ...machine.recovery import abandon_devices
from .. import compat
from ..state import RunState
from .running import GpuTest

# Less than this is worth neither a full garbage collection nor a line in the summary.
_LEAK_BYTES = 2**20

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_TYPE2FRAME = {GeneratorType: "gi_frame", CoroutineType: "cr_frame", AsyncGeneratorType: "ag_frame"}


def leaked_bytes(growth: Callable[[], int]) -> int:
    """Return `growth()` after collecting garbage, or 0 if it is then too small to report.

    A full collection takes a tenth of a second with torch loaded, so a young one is tried first.
    """
    nbytes = growth()
    for generation, least in ((1, 1), (2, _LEAK_BYTES)):
        if nbytes >= least:
            gc.collect(generation)
            nbytes = growth()
    return nbytes if nbytes >= _LEAK_BYTES else 0


def note_pools(run: RunState, test: GpuTest) -> None:
    test.pooled_before = run.machine.pools.in_use()


def note_exception(test: GpuTest, call: pytest.CallInfo[None]) -> None:
    """Remember the phase's exception, unless a debugger needs it or it is a skip at set-up."""
    if call.excinfo and not test.item.config.getoption("usepdb", False):  # noqa: SIM102
        if call.when != "setup" or not call.excinfo.errisinstance(pytest.skip.Exception):
            test.exceptions.append(call.excinfo.value)


def free(run: RunState, test: GpuTest) -> None:
    """Return the test's memory to the driver. After a fault, that is all of this process's."""
    drop_exceptions(test)
    if not run.fault:
        pools = run.machine.pools
        leaked_bytes(lambda: pools.in_use() - test.pooled_before)
        pools.empty()
    elif not run.role.rank:
        with suppress(Exception, pytest.fail.Exception):  # Every GPU call fails after a fault.
            compat.tear_down_all_fixtures(test.item.session)
        abandon_devices()


def drop_exceptions(test: GpuTest) -> None:
    """Clear the variables of every frame that the test's exceptions hold, and collect garbage."""
    if not test.exceptions:
        return
    # A failure may hold memory that no pool shows. Skips are too common for a full collection.
    skipped = all(isinstance(error, pytest.skip.Exception) for error in test.exceptions)
    _clear_frames(_frames(test.exceptions), thoroughly=not skipped)
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
    gc.collect(1 if skipped else 2)


def _frames(errors: list[BaseException]) -> list[FrameType]:
    """Empty `errors`. Return the frames of their tracebacks, and of the errors chained to them."""
    frames, seen = [], set()
    while errors:
        error = errors.pop()
        if id(error) not in seen:
            seen.add(id(error))
            frames += [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
            chained = error.__cause__, error.__context__, *getattr(error, "exceptions", ())
            errors += [each for each in chained if isinstance(each, BaseException)]
    return frames


def _clear_frames(frames: list[FrameType], *, thoroughly: bool) -> None:
    """Clear the frames that have finished.

    Clearing the frame of a suspended generator or coroutine would close it, and it may be a
    fixture's. Telling those from finished ones takes a search of the heap, unless all are left.
    """
    keep = resumable = [frame for frame in frames if frame.f_code.co_flags & _RESUMABLE]
    if thoroughly:
        owners = gc.get_referrers(*resumable)
        keep = [getattr(owner, name) for owner in owners if (name := _TYPE2FRAME.get(type(owner)))]
    for frame in set(frames).difference(keep):
        with suppress(RuntimeError):  # It is still running.
            frame.clear()
            frame.f_locals  # noqa: B018 (before 3.13, this updates the copy that pytest has made)
