"""`SavedArrays`: how a written check builds its example."""

import os
import zlib
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ... import frameworks
from ...exceptions import InputError, UnsupportedError, did_you_mean, is_explained
from ...frameworks.protocol import Array, Framework
from ...frameworks.toolkits import toolkit_for
from ...launch.current import get_device
from . import archive
from .archive import SavedArray
from .values import rebuild

__tracebackhide__ = is_explained


class SavedArrays:
    """The arrays of a call that `--gpu-write-checks` has seen.

    `path` is that of their data file, from the folder of the file `beside`.
    """

    def __init__(self, beside: str | os.PathLike[str], path: str) -> None:
        self._path = Path(beside).parent / path
        self._name2array = archive.read(self._path)

    def array(
        self,
        name: str,
        shape: Sequence[int],
        dtype: str,
        *,
        strides: Sequence[int] | None = None,
        requires_grad: bool = False,
    ) -> Array:
        """Return that array, in its own framework and on the test's device.

        Values that are drawn at random can take any shape. Those that were kept exactly cannot.
        """
        if name not in self._name2array:
            raise InputError(
                f"{self._path} has no array {name!r}{did_you_mean(name, self._name2array)}"
            )
        saved, shape = self._name2array[name], tuple(shape)
        if saved.values.kind == "exact" and shape != saved.shape:
            raise InputError(
                f"{name} was saved with its exact values, in the shape {saved.shape}; for the "
                f"shape {shape}, make the array yourself"
            )
        framework = _framework(saved)
        values = rebuild(saved.values, shape, seed=zlib.crc32(name.encode()))
        array = framework.cast(framework.adopt(np.array(values)), dtype)
        if strides is not None:
            array = _with_strides(framework, array, tuple(strides))
        return array.requires_grad_() if requires_grad else array

    def load_state(self, name: str, module: Any) -> None:
        """Give a torch module the parameters and buffers that it had, on the test's device."""
        for key, saved in self._name2array.items():
            if key.startswith(f"{name}."):
                path, _, attribute = key.removeprefix(f"{name}.").rpartition(".")
                owner, array = module.get_submodule(path), self.array(key, saved.shape, saved.dtype)
                tensor = getattr(owner, attribute).requires_grad_(False)
                tensor.data = array  # In place, as another module may share this tensor.
                tensor.requires_grad_(saved.requires_grad)


def _framework(saved: SavedArray) -> Framework:
    on_host, name = saved.on_host or get_device().emulated, saved.framework
    if name == "xp":
        name = "numpy" if on_host else "cupy"
    import_module(name)
    if framework := frameworks.named(name).placed(on_host):
        return framework
    raise UnsupportedError(f"this check has {name} arrays, which need a real GPU")


def _with_strides(framework: Framework, array: Array, strides: tuple[int, ...]) -> Array:
    shape = tuple(array.shape)
    if len(strides) != len(shape):
        raise InputError(f"the strides {strides} do not suit the shape {shape}")
    reach = 1 + sum(max(size - 1, 0) * step for size, step in zip(shape, strides, strict=True))
    flat = framework.empty(reach, array.dtype)
    framework.write(flat, ..., 0)
    view = toolkit_for(framework).view(flat, shape, strides)
    once = tuple(slice(None) if step else slice(1) for step in strides)
    framework.write(view, once, array[once])
    return view
