"""The arrays, pools and streams of NumPy, CuPy, torch and JAX. This module finds the right one.

A module here is imported only after its framework has been. To add one, see docs/architecture.md.
"""

import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from ..hardware.native.process import synchronize
from .protocol import Array, Framework

# Each is the framework's import name, our module's name and, capitalised, our class's name.
_NAMES = "numpy", "cupy", "torch", "jax"

# Modules that take long to import and start no GPU work, so that a spare process may load them.
SLOW_IMPORTS = frozenset({"cupy", "torch", "torch._dynamo", "triton", "jax"})


@cache
def named(name: str) -> Framework:
    """Return the framework of that import name, placed on the GPU if it can use one."""
    framework: Framework = getattr(import_module(f".{name}", __name__), name.capitalize())()
    return framework


def loaded() -> list[Framework]:
    """Return the frameworks that this process has imported."""
    return [named(name) for name in _NAMES if sys.modules.get(name)]


def loaded_for(*, on_host: bool) -> list[Framework]:
    """Return the imported frameworks that can make arrays on the host, or else on the GPU."""
    return [placed for each in loaded() if (placed := each.placed(on_host))]


def framework_of(array: object) -> Framework | None:
    """Return the array's framework, placed on the array's device. None if it is not an array."""
    return next(filter(None, (each.for_array(array) for each in loaded())), None)


def dtype_name(dtype: Any) -> str:
    """Return NumPy's name for a dtype of any framework, such as "float32"."""
    return next((each for each in loaded() if each.has_dtype(dtype)), named("numpy")).label(dtype)


def is_capturing() -> bool:
    """Whether a framework's current stream is being captured into a graph.

    Waiting for the device would spoil that capture.
    """
    for each in loaded():
        with suppress(Exception):  # It fails after a fault.
            if each.is_capturing():
                return True
    return False


def wait_for(*arrays: object) -> None:
    """Wait for all of the GPU's streams, if any of these is an array on a GPU.

    A framework orders its work on the current stream alone, and a kernel may have run on any. A
    fault is left for the next GPU call to raise.
    """
    if any((framework := framework_of(each)) and not framework.on_host for each in arrays):
        synchronize()


def to_host(array: Array) -> Array:
    """Return a NumPy copy, once all streams are done.

    Floating-point values become float64, which holds every such type.
    """
    wait_for(array)
    host = named("numpy")
    values = host.adopt(array)
    with host.module.errstate(invalid="ignore"):  # A guard zone's NaN is a signalling one.
        return host.module.array(values, "float64" if host.kind(values.dtype) == "f" else None)
