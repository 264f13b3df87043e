"""How much device memory is allocated through CuPy, torch and our own allocators, and its peak."""

import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

# torch keeps a cuBLAS workspace from its first product on, which is no test's leak.
_TORCH_WORKSPACES = 2**26 + 2**20


def _torch() -> Any:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return cuda if cuda and cuda.is_initialized() else None


def _torch_bytes(figure: str) -> int:
    with suppress(Exception):  # After a fault, or from a stand-in for the library.
        if cuda := _torch():
            return int(cuda.memory_stats_as_nested_dict()["allocated_bytes"]["all"][figure])
    return 0


def _reset_torch() -> None:
    with suppress(Exception):
        if cuda := _torch():
            cuda.reset_peak_memory_stats()


class Usage:
    """There is one for the process. CuPy's allocations count only within `watching`."""

    def __init__(self) -> None:
        self._current = self._peak = self._torch_peak = 0
        self._base = self._torch_base = self._settled = self._torch_settled = 0
        self._hooked = True  # False only while a hook is wanted, and there is none.

    def add(self, nbytes: int) -> None:
        self._current += nbytes
        self._peak = max(self._peak, self._current)

    def track(self, owner: object, nbytes: int) -> "weakref.finalize[Any, Any]":
        """Count `nbytes` until `owner` goes, or the result is called."""
        self.add(nbytes)
        return weakref.finalize(owner, self.add, -nbytes)

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._base = self._peak = self._current
        self._torch_base = self._torch_peak = _torch_bytes("current")
        _reset_torch()
        with ExitStack() as self._hooks:
            self._hooked = False
            self.hook_cupy()
            yield

    def hook_cupy(self) -> None:
        """Also for a CuPy that is first imported in the middle of a test."""
        base = getattr(getattr(sys.modules.get("cupy"), "cuda", None), "MemoryHook", None)
        if isinstance(base, type) and not self._hooked:
            self._hooked = True
            self._hooks.callback(setattr, self, "_hooked", True)
            methods = {
                "name": "gpulimits",
                "malloc_postprocess": lambda _, **o: self.add(o["mem_size"] * bool(o["mem_ptr"])),
                "free_postprocess": lambda _, **o: self.add(-o["mem_size"]),
            }
            with suppress(KeyError):  # This run is nested in another.
                self._hooks.enter_context(type("Hook", (base,), methods)())

    @contextmanager
    def hiding_torch(self) -> Iterator[None]:
        """For tensors that are hollow, which torch would count at their full size."""
        self._torch_peak = max(self._torch_peak, _torch_bytes("peak"))
        try:
            yield
        finally:
            _reset_torch()

    def peak(self) -> int:
        """Since `watching` began. torch's peak and the others' are taken to have coincided."""
        torch_peak = max(self._torch_peak, _torch_bytes("peak"))
        return self._peak - self._base + torch_peak - self._torch_base

    def settle(self) -> None:
        """What is allocated now is the fixtures'."""
        self._settled, self._torch_settled = self._current, _torch_bytes("current")

    def growth(self) -> int:
        """Since `settle`."""
        in_torch = _torch_bytes("current") - self._torch_settled
        return max(0, self._current - self._settled) + in_torch * (in_torch > _TORCH_WORKSPACES)


usage = Usage()
