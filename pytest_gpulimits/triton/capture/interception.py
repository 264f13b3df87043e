"""Intercept Triton's launches, which may then be evaluated, made, or both."""

import sys
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import triton

from ...frameworks.other_card import Patch
from .binding import KernelCall, RefusedByTriton, bind_each_configuration, bind_kernel
from .compat import unreadable


class PendingLaunch(NamedTuple):
    """A launch that an op has asked for.

    - `module`, `name`: those of the kernel's function.
    - `values`: the arguments as they were given.
    - `is_warmup`: whether it is only to be compiled.
    - `compile`: returns a `KernelCall` for each autotune configuration, or raises RefusedByTriton.
    - `run`: makes the launch, and returns what Triton does.
    - `variants`: the name and constexpr values of each kernel that it is known to launch. Those
      below an autotuner are known once `compile` or `run` has been called.
    """

    module: str
    name: str
    values: Sequence[Any]
    is_warmup: bool
    compile: Callable[[], list[KernelCall]]
    run: Callable[[], Any]
    variants: set[Hashable]


def binary_size(compiled: Any) -> int:
    """Return the bytes of machine code in what a launch has returned. An interpreted one has 0."""
    return len(getattr(compiled, "kernel", b""))


class Interception(threading.local):
    """With `patches()` applied, each launch calls `on_launch` in place of running.

    Decorators launch the kernels that they wrap, and only the outermost launch is passed on.

    Attributes:
        _compiled: While a launch is being compiled, its configurations so far. Otherwise None.
        _running: Whether a launch is being made.
        _variants: The `variants` of the launch that is being compiled or made.
    """

    def __init__(self, on_launch: Callable[[PendingLaunch], Any]) -> None:
        self._on_launch = on_launch
        self._compiled: list[KernelCall] | None = None
        self._running = False
        self._variants: set[Hashable] = set()

    def patches(self) -> list[Patch]:
        try:
            kernel, tuner = triton.runtime.JITFunction, triton.runtime.Autotuner
            return [
                (kernel, "run", self._replacement(kernel.run, bind_kernel)),
                (tuner, "run", self._replacement(tuner.run, bind_each_configuration)),
            ]
        except AttributeError as error:
            raise unreadable(error) from None

    def _replacement(self, launch: Callable[..., Any], compile_: Callable[..., None]) -> Any:
        def replacement(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
            is_nested = self._compiled is not None or self._running
            if not is_nested:
                self._variants = set()
            if compile_ is bind_kernel:
                self._variants.add(_variant(kernel, args, kwargs))
            if self._compiled is not None:
                return compile_(self._compiled, kernel, args, kwargs)
            if self._running:
                return launch(kernel, *args, **kwargs)

            def compile_all() -> list[KernelCall]:
                compiled = self._compiled = list[KernelCall]()
                try:
                    compile_(compiled, kernel, args, kwargs)
                except triton.CompilationError as error:
                    raise RefusedByTriton(error) from None
                finally:
                    self._compiled = None
                return compiled

            def run() -> Any:
                self._running = True
                try:
                    return launch(kernel, *args, **kwargs)
                finally:
                    self._running = False

            function, values = getattr(kernel, "base_fn", kernel), [*args, *kwargs.values()]
            names, is_warmup = (function.__module__, function.__name__), bool(kwargs.get("warmup"))
            pending = PendingLaunch(*names, values, is_warmup, compile_all, run, self._variants)
            return self._on_launch(pending)

        # Where `torch.compile` falls back to Python for a launch, it must not trace this.
        dynamo = sys.modules.get("torch._dynamo")
        return dynamo.disable(replacement) if dynamo else replacement


def _variant(kernel: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Hashable:
    """Return a kernel's name and the text of its constexpr arguments."""
    given = {**dict(zip(kernel.arg_names, args, strict=False)), **kwargs}
    constants = [given.get(each.name, each.default) for each in kernel.params if each.is_constexpr]
    return kernel.__name__, *map(repr, constants)
