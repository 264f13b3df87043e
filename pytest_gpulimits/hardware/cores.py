"""How many cores this process may use."""

import os

import psutil


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def workers() -> int:
    """Return the number of xdist's workers in this run, or 1 without xdist."""
    return int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))


def own_cores() -> int:
    """Return this worker's share of the cores."""
    return max(1, cores() // workers())


def spare_cores() -> int:
    """Return this worker's share of the cores, or the idle ones if those are more."""
    idle = cores() - round(psutil.getloadavg()[0])
    return max(own_cores(), idle)
