"""Describe this process's host and device for the run record."""

import socket

from ...report.record import MachineRecord
from ..state import RunState


def machine_record(run: RunState, *, has_device: bool) -> MachineRecord:
    """Return the machine. A test that is given neither a GPU nor the emulator has no device.

    The runtime's version is left out, as it depends on what the tests import.
    """
    machine, host = run.machine, socket.gethostname()
    if not has_device:
        return MachineRecord(host, "no GPU")
    device = machine.device
    return MachineRecord(
        *(host, device.name, device.arch, device.vendor, device.emulated),
        total_memory=device.total_memory,
        usable_memory=machine.usable_memory(),
        driver=device.driver_version,
        launch_limits=run.settings.launch_limits or run.settings.audit,
        dry_run=run.settings.dry_run,
        fenced=run.settings.fence,
        uuid=device.uuid,
        runs_on=device.runs_on,
    )
