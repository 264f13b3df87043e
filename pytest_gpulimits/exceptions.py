"""What the package raises and warns with."""

import re
import sys
import warnings
from collections.abc import Iterable
from operator import methodcaller


class GpuLimitsWarning(UserWarning):
    """Advice from the plugin. `filterwarnings = error` does not turn it into a failure."""


def advise(message: str, path: str, line: int) -> None:
    """Warn at that line. An `ignore` filter silences it; an `error` filter just shows it."""
    try:
        warnings.warn_explicit(message, GpuLimitsWarning, path, line)
    except GpuLimitsWarning as warning:
        warnings.showwarning(warning, GpuLimitsWarning, path, line)


def caller() -> tuple[str, int]:
    """The file and line that called into this package."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("pytest_gpulimits."):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


class GpuLimitsError(Exception):
    """An error whose message names its cause, so that our own frames would add nothing."""


class InputError(GpuLimitsError, ValueError):
    """A marker, setting or argument that cannot be used."""


class ArgumentTypeError(GpuLimitsError, TypeError):
    """An argument of a kind that cannot be used."""


class MissingToolError(GpuLimitsError, RuntimeError):
    """The machine lacks something that must be installed: a compiler, CuPy, a newer driver."""


class UnsupportedError(GpuLimitsError, RuntimeError):
    """This machine cannot do what the test asks. The plugin reports it as a skip."""


class AllocationError(GpuLimitsError, MemoryError):
    """The device refused an allocation."""


class LaunchLimitError(GpuLimitsError):
    """A grid or block that the device would refuse, wrap or truncate."""


class KernelError(GpuLimitsError):
    """A kernel does not compile, or the host emulator caught it misbehaving."""


class SizeRefusedError(AssertionError):
    """`gpu_check.rows` met no wrong value, but the op raised its own error at a large size."""


def explains_fault(error: Exception) -> Exception:
    """Mark an error as the verdict on a GPU fault. The test then ends as the error says."""
    vars(error)["explains_fault"] = True
    return error


# A module sets `__tracebackhide__` to this, and pytest then ends the traceback of an explained
# error at the user's line. Any other exception is our bug, and keeps its frames.
is_explained = methodcaller("errisinstance", (GpuLimitsError, AssertionError))


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known word that `word` is most likely a misspelling of."""
    import difflib  # Every run loads this module, and few misspell anything.

    folded2known = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word.lower(), folded2known, n=1, cutoff=cutoff)
    return folded2known[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A clause that suggests the nearest known word, or nothing."""
    match = nearest(word, known)
    return f" (did you mean {match!r}?)" if match else ""


_OUT_OF_MEMORY = r"[Oo]ut of memory|ErrorMemoryAllocation|OutOfMemory|OUT_OF_MEMORY|ALLOC_FAILED"


def is_out_of_memory(error: BaseException) -> bool:
    """CuPy and NumPy raise MemoryErrors. torch and the runtimes' bindings say it in words."""
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and bool(re.search(_OUT_OF_MEMORY, repr(error)))
    )
