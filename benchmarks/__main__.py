"""Run the named benchmarks, or all of them, and print the device and the results as Markdown."""

import sys

from pytest_gpulimits import get_device

from . import (
    audit,
    bandwidth,
    checking,
    comparing,
    fence,
    libraries,
    merging,
    overhead,
    recovery,
    sharing,
    tiers,
)
from .table import HEAD

# These benchmarks add rows to the table of targets. The name `targets` runs them all.
_NAME2ROWS = {
    "bandwidth": bandwidth.rows,
    "libraries": libraries.rows,
    "comparing": comparing.rows,
    "tiers": tiers.gpu_rows,
    "emulator": tiers.emulator_rows,
    "overhead": overhead.rows,
}
_NAME2TABLE = {
    "sharing": sharing.table,
    "recovery": recovery.table,
    "audit": audit.table,
    "fence": fence.table,
    "merging": merging.table,
    "checking": checking.table,
}
_WITHOUT_A_GPU = {"emulator", "overhead", "sharing", "merging", "checking"}

known = ["targets", *_NAME2ROWS, *_NAME2TABLE]
names = set(sys.argv[1:] or known)
if names & {"-h", "--help"}:
    print(f"{__doc__}\nThe names: {', '.join(known)}")
    sys.exit()
if unknown := names - set(known):
    raise SystemExit(f"there is no benchmark {min(unknown)!r}; name any of {', '.join(known)}")
if "targets" in names:
    names |= set(_NAME2ROWS)
device = get_device()
if device.emulated and names - _WITHOUT_A_GPU:
    raise SystemExit(
        "the benchmarks time a GPU, and none was found; run them on one, with CuPy and torch, "
        f"or name those that need none: {', '.join(sorted(_WITHOUT_A_GPU))}"
    )
print(f"{device.name} ({device.arch}), {device.xp.__name__} {device.xp.__version__}")
if names & set(_NAME2ROWS):
    print(f"\n{HEAD}")
for name, rows in _NAME2ROWS.items():
    for row in rows(device) if name in names else ():
        print(row, flush=True)
for name, table in _NAME2TABLE.items():
    if name in names:
        print(f"\n{table(device)}", flush=True)
