"""Convert a kernel's arguments to bytes, as cupy.RawKernel does, and also check their types."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..exceptions import ArgumentTypeError, InputError, is_explained
from ..frameworks import framework_of

__tracebackhide__ = is_explained

_KIND2WORDS = {"p": "a pointer", "f": "a float", "i": "an integer", "o": "a struct"}


class Parameter(NamedTuple):
    """A kernel parameter: its `kind`, a key of `_KIND2WORDS`, and its `size` in bytes."""

    kind: str
    size: int

    def __str__(self) -> str:
        return _KIND2WORDS[self.kind] + ("" if self.kind == "p" else f" of {self.size} bytes")


def pack(name: str, parameters: Sequence[Parameter], args: Sequence[object]) -> list[NDArray[Any]]:
    """Return a one-element array for each argument, holding the bytes that the kernel receives."""
    if len(args) != len(parameters):
        raise ArgumentTypeError(f"{name} takes {len(parameters)} arguments, and got {len(args)}")
    return [
        _pack_one(f"argument {number} of {name}", parameter, argument)
        for number, (parameter, argument) in enumerate(zip(parameters, args, strict=True), 1)
    ]


def _pack_one(what: str, parameter: Parameter, argument: Any) -> NDArray[Any]:
    if isinstance(argument, int) and not -(2**63) <= argument < 2**63:
        raise InputError(f"{what} is {argument}, which does not fit an int64; pass np.uint64(n)")
    if parameter.kind == "p":
        return np.array(_address(what, argument), np.uintp)
    if isinstance(argument, int) and not isinstance(argument, bool):
        argument = np.int64(argument)
    if isinstance(argument, bool | float | complex | np.generic) or (
        parameter.kind == "o" and isinstance(argument, np.ndarray) and argument.size == 1
    ):
        value = np.array(argument)
        kind = {"b": "i", "i": "i", "u": "i", "f": "f"}.get(value.dtype.kind, "o")
        # A GPU reads only the low bytes of an integer wider than its parameter, so allow that too.
        narrows = kind == "i" and value.nbytes > parameter.size
        if parameter.kind in (kind, "o") and (value.nbytes == parameter.size or narrows):
            return value
    raise ArgumentTypeError(
        f"{what} is {parameter}, and got {type(argument).__name__}, which a GPU would misread; "
        "pass a NumPy scalar of the kernel's type, such as np.float32(x) or np.int64(n)"
    )


def _address(what: str, argument: Any) -> int:
    """Return the address for a pointer argument: an array, a CPU tensor, an integer or None."""
    if argument is None:
        return 0
    framework = framework_of(argument)
    if framework and framework.on_host and not isinstance(argument, np.generic):
        return framework.address(argument)
    if getattr(argument, "is_cpu", False):  # It acts as a torch tensor, and is none.
        return int(argument.data_ptr())
    if isinstance(argument, int | np.int64 | np.uint64) and not isinstance(argument, bool):
        return int(argument) % 2**64
    raise ArgumentTypeError(
        f"{what} is a pointer, and got {type(argument).__name__}; "
        "pass an array from gpu_device.xp or gpu_arrays, an address, or None"
    )
