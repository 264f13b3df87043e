"""Run a kernel on NumPy arrays, wherever the device keeps its own."""

import numpy as np


def run(device, source, grid, block, *args, shared_mem=0):
    """Launch the kernel `k`, and copy what it wrote back into the arrays among `args`."""
    moved = [device.xp.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    device.kernel(source, "k")(grid, block, moved, shared_mem=shared_mem)
    for arg, result in zip(args, moved, strict=True):
        if result is not arg:
            arg[...] = result.get()
