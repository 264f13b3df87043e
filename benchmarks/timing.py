"""Time rivals in turn, so that a drifting clock or temperature favours none of them."""

import random
from collections.abc import Callable, Mapping

from pytest_gpulimits import Device

from .table import Timing

Rivals = Mapping[str, Callable[[], object]]


def device_times(
    device: Device,
    rivals: Rivals,
    rounds: int = 15,
    with_host: bool = False,
) -> dict[str, Timing]:
    """The time that each rival's work takes on the device; `with_host`, in Python too."""
    xp = device.xp
    ballast = xp.empty(2**31, "uint8")
    start, stop = xp.cuda.Event(), xp.cuda.Event()
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    order = random.Random(0)
    for _ in range(1 + rounds):  # The first round compiles.
        for name in order.sample(list(rivals), len(rivals)):
            # This empties the L2 cache, and keeps the device busy while Python makes the launch.
            for byte in range(4):
                ballast.data.memset_async(1 + byte, ballast.nbytes)
            if with_host:
                xp.cuda.Device().synchronize()
            start.record()
            rivals[name]()
            stop.record()
            stop.synchronize()
            samples[name].append(xp.cuda.get_elapsed_time(start, stop) / 1e3)
    return {name: Timing.of(times[1:]) for name, times in samples.items()}
