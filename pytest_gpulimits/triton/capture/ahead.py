"""Learn which kernels Triton has yet to compile, and compile them side by side."""

import warnings
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any
from unittest import mock

import triton

from .compat import CompilerInput


class Uncompiled(BaseException):
    """Triton is about to compile a kernel. A wrapper's `except Exception` does not catch it."""

    def __init__(self, kernel: CompilerInput) -> None:
        super().__init__()
        self.kernel = kernel


def is_supported() -> bool:
    """Whether this Triton's compiler may run in several threads, as it may from 3.5."""
    make_ir = triton.compiler.ASTSource.make_ir
    return hasattr(triton, "AsyncCompileMode") and "target" in make_ir.__code__.co_varnames


@contextmanager
def forbidding_compilation() -> Iterator[None]:
    """Within the block, a kernel that is in none of Triton's caches raises `Uncompiled`."""

    def make_ir(source: Any, target: Any, options: Any, *_: object) -> None:
        raise Uncompiled(CompilerInput(source, vars(options), target))

    with mock.patch.object(triton.compiler.ASTSource, "make_ir", make_ir):
        yield


def compile_all(kernels: Collection[CompilerInput], threads: int) -> None:
    """Put the kernels in Triton's cache directory. Most of its compiler releases the GIL.

    An error is left for the kernel's launch, which compiles it again.
    """
    key2kernel = {repr([each.source.hash(), each.options]): each for each in kernels}
    # Triton changes the filters of warnings, and threads would not restore them in order.
    with warnings.catch_warnings(), ThreadPoolExecutor(threads) as pool:
        list(pool.map(_compile, key2kernel.values()))


def _compile(kernel: CompilerInput) -> None:
    # `triton.compiler.compile` is patched under --gpu-as, and forks there.
    from triton.compiler.compiler import compile as compile_

    with suppress(Exception):
        compiled = compile_(kernel.source, kernel.target, dict(kernel.options))
        # Up to Triton 3.6, each signature has a launcher in C, which takes as long to build.
        triton.runtime.driver.active.launcher_cls(kernel.source, compiled.metadata)
