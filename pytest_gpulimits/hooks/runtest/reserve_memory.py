"""Claim a test's memory in the ledger before it starts, and release the claim after it."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ...hardware.cores import workers
from ...hardware.specs.records import Holding
from ...hardware.specs.sizes import format_size
from ...ledger.account import Account, Refusal
from ...ledger.admission import Entry, Share
from ...ledger.shares import HOST, MemoryRequest, free_memory, shares_for
from ...ledger.store import default_directory
from ...machine.machine import Machine
from ...machine.pools import IDLE_BYTES
from ..skipping.decide import Skip, lacks_device
from ..state import RunState
from ..xdist import exit_with_controller
from .leftovers import leftover_processes
from .running import GpuTest

# A wait is announced once it is long enough to be taken for a hang.
_QUIET_SECONDS = 5
# A worker's context grows with the kernels that it loads, and its libraries keep workspaces.
_CONTEXTS_PER_WORKER = 1.5


def claim(run: RunState, test: GpuTest) -> None:
    """Wait until the memory that the test asks for is reserved. Set `test.refusal` if it is not."""
    test.refusal = _claim(run, test, test.requirements.vram or MemoryRequest())


def ceiling(run: RunState, test: GpuTest | None) -> int:
    """Return the most that `claiming_more` grants.

    It leaves room for the other workers. A claim that fits only once they keep nothing would wait
    until the run's end.
    """
    vram, machine = test and test.requirements.vram, run.machine
    if vram and vram.nbytes:
        return vram.nbytes
    usable, total = machine.usable_memory() or 0, machine.device.total_memory or 0
    if workers() == 1 or not total:
        return usable
    held = int(workers() * _CONTEXTS_PER_WORKER * machine.context_bytes())
    return min(usable, max(total - held, total // 2))


@contextmanager
def claiming_more(run: RunState, test: GpuTest | None, nbytes: int) -> Iterator[bool]:
    """Reserve memory in the middle of a test, unless its claim covers that already."""
    if nbytes > ceiling(run, test):
        yield False
    elif test is None or run.account is None or nbytes <= (test.claimed or 0):
        yield True
    else:
        before = test.claimed or 0
        # Two tests that each kept a claim while they waited for a larger one could deadlock.
        _publish(run, run.account, exact=True)
        if _claim(run, test, MemoryRequest(nbytes)):
            _claim(run, test, MemoryRequest(before))
            yield False
            return
        try:
            yield True
        finally:
            if not run.fault:
                run.machine.pools.empty()
            run.account.shrink(_shares(run, test, MemoryRequest(before)))
            test.claimed = before


def _shares(run: RunState, test: GpuTest, vram: MemoryRequest) -> dict[str, Share]:
    needs, machine = test.requirements, run.machine
    devices = 0 if lacks_device(needs, machine) else max(1, needs.needs_real_gpu)
    holding = machine.holding(exact=bool(vram.nbytes))
    if vram.nbytes and test.wants_fence(run):
        vram = _with_fence(vram, machine)
    return shares_for(machine, holding, devices, vram, needs.host_memory or MemoryRequest())


def _with_fence(vram: MemoryRequest, machine: Machine) -> MemoryRequest:
    """Add the fence's own memory. A test that might then not fit takes the whole device instead."""
    more = machine.fence_allowance()
    nbytes = (vram.nbytes or 0) + more
    if more and nbytes + more > (machine.usable_memory() or 0):
        return replace(vram, whole=True)
    return replace(vram, nbytes=nbytes)


def _claim(run: RunState, test: GpuTest, vram: MemoryRequest) -> Skip | None:
    """Return None once the claim is granted, or else the reason that it is not."""
    machine = run.machine
    granted = (machine.usable_memory() if vram.whole else vram.nbytes) or 0
    if run.role.rank:
        test.claimed = granted
        return None
    account = run.account = run.account or _open_account(run)
    if vram.nbytes:
        machine.pools.empty()  # Of what unmarked tests have freed.
    shares = _shares(run, test, vram)
    began, waited, announced = time.monotonic(), False, False

    def on_wait(others: Sequence[Entry]) -> None:
        nonlocal waited, announced
        waited = True
        if not announced and time.monotonic() - began > _QUIET_SECONDS:
            announced = True
            _announce(run, test, others)

    refusal = account.claim(test.item.nodeid, shares, lambda: free_memory(shares, machine), on_wait)
    test.wait += time.monotonic() - began if waited else 0
    test.claimed = None if refusal else granted
    test.advice += account.complaints
    account.complaints.clear()
    return _explain(run, refusal, shares[refusal.key].claim) if refusal else None


def release(run: RunState, test: GpuTest) -> None:
    """Drop the test's claim, and tell the ledger what this process still holds."""
    if run.account:
        _publish(run, run.account, exact=bool(test.claimed) or run.account.kept > IDLE_BYTES)


def update_kept(run: RunState) -> None:
    """After a test that is no GPU test: its teardown may have freed what a fixture kept."""
    if run.account:
        run.machine.pools.empty()
        _publish(run, run.account, exact=True)


def _publish(run: RunState, account: Account, *, exact: bool) -> None:
    holding = Holding() if run.fault else run.machine.holding(exact=exact)
    account.release(shares_for(run.machine, holding, 1, MemoryRequest(), MemoryRequest()))
    run.keeps_memory = account.kept > IDLE_BYTES


def _open_account(run: RunState) -> Account:
    config, worker = run.config, run.role.worker
    directories = [run.settings.ledger or default_directory()]
    if worker and config.option.basetemp:  # The workers of a machine share its parent.
        directories.append(Path(config.option.basetemp).parent / "gpulimits-ledger")
    account = Account(directories, worker.get("testrunuid") or str(os.getpid()), run.settings.wait)
    config.add_cleanup(account.close)
    exit_with_controller(run.role)
    return account


def _explain(run: RunState, refusal: Refusal, claimed: int) -> Skip:
    marker, kind, where = "vram", "VRAM", run.machine.device.label
    if refusal.key == HOST:
        marker, kind, where = "host_memory", "host memory", "this host"
    needs = f"needs {format_size(claimed, round_up=True)} of {kind}"
    room = f"{format_size(refusal.room)} on {where}"
    if refusal.permanent:
        reason = f"{needs}, and the workers' contexts leave {room}; run it with fewer workers"
        return Skip("too small", reason, marker)
    waited = f"for all of --gpu-wait={run.settings.wait:g}"
    if refusal.in_jax > IDLE_BYTES:
        waited += f"; they hold {format_size(refusal.in_jax)} in JAX's pool, which never shrinks"
    reason = f"busy: {needs}, and other processes left {room} {waited}"
    return Skip("busy", "; ".join([reason, *leftover_processes()]), marker)


def _announce(run: RunState, test: GpuTest, others: Sequence[Entry]) -> None:
    holders = [f"{e.test} (pid {e.pid})" for e in others if e.state == "running"]
    if terminal := run.config.pluginmanager.get_plugin("terminalreporter"):
        held = f"claimed by {', '.join(holders)}" if holders else "that other processes hold"
        terminal.write_line(f"gpulimits: {test.item.nodeid} waits for memory {held}")
        terminal.flush()  # A CI log would otherwise get it only once the wait is over.
