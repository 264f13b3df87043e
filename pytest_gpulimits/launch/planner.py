"""Check a launch against a device's limits, and shrink its grid to fit them."""

import enum
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, SupportsIndex

from ..exceptions import ArgumentTypeError, InputError, LaunchLimitError, is_explained
from ..hardware.specs.records import DeviceInfo, Dim3, Limits

__tracebackhide__ = is_explained

Extent = SupportsIndex | Sequence[SupportsIndex]

_AXES = "xyz"
# The cap under CapPolicy.ALWAYS, as in FBGEMM. It is enough to keep every multiprocessor busy.
_BLOCKS_PER_MULTIPROCESSOR = 64


class CapPolicy(enum.Enum):
    """When the planner may give a kernel fewer blocks than it asked for.

    - `NEVER`: a grid that exceeds the device's limits is an error.
    - `OVERFLOW_ONLY`: shrink the grid only if it exceeds them.
    - `ALWAYS`: also cap grid.x at 64 blocks for each multiprocessor.
    """

    NEVER = "never"
    OVERFLOW_ONLY = "overflow_only"
    ALWAYS = "always"


class _ClampedGrid(tuple[int, int, int]):
    """A grid that the planner shrank.

    The grid's type carries this fact because a kernel call receives only `launch.grid`, not the
    `Launch`.
    """

    __slots__ = ()


@dataclass(frozen=True)
class Launch:
    """A launch's grid and block sizes."""

    grid: Dim3
    block: Dim3

    @property
    def clamped(self) -> bool:
        """Whether the planner shrank the grid. If so, the kernel needs a grid-stride loop."""
        return isinstance(self.grid, _ClampedGrid)

    def __repr__(self) -> str:
        return f"Launch(grid={self.grid}, block={self.block}, clamped={self.clamped})"


def as_launch(grid: Extent, block: Extent) -> Launch:
    """Return a `Launch` from a grid and a block, each an integer or one to three of them."""
    return Launch(_dim3("grid", grid), _dim3("block", block))


def _dim3(what: str, extent: Extent) -> Dim3:
    if isinstance(extent, _ClampedGrid):
        return extent
    try:
        sizes = [operator.index(n) for n in (extent if isinstance(extent, Sequence) else [extent])]
    except TypeError:
        sizes = []
    if not 1 <= len(sizes) <= 3:
        raise ArgumentTypeError(
            f"{what} is {extent!r}; give an integer, or a tuple of one to three"
        )
    x, y, z = [*sizes, 1, 1][:3]
    return x, y, z


class Violation(NamedTuple):
    """A limit that a launch breaks: its short name, such as "grid.y", and a sentence on it."""

    limit: str
    text: str


def violation(launch: Launch, limits: Limits) -> str | None:
    """Describe the first limit that the launch breaks, or return None if it is legal."""
    found = _first_violation(launch, limits)
    return found.text if found else None


def broken_limit(launch: Launch, limits: Limits) -> str | None:
    """Return the short name of that limit."""
    found = _first_violation(launch, limits)
    return found.limit if found else None


def _first_violation(launch: Launch, limits: Limits) -> Violation | None:
    if min(*launch.grid, *launch.block) < 1:
        text = "it is empty, which is an error on HIP; launch nothing for empty input"
        return Violation("empty-grid", text)
    for what, sizes, bounds in (
        ("block", launch.block, limits.block),
        ("grid", launch.grid, limits.grid),
    ):
        for axis, size, bound in zip(_AXES, sizes, bounds, strict=True):
            if size > bound:
                return Violation(f"{what}.{axis}", f"{what}.{axis} is past the limit of {bound:,}")
    threads = math.prod(launch.block)
    if threads > limits.block_threads:
        text = f"a block of {threads:,} threads is past the limit of {limits.block_threads:,}"
        return Violation("block", text)
    threads *= math.prod(launch.grid)
    if limits.total_threads is not None and threads > limits.total_threads:
        text = f"its {threads:,} threads are past ROCm's limit of {limits.total_threads:,}"
        return Violation("threads", text)
    return None


def _limit_error(asked: Launch, device: DeviceInfo) -> LaunchLimitError:
    """Return the error for an illegal launch, suggesting a legal grid if there is one."""
    message = (
        f"grid {asked.grid} with block {asked.block} cannot launch on {device.label}: "
        f"{violation(asked, device.limits)}"
    )
    limit = broken_limit(asked, device.limits)
    for strides in ("x", "xy", "xyz"):
        legal = Launch(_clamp(asked, device.limits, strides, None), asked.block)
        if violation(legal, device.limits) is None:
            return LaunchLimitError(
                f"{message}. Make the kernel stride over its work, and launch it with "
                f"gpu_device.plan(grid, block, strides={strides!r}), which gives grid {legal.grid}",
                limit,
            )
    return LaunchLimitError(message, limit)


def check(launch: Launch, device: DeviceInfo) -> None:
    """Raise LaunchLimitError if the launch is illegal on the device.

    Unchecked, HIP 7 would silently wrap its sizes, and CuPy would truncate them.
    """
    if violation(launch, device.limits):
        raise _limit_error(launch, device)


def plan(
    asked: Launch,
    device: DeviceInfo,
    policy: CapPolicy,
    strides: str,
    max_blocks: int | None = None,
) -> Launch:
    """Return `asked` with its grid shrunk as `policy` allows, or raise LaunchLimitError.

    Only the axes in `strides`, over which the kernel has a grid-stride loop, may shrink.
    `max_blocks` caps the product of those axes, so that a small test can exercise the loop.
    """
    if not isinstance(policy, CapPolicy):
        raise ArgumentTypeError(
            f"policy is {policy!r}; give one of {', '.join(map(str, CapPolicy))}"
        )
    if not isinstance(strides, str) or not set(strides) <= set(_AXES):
        raise InputError(
            f"strides is {strides!r}; name the axes that the kernel loops over, as in 'xy'"
        )
    if policy is CapPolicy.NEVER:
        check(asked, device)
        return asked
    x, y, z = _clamp(asked, device.limits, strides, max_blocks)
    if policy is CapPolicy.ALWAYS and "x" in strides:
        x = min(x, _BLOCKS_PER_MULTIPROCESSOR * device.multiprocessors)
    planned = asked if (x, y, z) == asked.grid else Launch(_ClampedGrid((x, y, z)), asked.block)
    if violation(planned, device.limits):
        raise _limit_error(asked, device)
    return planned


def _clamp(asked: Launch, limits: Limits, strides: str, max_blocks: int | None) -> Dim3:
    """Return the grid shrunk to the limits: x first, then y and z only if that is not enough."""
    grid = list(asked.grid)
    if min(*grid, *asked.block) < 1:
        return asked.grid
    budgets = [] if max_blocks is None else [max_blocks]
    if limits.total_threads is not None:
        fixed = math.prod(
            size for axis, size in zip(_AXES, grid, strict=True) if axis not in strides
        )
        budgets.append(limits.total_threads // (math.prod(asked.block) * fixed))
    for axis in (2, 1, 0):
        if _AXES[axis] in strides:
            grid[axis] = max(1, min(grid[axis], limits.grid[axis], *budgets))
            budgets = [budget // grid[axis] for budget in budgets]
    x, y, z = grid
    return x, y, z
