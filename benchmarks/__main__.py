"""Print every table, under the name of the device that it was measured on."""

from pytest_gpulimits import get_device

from . import variants

device = get_device()
if device.emulated:
    raise SystemExit("the benchmarks time a GPU, and none was found; run them on one, with CuPy")
print(f"{device.name} ({device.arch}), CuPy {device.xp.__version__}\n")
print(variants.table(device))
