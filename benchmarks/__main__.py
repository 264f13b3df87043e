"""Print the tables that are named, or all of them, under the device that they were measured on."""

import sys

from pytest_gpulimits import get_device

from . import audit, merging, overhead, recovery, sharing, variants

_NAME2TABLE = {
    "sharing": sharing.table,
    "variants": variants.table,
    "recovery": recovery.table,
    "audit": audit.table,
    "merging": merging.table,
    "overhead": overhead.table,
}
_WITHOUT_A_GPU = {"sharing", "merging", "overhead"}

names = sys.argv[1:] or list(_NAME2TABLE)
if unknown := set(names) - set(_NAME2TABLE):
    raise SystemExit(
        f"there is no benchmark {min(unknown)!r}; name any of {', '.join(_NAME2TABLE)}"
    )
device = get_device()
if device.emulated and set(names) - _WITHOUT_A_GPU:
    raise SystemExit(
        "the benchmarks time a GPU, and none was found; run them on one, with CuPy, "
        f"or name those that need none: {', '.join(sorted(_WITHOUT_A_GPU))}"
    )
print(f"{device.name} ({device.arch}), {device.xp.__name__} {device.xp.__version__}")
for name in names:
    print(f"\n{_NAME2TABLE[name](device)}", flush=True)
