"""The state that the hooks share for a whole run. runtest/running.py has that of one GPU test.

Each field has one writer, which its class's docstring names. Everything else only reads it.
"""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from .options import Settings

if TYPE_CHECKING:
    from ..launch.device import Device
    from ..ledger.account import Account
    from ..machine.inventory import Inventory
    from ..machine.machine import Machine


class Role(NamedTuple):
    """What this process is in its run.

    worker: xdist's `workerinput` in a worker, and empty in any other process.
    rank: it is one of several that torchrun started. A rank never waits for memory or hands its
        tests to a child, as the other ranks would block.
    """

    worker: Mapping[str, Any]
    rank: bool


def find_role(config: pytest.Config) -> Role:
    ranks = os.environ.get("WORLD_SIZE", "").strip()
    return Role(getattr(config, "workerinput", {}), ranks.isdecimal() and int(ranks) > 1)


@dataclass(eq=False, repr=False)
class RunState:
    """One process's part of a run.

    fault: what has made this process's GPU unusable. Written by runtest/device_errors.py.
    account: this process's entry in the ledger. Written by runtest/reserve_memory.py.
    keeps_memory: that entry shows more than an idle pool between tests. Written there too.
    missing_tools: the test that first met each error about a missing tool. Written by
        runtest/failures.py.
    started: when the run began, in seconds since the epoch.
    inventories: the GPUs that an earlier session found, by device mask. `restore` writes these two.

    `machine` and `device` are made on first use, so a run with no GPU test starts nothing.
    """

    config: pytest.Config
    settings: Settings
    role: Role
    fault: str | None = None
    account: "Account | None" = None
    keeps_memory: bool = False
    missing_tools: dict[str, pytest.Item] = field(default_factory=dict)
    started: float = field(default_factory=time.time)
    inventories: dict[object, "Inventory"] = field(default_factory=dict)

    @cached_property
    def machine(self) -> "Machine":
        from ..machine.machine import Machine
        from ..machine.masks import current_mask

        settings = self.settings
        rocm_limits = "rocm" in (settings.launch_limits, settings.audit)
        known = self.inventories.get(current_mask())
        return Machine(settings.emulate, settings.memory, rocm_limits, known, settings.card)

    @cached_property
    def device(self) -> "Device":
        from ..launch.device import Device

        return Device(self.machine)

    def save(self) -> dict[tuple[str, object], Any]:
        """Return what a later session of this run should not work out again."""
        state: dict[tuple[str, object], Any] = {("run", "started"): self.started}
        machine = vars(self).get("machine")  # Both are cached properties, and may not be made yet.
        if machine and "inventory" in vars(machine):
            state["inventory", machine.mask] = machine.inventory
        return state

    def restore(self, saved: Mapping[tuple[str, object], Any]) -> None:
        self.started = saved.get(("run", "started"), self.started)
        self.inventories = {mask: v for (kind, mask), v in saved.items() if kind == "inventory"}

    def follow_visible_devices(self) -> None:
        """Forget the machine if a conftest.py or a fixture has changed the visible devices."""
        if self.machine.mask_changed():
            for name in ("machine", "device"):
                vars(self).pop(name, None)

    def missing_gpu(self) -> str | None:
        """Return the error to report if --gpu-require is set and there is no GPU."""
        if self.settings.require and (absence := self.machine.absence):
            return f"--gpu-require: {absence}; check the driver and the visible devices"
        return None


run_key = pytest.StashKey[RunState]()
