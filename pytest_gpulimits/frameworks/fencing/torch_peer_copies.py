"""Let torch copy fenced tensors between GPUs that have no peer access.

Between such GPUs, cudaMemcpyAsync cannot copy mapped memory, and cudaMemcpyPeerAsync can. torch
leaves the choice to its current allocator's `memcpyAsync` method. A pluggable allocator always
takes the first, as torch's own does by default, and neither has a setting for it. So each gets a
copy of its table of virtual methods, in which that one is ours.
"""

import ctypes
import itertools
from collections.abc import Iterable
from ctypes import c_void_p
from typing import Any

from ...exceptions import UnsupportedError

# torch::cuda::CUDAPluggableAllocator::CUDAPluggableAllocator::memcpyAsync, up to its stream's type.
_METHOD = "_ZN5torch4cuda22CUDAPluggableAllocator22CUDAPluggableAllocator11memcpyAsyncEPviPKvim"
_METHODS = f"{_METHOD}P11CUstream_stb", f"{_METHOD}P12ihipStream_tb"
_PEER_COPIES = "cudaMemcpyPeerAsync", "hipMemcpyPeerAsync"
_MOST_METHODS = 128  # torch 2.13's allocators have about 60.
_HEADER = 2  # The entries of a table that lie before its methods: an offset, and the object's type.


def lacks_peer_access(torch: Any) -> bool:
    """Whether any of the visible GPUs cannot reach another's memory."""
    pairs = itertools.permutations(range(torch._C._cuda_getDeviceCount()), 2)
    return not all(itertools.starmap(torch._C._cuda_canDeviceAccessPeer, pairs))


def use_peer_copies(torch: Any, fence: ctypes.CDLL, pluggable: int, own: int) -> None:
    """Have the allocators at these two addresses use the peer copy where it is needed.

    torch's own needs it too, as a fenced tensor may outlive its test.
    """
    library = ctypes.CDLL(torch._C.__file__)
    usual, peer_copy = _address(library, _METHODS), _address(library, _PEER_COPIES)
    pluggable_table = _copy_table(pluggable)
    if not peer_copy or not usual or usual not in pluggable_table:
        raise UnsupportedError(
            f"the GPUs lack peer access, and torch {torch.__version__} cannot copy fenced tensors "
            "between them"
        )
    place = pluggable_table.index(usual)
    fence.fence_torch_set_copies(c_void_p(usual), c_void_p(peer_copy))
    for allocator in (pluggable, own):
        table = _copy_table(allocator)
        table[place] = _address(fence, ["fence_torch_copy"])
        _set_table(allocator, table)


def _address(library: ctypes.CDLL, names: Iterable[str]) -> int | None:
    """Return the address of the first of these functions that the library has."""
    functions = (getattr(library, name) for name in names if hasattr(library, name))
    return next((ctypes.cast(each, c_void_p).value for each in functions), None)


def _copy_table(allocator: int) -> list[int | None]:
    methods = c_void_p.from_address(allocator).value or 0
    start = methods - _HEADER * ctypes.sizeof(c_void_p)
    return list((c_void_p * (_HEADER + _MOST_METHODS)).from_address(start))


def _set_table(allocator: int, table: list[int | None]) -> None:
    entries = (c_void_p * len(table))(*table)
    # Never freed, as torch calls its allocator until the process ends.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(entries))
    methods = ctypes.addressof(entries) + _HEADER * ctypes.sizeof(c_void_p)
    c_void_p.from_address(allocator).value = methods
