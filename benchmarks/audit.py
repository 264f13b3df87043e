"""Measure the time that --gpu-audit adds to each kernel launch."""

import statistics
import time

from pytest_gpulimits import Device
from pytest_gpulimits.hardware.native.cupti import LaunchSubscription

_LAUNCHES = 2000


def table(device: Device) -> str:
    kernel = device.xp.RawKernel('extern "C" __global__ void nothing() {}', "nothing")
    watch = LaunchSubscription(None, 2**32, lambda launch: None)

    def microseconds() -> float:
        device.xp.cuda.Device().synchronize()
        began = time.perf_counter()
        for _ in range(_LAUNCHES):
            kernel((1,), (1,), ())
        return (time.perf_counter() - began) / _LAUNCHES * 1e6

    microseconds()
    before = microseconds()
    plain, watched = [], []
    for _ in range(15):
        plain.append(microseconds())
        watch.start()
        watched.append(microseconds())
        assert watch.stop()
    off, on = statistics.median(plain), statistics.median(watched)
    return (
        "| Before CUPTI starts | Between tests | Watched | Added |\n|---|---|---|---|\n"
        f"| {before:.1f} µs | {off:.1f} µs | {on:.1f} µs "
        f"({min(watched):.1f} to {max(watched):.1f}) | {on - min(before, off):.1f} µs |"
    )
