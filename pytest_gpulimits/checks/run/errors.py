"""Call an op, wait for the device, and sort what went wrong: a fault, a launch, or a refusal."""

import re
import unittest
from collections.abc import Iterator
from contextlib import contextmanager

from ...exceptions import (
    KernelFaultError,
    LaunchLimitError,
    MissingToolError,
    UnsupportedError,
    is_out_of_memory,
)
from ...hardware.native.process import synchronize
from ...launch.device import Device, machine_of
from ..oracles.results import Outcome

# How torch, Triton, CuPy and JAX word the two errors that a driver gives for an illegal launch.
_BAD_LAUNCH = re.compile(
    r"(?:CUDA|HIP) error: invalid (?:argument|configuration)|Triton Error \[\w+\]: +(?:Code: \d+, "
    r"Messsage: )?invalid (?:argument|configuration)"
    r"|(?:cuda|hip)ErrorInvalid(?:Value|Configuration)|CUDA_ERROR_INVALID_VALUE"
)
_BAD_LAUNCH_CODES = 1, 9  # An invalid value, and an invalid configuration.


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


def note_fault(outcome: Outcome) -> bool:
    """Wait for all of the device's streams. Return whether it has faulted, and note that."""
    if fault := synchronize():
        outcome.fault, outcome.fatal = f"the op ends in {fault}", True
        outcome.bad_launch = outcome.refusal = outcome.obstacle = outcome.shortage = None
    return bool(fault)


@contextmanager
def calling(device: Device, outcome: Outcome, *, refusable: bool = True) -> Iterator[None]:
    """Put what goes wrong in the block into `outcome`, and end only once the device is idle.

    Unless `refusable`, an error of the op's own is raised.
    """
    machine = machine_of(device)
    machine.take_last_errors()
    try:
        yield
    except Exception as error:
        machine.take_last_errors()
        if _ends_the_test(error):
            raise
        if isinstance(error, KernelFaultError):
            outcome.fault = f"the op faults:\n{error}"
        elif note_fault(outcome):
            pass
        elif not refusable:
            raise
        elif is_out_of_memory(error):
            outcome.shortage = describe(error)
        elif isinstance(error, UnsupportedError):
            outcome.obstacle = str(error)
        elif isinstance(error, LaunchLimitError):
            outcome.bad_launch = str(error)
        elif _BAD_LAUNCH.search(str(error)):
            outcome.bad_launch = describe(error)
        else:
            outcome.refusal = describe(error)
    else:
        # Read before waiting: on HIP 6 any other call erases the last error.
        dropped = [each for each in machine.take_last_errors() if each.code in _BAD_LAUNCH_CODES]
        if not note_fault(outcome) and dropped:
            outcome.bad_launch = f"{dropped[0]}, which the op does not check for"
