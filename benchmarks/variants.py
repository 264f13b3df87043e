"""What the two variants of a kernel cost, beside a plain kernel that has no loop."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from gpulimits_kernels import axpby, rot, scatter
from pytest_gpulimits import CapPolicy, Device

from .timing import device_times

_PLAIN = Path(__file__).with_name("plain.cu").read_text(encoding="utf-8")


def table(device: Device) -> str:
    head = (
        "| Operator | Elements | Plain kernel | Straight-line | Grid-stride, one block short "
        "| Grid-stride, `ALWAYS` |\n|---|---|---|---|---|---|"
    )
    return "\n".join([head, *(row for n in (10**8, 3 * 10**8) for row in _rows(device, n))])


def _rows(device: Device, n: int) -> Iterator[str]:
    xp = device.xp
    val, y = (xp.random.default_rng(seed).random(n, "float32") for seed in (0, 1))
    ind = xp.arange(n, dtype="int32")
    # These keep the values' size, round after round.
    beta, c, s = np.array([-1, 0.8, 0.6], "float32")
    # With no sparse entries, axpby launches scale alone.
    scale = partial(axpby, device, val[:0], ind[:0], y, alpha=0, beta=beta)
    yield _row(device, "scale", n, 256, (beta, y), scale)
    yield _row(device, "scatter", n, 512, (val, ind, y), partial(scatter, device, val, ind, y))
    rotate = partial(rot, device, val, ind, y, c=c, s=s)
    yield _row(device, "rot", n, 512, (c, s, val, ind, y), rotate)


def _row(
    device: Device,
    name: str,
    n: int,
    block: int,
    args: tuple[object, ...],
    ours: Callable[..., None],
) -> str:
    grid = -(-n // block)

    def one_block_short() -> None:
        with device.recording(max_blocks=grid - 1):
            ours()

    rivals: dict[str, Callable[[], None]] = {
        "plain": partial(device.kernel(_PLAIN, name), grid, block, (np.uint32(n), *args)),
        "straight": ours,
        "short": one_block_short,
        "always": partial(ours, policy=CapPolicy.ALWAYS),
    }
    plain, *others = device_times(device, rivals).values()
    cells = [f"{other} ({other.median / plain.median - 1:+.1%})" for other in others]
    return f"| `{name}` | {n:,} | {plain} | {' | '.join(cells)} |"
