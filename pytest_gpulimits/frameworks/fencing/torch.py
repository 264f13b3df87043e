"""Fence torch's GPU tensors, with a pluggable allocator that takes turns with torch's own.

torch lets its allocator be replaced only once, and only before CUDA starts. A pluggable allocator
also lacks statistics, snapshots and memory pools. So torch's own allocator starts as usual, and we
change the one pointer through which torch finds the current allocator. That works at any time,
as each tensor is freed by the allocator that made it. Only `record_stream` is lost, on a tensor
from the allocator that is not current.
"""

import ctypes
import functools
import re
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import c_size_t, c_ulonglong, c_void_p
from typing import Any

from ...exceptions import UnsupportedError
from . import Source, Switch, torch_peer_copies, torch_statistics

# c10::cuda::CUDACachingAllocator::allocator, and its name in the ROCm builds that rename it.
_POINTERS = (
    "_ZN3c104cuda20CUDACachingAllocator9allocatorE",
    "_ZN3c103hip19HIPCachingAllocator9allocatorE",
)

_POOLS = 'it uses one of torch\'s memory pools, as mode="reduce-overhead" does'
_SNAPSHOTS = "it uses torch's memory snapshots"
# After one of these functions of `torch._C`, the rest of a test uses torch's own allocator.
_FUNCTION2REASON = {
    "_cuda_beginAllocateToPool": _POOLS,
    "_cuda_beginAllocateCurrentStreamToPool": _POOLS,
    "_cuda_beginAllocateCurrentThreadToPool": _POOLS,
    "_cuda_getCheckpointState": _POOLS,
    "_cuda_setCheckpointPoolState": _POOLS,
    "_cuda_checkPoolLiveAllocations": _POOLS,
    "_has_Standard_Deleter": _POOLS,
    "_free_And_Remove_DeleterFn": _POOLS,
    "_cuda_memorySnapshot": _SNAPSHOTS,
    "_cuda_record_memory_history": _SNAPSHOTS,
    "_cuda_record_memory_history_legacy": _SNAPSHOTS,
    "_cuda_attach_out_of_memory_observer": "it observes torch's out-of-memory errors",
    "_cuda_setMemoryFraction": "it limits torch's share of the memory",
}
# These are passed on to torch's own allocator, and the test stays fenced.
_PASSED_ON = "_cuda_getMemoryFraction", "_cuda_isHistoryEnabled", "_cuda_getAllocatorBackend"


class TorchSwitch(Switch):
    """Points torch at one allocator or the other.

    Attributes:
        _is_queued: Whether torch will call `_start` when CUDA starts.
        _wanted: Whether the fence is on, and no feature has needed torch's own allocator since.
        _captures: How many graphs are being captured. Their memory must come from torch's pools.
        _pools: The `MemPool`s that exist. Destroying one under our allocator would abort.
        _pointer: torch's pointer to its current allocator, once ours has been installed.
        _own, _ours: The two values that it takes.
        _own_count: How many allocations torch's own allocator had made when it was last left.
        _benchmarks: Whether cuDNN's benchmark mode was on, which needs torch's own allocator.
    """

    def __init__(self, source: Source) -> None:
        self._source, self._torch = source, sys.modules["torch"]
        self._wanted = self._is_queued = self._benchmarks = False
        self._captures = self._own_count = 0
        self._pools: weakref.WeakSet[Any] = weakref.WeakSet()
        self._pointer: c_void_p | None = None
        self._own: int | None = None
        self._ours: int | None = None
        if self._torch.backends.cuda.is_built():
            self._watch_pools_and_graphs()

    def on(self) -> None:
        self._wanted = True
        if self._torch.cuda.is_initialized():
            self._start()
        elif not self._is_queued:
            self._is_queued = True
            self._torch.cuda._lazy_call(self._start)  # As CUDA starts, before any allocation.

    def off(self) -> None:
        with suppress(RuntimeError):  # After a fault.
            if self._is_ours() and self._count_own() > self._own_count:
                self._source.note_gap("torch's own allocator made some of its tensors")
        self._wanted = False
        self._point()
        if self._benchmarks:
            self._benchmarks = False
            self._torch._C._set_cudnn_benchmark(True)

    def is_serving(self) -> bool:
        return self._wanted

    def cannot_serve(self, error: BaseException) -> str | None:
        lack = re.search(r"(?:Pluggable)?Allocator does not (?:yet )?support (\w+)", str(error))
        return lack and f"it needs {lack[1]}, of torch's own allocator"

    def _start(self) -> None:
        if not self._wanted:
            return
        try:
            if self._pools:
                raise UnsupportedError("a torch.cuda.MemPool exists")
            if self._pointer is None:
                self._install()
        except UnsupportedError as error:
            self._give_way(str(error))
            return
        if self._torch._C._get_cudnn_benchmark():
            self._benchmarks = True
            self._torch._C._set_cudnn_benchmark(False)
        self._point()

    def _is_ours(self) -> bool:
        return self._pointer is not None and self._pointer.value == self._ours

    def _point(self) -> None:
        """Make the right allocator current."""
        if self._pointer is None:
            return
        if self._wanted and not self._captures:
            if not self._is_ours():
                self._own_count = self._count_own()
                self._pointer.value = self._ours
            return
        self._pointer.value = self._own
        self._release_pools()

    def _give_way(self, reason: str) -> None:
        """Leave the rest of the test to torch's own allocator."""
        if self._wanted:
            self._source.note_gap(reason)
            self._wanted = False
            self._point()

    @contextmanager
    def _using_own(self) -> Iterator[None]:
        assert self._pointer is not None
        current, self._pointer.value = self._pointer.value, self._own
        try:
            yield
        finally:
            self._pointer.value = current

    def _count_own(self) -> int:
        with self._using_own():
            device = self._torch._C._cuda_getDevice()
            return int(self._own_statistics(device)["allocation"]["all"]["allocated"])

    def _release_pools(self) -> None:
        """Tell torch's own allocator of the graphs that were destroyed while ours was current."""
        pool = (c_ulonglong * 3)()
        while self._source.library.fence_torch_take_released_pool(pool):
            with suppress(RuntimeError):
                self._torch._C._cuda_releasePool(pool[0], (pool[1], pool[2]))

    def _install(self) -> None:
        torch, library = self._torch, self._source.library
        if (backend := torch.cuda.get_allocator_backend()) != "native":
            raise UnsupportedError(f"torch's allocator is {backend}, not its native one")
        pointer = _find_pointer(torch)
        self._source.start_gpu()

        def address(name: str) -> int | None:
            return ctypes.cast(library[f"fence_{name}"], c_void_p).value

        allocator = torch._C._cuda_customAllocator(address("torch_allocate"), address("torch_free"))
        allocator.set_record_stream_fn(address("torch_record_stream"))
        allocator.set_release_pool(address("torch_release_pool"))
        # torch asks the current allocator whether it has started, and refuses if so. This stand-in
        # is a C++ object whose every method returns false.
        methods = (c_void_p * 256)(*[address("false")] * 256)
        stand_in = ctypes.pointer(methods)
        self._own, pointer.value = pointer.value, ctypes.addressof(stand_in)
        try:
            torch._C._cuda_changeCurrentAllocator(allocator)
            self._ours = pointer.value
        finally:
            pointer.value = self._own
        if self._ours and self._own and torch_peer_copies.lacks_peer_access(torch):
            torch_peer_copies.use_peer_copies(torch, library, self._ours, self._own)
        self._pointer, self._own_statistics = pointer, torch._C._cuda_memoryStats
        self._wrap_functions()

    def _wrap_functions(self) -> None:
        """Make the functions that a pluggable allocator lacks behave as usual."""
        calls, library = self._torch._C, self._source.library

        def by_own(usual: Callable[..., Any], *args: Any) -> Any:
            with self._using_own():
                return usual(*args)

        def empty_cache(usual: Callable[[], None]) -> None:
            library.fence_trim(c_size_t(0))
            with self._using_own():
                self._release_pools()
                usual()

        def give_way(reason: str, usual: Callable[..., Any], *args: Any, **options: Any) -> Any:
            self._give_way(reason)
            return usual(*args, **options)

        def statistics(
            change: Callable[..., None], usual: Callable[[int], Any], device: int
        ) -> Any:
            result = by_own(usual, device)
            if ours := torch_statistics.of_device(library, device):
                change(ours, result)
            return result

        for name, reason in _FUNCTION2REASON.items():
            _wrap(calls, name, functools.partial(give_way, reason))
        for name in _PASSED_ON:
            _wrap(calls, name, by_own)
        for name in ("_cuda_emptyCache", "_accelerator_emptyCache"):
            _wrap(calls, name, empty_cache)
        for name, change in torch_statistics.FUNCTION2CHANGE.items():
            _wrap(calls, name, functools.partial(statistics, change))

    def _watch_pools_and_graphs(self) -> None:
        def make_pool(usual: Callable[..., None], pool: Any, *args: Any, **options: Any) -> None:
            self._give_way(_POOLS)
            usual(pool, *args, **options)
            self._pools.add(pool)

        def begin(usual: Callable[..., None], *args: Any, **options: Any) -> None:
            if self._wanted:
                self._source.note_gap("what it allocates while it captures a graph is not fenced")
            self._captures += 1
            self._point()
            try:
                usual(*args, **options)
            except BaseException:
                end(lambda: None)
                raise

        def end(usual: Callable[..., None], *args: Any) -> None:
            try:
                usual(*args)
            finally:
                self._captures = max(0, self._captures - 1)
                self._point()

        cuda, accelerator = self._torch.cuda, getattr(self._torch, "accelerator", None)
        _wrap(getattr(cuda, "MemPool", None), "__init__", make_pool)
        for graph in (cuda.CUDAGraph, getattr(accelerator, "Graph", None)):
            _wrap(graph, "capture_begin", begin)
            _wrap(graph, "capture_end", end)


def _wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Have `around` called with the usual function and its arguments, if this torch has one."""
    if owner is not None and (usual := getattr(owner, name, None)):

        @functools.wraps(usual)
        def wrapper(*args: Any, **options: Any) -> Any:
            return around(usual, *args, **options)

        setattr(owner, name, wrapper)


def _find_pointer(torch: Any) -> c_void_p:
    # A library's handle also finds the symbols of those that it depends on.
    library = ctypes.CDLL(torch._C.__file__)
    for name in _POINTERS:
        with suppress(ValueError):
            return c_void_p.in_dll(library, name)
    raise UnsupportedError(f"the allocator of torch {torch.__version__} cannot be swapped")
