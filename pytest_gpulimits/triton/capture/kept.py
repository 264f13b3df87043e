"""What a launch returns in a dry run, for a library that keeps it and launches it again."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import triton

from .compat import Patch

_NOT_FOR_HOOKS = "grid", "warmup"


class KeptKernel:
    """Stands in for Triton's compiled kernel. `kernel[grid](*args)` makes the launch anew.

    Attributes:
        _given: The first launch's arguments by name, and its options, such as `num_warps`.
    """

    def __init__(self, function: Any, given: Mapping[str, Any]) -> None:
        self._function, self.name = function, function.__name__
        varying = {each.name for each in function.params if not each.is_constexpr} | {"grid"}
        self._given = {name: value for name, value in given.items() if name not in varying}

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        def launch(*args: Any, stream: object = None) -> None:
            names = self._function.arg_names
            if len(args) < len(names):  # Some callers leave out the constexprs.
                names = [name for name in names if name not in self._given]
            given = {**self._given, **dict(zip(names, args, strict=False))}
            self._function.run(grid=grid, **given)

        return launch


def returning_kernels() -> list[Patch]:
    """Return the patches that make an intercepted launch call its hooks, and return a kernel."""
    function_type, tuner_type = triton.runtime.JITFunction, triton.runtime.Autotuner
    usual_run, usual_tune = function_type.run, tuner_type.run
    latest: list[KeptKernel] = []

    @functools.wraps(usual_run)
    def run(function: Any, /, *args: Any, **kwargs: Any) -> KeptKernel:
        for hook in function.pre_run_hooks:
            hook(*args, **{key: each for key, each in kwargs.items() if key not in _NOT_FOR_HOOKS})
        usual_run(function, *args, **kwargs)
        given = {**dict(zip(function.arg_names, args, strict=False)), **kwargs}
        latest[:] = [KeptKernel(function, given)]
        return latest[0]

    @functools.wraps(usual_tune)
    def tune(tuner: Any, /, *args: Any, **kwargs: Any) -> KeptKernel:
        usual_tune(tuner, *args, **kwargs)
        return latest[0]

    return [(function_type, "run", run), (tuner_type, "run", tune)]
