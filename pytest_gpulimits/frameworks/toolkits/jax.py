"""JAX's toolkit. Its arrays have no layout to vary, so they are only repeated and shifted."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from ..protocol import Array
from . import numpy
from .numpy import Allocate, Measurement, Sizes


class Toolkit(numpy.Toolkit):
    survives_fork = False
    prefix = "jnp"
    imports = "import jax.numpy as jnp\nimport numpy"
    empty_sources = ()

    def __init__(self, framework: Any) -> None:
        super().__init__(framework)
        wide = ("float64",) if self.module.config.jax_enable_x64 else ()
        self.float_dtypes = "float32", "bfloat16", "float16", *wide

    def is_ordinary(self, array: Array) -> bool:
        return self.framework.kind(array.dtype) in "biufc" and len(array.sharding.device_set) == 1

    def strides(self, array: Array) -> Sizes:
        return tuple(range(array.ndim, 0, -1))  # Only their order is used.

    def take(self, array: Array, axis: int, indices: Any) -> Array:
        return self.framework.adopt(self.framework.to_numpy(array).take(indices, axis))

    def concatenate(self, arrays: Sequence[Array], axis: int) -> Array:
        """This joins small arrays, so the host does it and nothing is compiled."""
        return self.framework.adopt(
            np.concatenate(list(map(self.framework.to_numpy, arrays)), axis)
        )

    def pieces(self, array: Array, axis: int, windows: Sequence[range]) -> Array:
        cut = self.module.lax.dynamic_slice_in_dim
        with self.framework.plain_settings():
            return self.concatenate([cut(array, w.start, len(w), axis) for w in windows], axis)

    def holds_byte(self, array: Array, byte: int) -> Any:
        return np.zeros(array.shape, bool)  # JAX's memory is never poisoned.

    def tiled(self, block: Array, shape: Sizes) -> Array:
        with self.framework.plain_settings():
            return _tiler(self.module)(block, shape)

    def shifted(self, array: Array, axis: int, rows: int, value: float) -> Array:
        widths = [(rows if each == axis else 0, 0, 0) for each in range(array.ndim)]
        with self.framework.plain_settings():
            return self.module.lax.pad(array, np.array(value).astype(array.dtype), widths)

    def finish(self, results: Sequence[object]) -> None:
        """JAX may launch from another thread, and raises a call's error only when waited for."""
        self.module.block_until_ready(results)

    def on_device_of(self, array: Array) -> AbstractContextManager[object]:
        device: AbstractContextManager[object] = self.module.default_device(*array.devices())
        return device

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """JAX has no global generator."""
        yield

    @contextmanager
    def measuring(self, found: Measurement) -> Iterator[None]:
        """XLA does not show its temporaries."""
        yield

    def replacing_empty(self, allocate: Allocate) -> AbstractContextManager[object]:
        return nullcontext()


@cache
def _tiler(jax: Any) -> Any:
    """Return `tiled` as one compiled program, which needs no second large array."""

    def tiled(block: Array, shape: Sizes) -> Array:
        repeats = [-(-size // max(1, n)) for size, n in zip(shape, block.shape, strict=True)]
        return jax.numpy.tile(block, repeats)[tuple(map(slice, shape))]

    return jax.jit(tiled, static_argnums=1)
