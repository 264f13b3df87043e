"""Take from one of a call's arrays what its data file keeps."""

import math
import sys
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ...frameworks import framework_of, named, wait_for
from ...frameworks.protocol import Array, Framework
from ...frameworks.toolkits import toolkit_for
from . import values
from .archive import SavedArray
from .values import SavedValues, Shape

_MOST_INTEGERS = 2**24
_MOST_INTEGER_BYTES = 2**19  # Once they are compressed.


class CannotWrite(Exception):
    """A call cannot be written down. The message says why."""


def is_traced(value: object) -> bool:
    """Whether this stands for an array under a transformation of JAX's, such as `jit`."""
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, jax.core.Tracer)


def array_framework(value: object) -> Framework | None:
    """Return the framework of an array. None for anything else, such as a NumPy scalar."""
    if is_traced(value):
        return named("jax").placed(sys.modules["jax"].default_backend() == "cpu")
    return None if isinstance(value, np.generic) else framework_of(value)


def strides_of(array: Array, framework: Framework) -> Shape | None:
    """Return the strides of a view. None if it is dense, or has strides that are not rebuilt."""
    if not framework.is_mutable:
        return None
    shape, strides = tuple(array.shape), toolkit_for(framework).strides(array)
    is_dense = all(
        size == 1 or strides[axis] == math.prod(shape[axis + 1 :])
        for axis, size in enumerate(shape)
    )
    return None if is_dense or 0 in shape or min(strides) < 0 else strides


def take(
    name: str,
    array: Array,
    framework: Framework,
    *,
    emulated: bool,
    is_known: Callable[[Any], bool],
) -> tuple[SavedArray, bool]:
    """Return what to save of the array, and whether its values will be like its own.

    `is_known` says whether a torch tensor's values were computed, as in a dry run some are not.
    """
    if not (is_traced(array) or toolkit_for(framework).is_ordinary(array)):
        raise CannotWrite(f"{name} is a {type(array).__name__} that is not plain strided numbers")
    shape, kind = tuple(array.shape), framework.kind(array.dtype)
    dtype = framework.label(array.dtype)
    needs_gradient = bool(getattr(array, "requires_grad", False))
    if is_traced(array) or (framework.name == "torch" and not is_known(array)):
        if kind != "f":
            raise CannotWrite(f"the values of {name} were not computed, and may be indices")
        saved, is_faithful = values.unknown_values(), False
    elif kind == "f" or (dtype in ("int8", "uint8") and math.prod(shape) > values.SAMPLE_ELEMENTS):
        sample = array[tuple(map(slice, values.sample_shape(shape)))] if shape else array
        is_trained = needs_gradient and isinstance(array, sys.modules["torch"].nn.Parameter)
        on_host = _on_host(sample, framework)
        saved, is_faithful = values.summarise(on_host, shape, is_trained=is_trained)
    else:
        saved, is_faithful = _exact(name, array, framework), True
    is_xp = framework.name == ("numpy" if emulated else "cupy")
    stays_on_host = framework.on_host and not emulated
    name = "xp" if is_xp else framework.name
    return SavedArray(name, stays_on_host, shape, dtype, needs_gradient, saved), is_faithful


def _on_host(array: Array, framework: Framework) -> Any:
    """Return a NumPy copy. Floats become float32, unless they are wider."""
    wait_for(array)
    is_short = framework.kind(array.dtype) == "f" and framework.itemsize(array.dtype) <= 4
    return np.array(framework.to_numpy(array), np.float32 if is_short else None)


def _exact(name: str, array: Array, framework: Framework) -> SavedValues:
    count = math.prod(array.shape)
    if count <= _MOST_INTEGERS:
        numbers = _on_host(array, framework)
        if len(zlib.compress(numbers.tobytes(), 1)) <= _MOST_INTEGER_BYTES:
            return SavedValues("exact", numbers)
    raise CannotWrite(
        f"{name} has {count:,} values that must be kept exactly, which would take over "
        f"{_MOST_INTEGER_BYTES // 1024} KiB"
    )
