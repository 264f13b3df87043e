"""Time rivals in turn, so that a drifting clock or temperature favours none of them."""

import random
import statistics
from collections.abc import Callable, Mapping
from typing import NamedTuple

from pytest_gpulimits import Device


class Timing(NamedTuple):
    median: float  # In milliseconds.
    spread: float  # The range between the quartiles, as a share of the median.

    def __str__(self) -> str:
        return f"{self.median:.3f} ms ±{self.spread / 2:.1%}"


def device_times(
    device: Device, rivals: Mapping[str, Callable[[], object]], rounds: int = 31
) -> dict[str, Timing]:
    """The time that each rival's work takes on the device."""
    xp = device.xp
    ballast = xp.empty(2**29, "float32")
    start, stop = xp.cuda.Event(), xp.cuda.Event()
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    order = random.Random(0)
    for _ in range(1 + rounds):  # The first round compiles.
        for name in order.sample(list(rivals), len(rivals)):
            # This empties the L2 cache, and keeps the device busy while Python makes the launch.
            ballast.fill(1)
            start.record()
            rivals[name]()
            stop.record()
            stop.synchronize()
            samples[name].append(xp.cuda.get_elapsed_time(start, stop))
    return {name: _summarise(times[1:]) for name, times in samples.items()}


def _summarise(times: list[float]) -> Timing:
    low, median, high = statistics.quantiles(times, n=4)
    return Timing(median, (high - low) / median)
