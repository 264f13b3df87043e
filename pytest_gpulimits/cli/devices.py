"""`gpulimits devices`: print this machine's GPUs, its memory claims and any missing tools."""

import argparse
import os
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from ..emulator.compiler import find_compiler
from ..exceptions import MissingToolError
from ..hardware.specs.names import words_for
from ..hardware.specs.sizes import format_size
from ..hardware.specs.vendors import VENDORS
from ..launch.cupy_backend import CupyBackend
from ..ledger.admission import State
from ..ledger.shares import key_of
from ..ledger.store import Directory, default_directory
from ..machine.machine import Machine
from ..machine.versions import runtime_version


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Show this machine's GPUs, its memory claims and any missing tools."


def run(options: argparse.Namespace) -> int:
    machine = Machine()
    print(*_devices(machine), *_claims(), *_missing(machine), sep="\n")
    return 0


def _size(nbytes: int | None) -> str:
    return "unknown" if nbytes is None else format_size(nbytes)


def _devices(machine: Machine) -> Iterator[str]:
    """Yield lines that describe each GPU, and then the host's memory."""
    if machine.absence:
        yield f"{machine.absence}; pytest --gpu-emulate=ARCH runs GPU tests on the CPU"
    for ordinal, device in enumerate(machine.inventory.devices):
        api = VENDORS[device.vendor or ""].api
        yield f"device {ordinal}: {device.label}, {key_of(device, ordinal)}"
        yield (
            f"  memory: {_size(machine.usable_memory(ordinal))} usable of "
            f"{_size(device.total_memory)}, {_size(machine.free_memory(ordinal))} free now"
        )
        yield (
            f"  versions: {api} driver {device.driver_version or 'unknown'}, "
            f"runtime {runtime_version(device) or 'unknown'}"
        )
        yield f"  rules match: {', '.join(words_for(device))}"
    usable, free = machine.usable_host_memory(), machine.free_host_memory()
    yield f"host memory: {_size(usable)} usable, {_size(free)} free now"


def _claims() -> Iterator[str]:
    """Yield a line for each test in the ledger that holds a claim or waits for one."""
    path = Path(os.environ.get("GPULIMITS_LEDGER") or default_directory())
    try:
        with closing(Directory(path)) as ledger, ledger.locked():
            entries = ledger.others(None)
    except OSError as error:
        yield f"claims: {path} cannot be used ({error.strerror or error}); set GPULIMITS_LEDGER"
        return
    live = sorted((e for e in entries if e.state is not State.IDLE), key=lambda e: e.ticket)
    yield f"claims in {path}:{'' if live else ' none'}"
    for entry in live:
        held = [
            f"{'all' if share.whole else _size(share.claim)} of {key}"
            for key, share in entry.shares.items()
            if share.claim or share.whole
        ]
        verb = "holds" if entry.state is State.RUNNING else "waits for"
        yield f"  {entry.test} (pid {entry.pid}) {verb} {' and '.join(held) or 'a turn'}"


def _missing(machine: Machine) -> Iterator[str]:
    """Yield a line for each tool that running kernels needs and that is not installed."""
    device = machine.device
    checks: list[Callable[[], object]] = [find_compiler]
    if device.vendor:
        checks.append(CupyBackend(device, VENDORS[device.vendor]).check_tools)
    for check in checks:
        try:
            check()
        except MissingToolError as error:
            yield f"missing: {error}"
