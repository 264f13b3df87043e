"""Hold each GPU test back until the memory that it names is its own."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from . import items
from .cleanup import IDLE_BYTES, empty_pools
from .run import GpuTest, Run, gpu_test_key

if TYPE_CHECKING:
    from ..ledger.account import Account, Refusal
    from ..ledger.admission import Entry
    from ..ledger.stakes import Wish

# A wait is announced once it is long enough to be taken for a hang.
_QUIET_SECONDS = 5


class Claims:
    """The wait lies outside set-up, so that pytest-timeout and JUnit do not count it."""

    def __init__(self, run: Run, config: pytest.Config) -> None:
        self._run = run
        self._config = config
        self._account: Account | None = None
        self._claimed = self._sized = False
        self._kept = 0
        run.claim = self.claim

    @contextmanager
    def around(self, item: pytest.Item) -> Iterator[None]:
        try:
            test = item.stash.get(gpu_test_key, None)
            if test and not (test.skip or test.error or items.pytest_will_not_run(item)):
                self.claim(item, test)
            yield
        finally:
            # Any test's teardown may free what a fixture kept.
            if self._claimed or self._kept > IDLE_BYTES:
                self._release()

    def pytest_unconfigure(self) -> None:
        if self._account:
            self._account.close()

    def claim(self, item: pytest.Item, test: GpuTest) -> None:
        from ..ledger.stakes import measure, stakes_for

        if self._claimed:
            return
        machine, account = self._run.machine, self._account or self._open()
        wish = self._wish(test)
        if wish.vram and not self._run.fault:
            empty_pools()  # Of what unmarked tests have freed.
        stakes = stakes_for(wish, machine, self._run.holding(exact=wish.vram > 0))
        began, announced = time.monotonic(), False

        def on_wait(others: "Sequence[Entry]") -> None:
            nonlocal announced
            if not announced and time.monotonic() - began > _QUIET_SECONDS:
                announced = True
                self._announce(item, others)

        self._claimed, self._sized = True, wish.vram > 0
        refusal = account.claim(item.nodeid, stakes, lambda: measure(stakes, machine), on_wait)
        test.wait = time.monotonic() - began
        if refusal:
            test.skip_kind = "too small" if refusal.for_good else "busy"
            test.skip = self._explain(refusal, stakes[refusal.key].claim)
        test.advice += account.complaints
        account.complaints.clear()

    def _release(self) -> None:
        from ..ledger.stakes import Wish, stakes_for

        assert self._account is not None
        if not (self._claimed or self._run.fault):
            empty_pools()
        holding = self._run.holding(exact=self._sized or self._kept > IDLE_BYTES)
        self._claimed, self._kept = False, holding.nbytes
        self._account.release(stakes_for(Wish(devices=1), self._run.machine, holding))

    def _open(self) -> "Account":
        from ..ledger.account import Account
        from ..ledger.store import default_directory

        config, settings = self._config, self._run.settings
        directories = [settings.ledger or default_directory()]
        worker = getattr(config, "workerinput", {})
        if worker and config.option.basetemp:  # The workers of a machine share its parent.
            directories.append(Path(config.option.basetemp).parent / "gpulimits-ledger")
        self._account = Account(
            directories, worker.get("testrunuid") or str(os.getpid()), settings.wait
        )
        self._run.scope = self._account.inner_scope
        return self._account

    def _wish(self, test: GpuTest) -> "Wish":
        from ..ledger.stakes import Wish
        from .demands import Need
        from .verdicts import lacks_device

        demands = test.demands
        vram, host = demands.vram or Need(), demands.host_memory or Need()
        devices = 0 if lacks_device(demands, self._run.machine) else max(1, demands.needs_real_gpu)
        return Wish(devices, vram.nbytes or 0, vram.whole, host.nbytes or 0, host.whole)

    def _explain(self, refusal: "Refusal", claim: int) -> str:
        from ..hardware.sizes import format_size
        from ..ledger.stakes import HOST

        kind, where = "VRAM", self._run.machine.device.label
        if refusal.key == HOST:
            kind, where = "host memory", "this host"
        need, room = format_size(claim, round_up=True), format_size(refusal.room)
        if refusal.for_good:
            return (
                f"needs {need} of {kind}, and the workers' contexts leave {room} on {where}; "
                "run it with fewer workers"
            )
        return (
            f"busy: needs {need} of {kind}, and other processes left {room} on {where} "
            f"for all of --gpu-wait={self._run.settings.wait:g}"
        )

    def _announce(self, item: pytest.Item, others: "Sequence[Entry]") -> None:
        holders = [f"{e.test} (pid {e.pid})" for e in others if e.state == "running"]
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            held = f"claimed by {', '.join(holders)}" if holders else "that other processes hold"
            terminal.write_line(f"gpulimits: {item.nodeid} waits for memory {held}")
            terminal.flush()  # A CI log would otherwise get it only once the wait is over.
