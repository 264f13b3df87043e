"""The caching allocators of CuPy, torch and JAX, where the tests have started them."""

import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .process import has_context


class Pool(NamedTuple):
    in_use: int
    total: int
    empty: Callable[[], object] | None  # JAX never gives memory back.


def pools() -> Iterator[Pool]:
    """Asking a library that has not touched the GPU would start it, and break a later fork."""
    cupy, torch = sys.modules.get("cupy"), sys.modules.get("torch")
    if cupy and has_context():
        pool = cupy.get_default_memory_pool()
        yield Pool(pool.used_bytes(), pool.total_bytes(), pool.free_all_blocks)
    if torch and torch.cuda.is_initialized():
        stats = torch.cuda.memory_stats_as_nested_dict()
        in_use, total = (
            stats[kind]["all"]["current"] for kind in ("allocated_bytes", "reserved_bytes")
        )
        yield Pool(in_use, total, torch.cuda.empty_cache)
    if getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None):
        stats = sys.modules["jax"].local_devices()[0].memory_stats() or {}
        yield Pool(stats.get("bytes_in_use", 0), stats.get("pool_bytes", 0), None)
