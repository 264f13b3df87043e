"""Call an op, wait for the device, and sort what went wrong: a fault, a launch, or a refusal."""

import dis
import re
import traceback
import unittest
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

from ...exceptions import (
    KernelFaultError,
    LaunchLimitError,
    MissingToolError,
    UnsupportedError,
    is_explained,
    is_out_of_memory,
    raised_by_op,
)
from ...frameworks.toolkits import Toolkit
from ...hardware.native.process import synchronize
from ...launch.device import Device, machine_of
from ...sources import Site, StackLine, users_line
from .outcome import Outcome, Status

__tracebackhide__ = is_explained

# How torch, Triton, CuPy and JAX word the two errors that a driver gives for an illegal launch.
_BAD_LAUNCH = re.compile(
    r"(?:CUDA|HIP) error: invalid (?:argument|configuration)|Triton Error \[\w+\]: +(?:Code: \d+, "
    r"Messsage: )?invalid (?:argument|configuration)"
    r"|(?:cuda|hip)ErrorInvalid(?:Value|Configuration)|CUDA_ERROR_INVALID_VALUE"
)
_BAD_LAUNCH_CODES = 1, 9  # An invalid value, and an invalid configuration.
_ASSERT_CODE = 710  # In CUDA and in HIP.

# No op raises these to say that an input is not supported.
_MISTAKES = AttributeError, NameError, ImportError, SyntaxError, RecursionError, StopIteration


class NoBackwardError(Exception):
    """The op's backward pass has raised an error that says that there is none."""


def describe(error: BaseException) -> str:
    """Return an error's type and the first line of its message, or the last if that one leads in.

    Triton's compiler gives a place, the source, and then what is wrong.
    """
    first, *others = str(error).strip().split("\n")
    line = others[-1].strip() if others and first.endswith(":") else first
    return f"{type(error).__name__}: {line}"[:300].removesuffix(": ")


def _ends_the_test(error: Exception) -> bool:
    """Whether the error is a verdict on the test, as most of pytest's are by their base class."""
    from_pytest = type(error).__module__.startswith("_pytest")
    return from_pytest or isinstance(error, unittest.SkipTest | MissingToolError)


def wait_for_fault() -> Outcome | None:
    """Wait for all of the device's streams. Return the outcome of its fault, if it has one."""
    fault = synchronize()
    if fault is None:
        return None
    status = Status.DEVICE_ASSERT if fault.code == _ASSERT_CODE else Status.FAULT
    return Outcome(status, f"the op ends in {fault}", fatal=True, code=fault.code)


def attempt(
    device: Device,
    call: Callable[[], object],
    *,
    raises: bool = False,
    judged_by: Toolkit | None = None,
) -> Outcome:
    """Call the op, and return how that ended, once the device is idle. It has no results yet.

    With `raises`, an error of the op's own is raised, and so keeps its traceback. With the toolkit
    `judged_by`, an error is a refusal only if the op raises it on purpose.
    """
    machine = machine_of(device)
    machine.take_last_errors()
    try:
        with judged_by.noting_errors() if judged_by else nullcontext():
            call()
    except Exception as error:
        machine.take_last_errors()
        if _ends_the_test(error):
            raise
        if isinstance(error, KernelFaultError):
            return Outcome(Status.FAULT, f"the op faults:\n{error}", site=error.site)
        if fault := wait_for_fault():
            return fault
        if raises:
            raised_by_op(error)
            raise
        return _sorted(error, judged_by)
    # Read before waiting: on HIP 6 any other call erases the last error.
    dropped = [each for each in machine.take_last_errors() if each.code in _BAD_LAUNCH_CODES]
    if fault := wait_for_fault():
        return fault
    return bad_launch(f"{dropped[0]}, which the op does not check for") if dropped else Outcome()


def bad_launch(error: str, limit: str | None = None) -> Outcome:
    text = f"the op makes a launch that the driver refuses: {error}"
    return Outcome(Status.BAD_LAUNCH, text, limit=limit)


def _sorted(error: Exception, judged_by: Toolkit | None) -> Outcome:
    """Return the outcome for an error that the op has raised."""
    if isinstance(error, NoBackwardError):
        return Outcome(Status.NO_BACKWARD, str(error))
    if is_out_of_memory(error):
        return Outcome(Status.NO_MEMORY, describe(error))
    if isinstance(error, UnsupportedError):
        return Outcome(Status.OBSTACLE, str(error))
    if isinstance(error, LaunchLimitError):
        return bad_launch(str(error), error.limit)
    if _BAD_LAUNCH.search(str(error)):
        return bad_launch(describe(error))
    if isinstance(error, _MISTAKES) or (judged_by and _is_accident(error, judged_by)):
        return broken(error)
    return Outcome(Status.REFUSED, describe(error))


def broken(error: Exception) -> Outcome:
    """Return the outcome for an error that is a mistake in the op, with the line that raised it."""
    stack = [StackLine.of(*each) for each in traceback.walk_tb(error.__traceback__)]
    outcome = Outcome(Status.BROKEN, f"the op raises {describe(error)}")
    if raised_at := users_line(reversed(stack)):
        site = Site.in_python(raised_at.function, raised_at.path, raised_at.line)
        return replace(outcome, notes=(f"it was raised at {site.place}: {site.text}",), site=site)
    return outcome


def _is_accident(error: Exception, toolkit: Toolkit) -> bool:
    """Whether the error is not from a raise or an assert of the op's, in Python or native code."""
    if isinstance(error, NotImplementedError):
        return False
    if type(error).__module__.startswith("triton."):
        return "Assertion" not in type(error).__name__
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS":
        return False
    # An extension's own checks raise these two.
    return toolkit.is_from_framework(error) or not isinstance(error, RuntimeError | ValueError)
