"""The package's exceptions and its warning, with helpers for writing error messages."""

import re
import sys
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .sources import Site


class GpuLimitsWarning(UserWarning):
    """Advice from the plugin. `filterwarnings = error` does not turn it into a failure."""


def advise(message: str, path: str, line: int) -> None:
    """Issue a `GpuLimitsWarning` at `path` and `line`, without ever raising it.

    An `ignore` filter silences the warning. Under an `error` filter it is only shown.
    """
    try:
        warnings.warn_explicit(message, GpuLimitsWarning, path, line)
    except GpuLimitsWarning as warning:
        warnings.showwarning(warning, GpuLimitsWarning, path, line)


def caller() -> tuple[str, int]:
    """Return the file and line of the innermost caller that is outside this package."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("pytest_gpulimits."):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


class GpuLimitsError(Exception):
    """The base of errors whose message explains the cause, so tracebacks hide our frames."""


class InputError(GpuLimitsError, ValueError):
    """A marker, setting or argument has an invalid value."""


class ArgumentTypeError(GpuLimitsError, TypeError):
    """An argument has the wrong type."""


class MissingToolError(GpuLimitsError, RuntimeError):
    """Something must be installed first, such as a compiler, CuPy or a newer driver."""


class UnsupportedError(GpuLimitsError, RuntimeError):
    """This machine cannot do what the test asks. The plugin reports it as a skip."""


class AllocationError(GpuLimitsError, MemoryError):
    """A memory allocation on the device failed."""


class LaunchLimitError(GpuLimitsError):
    """A grid or block that the device would refuse, wrap or truncate.

    `limit` names what it breaks, such as "grid.y", if that is known.
    """

    def __init__(self, message: str = "", limit: str | None = None) -> None:
        super().__init__(message)
        self.limit = limit


class KernelError(GpuLimitsError):
    """A kernel does not compile, or the emulator found an error while running it."""


class KernelFaultError(KernelError):
    """An emulated kernel made a bad access. Unlike a GPU, the emulator can still be used.

    `site` is the line of that access, if it is known.
    """

    def __init__(self, message: str = "", site: "Site | None" = None) -> None:
        super().__init__(message)
        self.site = site


class SizeRefusedError(AssertionError):
    """`gpu_check.rows` found no wrong value, but the op raised an exception at a large size."""


def explains_fault(error: Exception) -> Exception:
    """Flag `error` as already describing a GPU fault, and return it.

    The plugin then lets this error decide the test's outcome, and does not report the fault as a
    failure of its own.
    """
    vars(error)["explains_fault"] = True
    return error


def raised_by_op(error: Exception) -> None:
    """Flag `error` as the user's own, from an op that a check has called."""
    vars(error)["raised_by_op"] = True


def is_explained(excinfo: Any) -> bool:
    """Modules assign this to `__tracebackhide__`, so that a traceback ends at the user's line.

    pytest then hides their frames for a GpuLimitsError, an AssertionError or an op's own error. Any
    other exception is a bug in this package, and keeps its frames.
    """
    error = excinfo.value
    return isinstance(error, GpuLimitsError | AssertionError) or "raised_by_op" in vars(error)


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the word in `known` that is most like `word`, ignoring case; None if none is close."""
    import difflib  # Imported late, because every pytest run loads this module.

    folded2known = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word.lower(), folded2known, n=1, cutoff=cutoff)
    return folded2known[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return " (did you mean 'x'?)" for an error message, or "" if no known word is close."""
    match = nearest(word, known)
    return f" (did you mean {match!r}?)" if match else ""


_OUT_OF_MEMORY = (
    r"[Oo]ut of memory|ErrorMemoryAllocation|OutOfMemory|OUT_OF_MEMORY|ALLOC_FAILED"
    r"|RESOURCE_EXHAUSTED: Failed to allocate"
)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` reports a failed allocation, in any framework.

    CuPy and NumPy raise a MemoryError. torch, JAX and the CUDA and HIP bindings raise a
    RuntimeError, which only its text identifies. A jitted JAX function that has run before raises a
    ValueError that starts with XLA's status, which XLA also gives for other resources than memory.
    """
    from_xla = isinstance(error, ValueError) and str(error).startswith("RESOURCE_EXHAUSTED")
    return isinstance(error, MemoryError) or (
        (from_xla or isinstance(error, RuntimeError))
        and bool(re.search(_OUT_OF_MEMORY, repr(error)))
    )
