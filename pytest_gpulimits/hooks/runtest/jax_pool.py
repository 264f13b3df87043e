"""Account for JAX's pool, which never gives memory back and serves no other framework.

The ledger counts the pool against other processes. It admits a test of the pool's own process,
since that test may well use JAX. Whether it does shows only when it runs out of memory.
"""

import pytest

from ... import frameworks
from ...hardware.specs.sizes import format_size
from ...machine.pools import IDLE_BYTES
from .. import jax_preallocation
from ..skipping.decide import Skip
from ..state import RunState
from .running import GpuTest

# On a test: the skip to report if another framework runs out of memory in it.
_skip_key = pytest.StashKey[Skip]()
_warned_key = pytest.StashKey[bool]()

_FULL = 0.98  # A preallocated pool is this near to its limit: the two are rounded differently.


def prepare(run: RunState, test: GpuTest) -> None:
    """Turn preallocation off. If it is too late for that, note what the pool means to this test."""
    jax_preallocation.turn_off(run.config)
    pool = 0 if test.claimed is None or run.fault else run.machine.pools.unshrinkable()
    if pool <= IDLE_BYTES or run.machine.device.emulated:
        return
    if pool >= _FULL * (frameworks.named("jax").pool_limit() or float("inf")):
        _warn(run, test, pool)
    if needed := test.requirements.vram and test.requirements.vram.nbytes:
        others = run.machine.pools.total() - pool  # As for the ledger, these may serve the claim.
        free = run.machine.free_memory(0)
        if free is not None and free + others < needed:
            reason = (
                f"needs {format_size(needed, round_up=True)} of VRAM, and JAX's pool of "
                f"{format_size(pool)} left {format_size(free + others)} for other frameworks on "
                f"{run.machine.device.label}; run it apart from the JAX tests"
            )
            test.item.stash[_skip_key] = Skip("busy", reason, "vram")


def skip_for(run: RunState, test: GpuTest, out_of_memory: BaseException) -> Skip | None:
    """Return a skip if JAX's pool had left too little for the claim of a test that ran out."""
    skip = test.item.stash.get(_skip_key, None)
    if skip is None or "RESOURCE_EXHAUSTED" in str(out_of_memory):  # JAX's own error.
        return None
    _warn(run, test, run.machine.pools.unshrinkable())
    return skip


def _warn(run: RunState, test: GpuTest, pool: int) -> None:
    if _warned_key not in run.config.stash:
        run.config.stash[_warned_key] = True
        test.advice.append(
            f"JAX's pool holds {format_size(pool)} of {run.machine.device.label}, which no other "
            "framework or process can use until this one ends. To keep it small, set "
            f"{jax_preallocation.VARIABLE}=false before JAX starts"
        )
