"""Decide whether a Triton launch fits a card, from what compiling it for that card has shown."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from ...hardware.specs.profiles import ARCHS
from ...hardware.specs.records import DeviceInfo

# Triton's errors name the resources with these words.
_RESOURCE2UNIT = {
    "shared memory": "bytes of shared memory",
    "tensor memory": "columns of tensor memory",
    "threads": "threads in a block",
}
# How kernels name their settings: BT, BLOCK_M, TILE_K; num_stages, NUM_STAGES.
_TILE = re.compile(r"B[A-Z]{1,2}|.*(?i:block|tile).*")
_STAGES = re.compile(r".*stages", re.IGNORECASE)
_SMALLEST_TILE = 16  # tl.dot takes no smaller one.
_MOST_TILES_TRIED = 3


class CompileFailure(NamedTuple):
    """Why a kernel does not compile. `kind` names the exception's class, or a crash's signal."""

    kind: str
    text: str


class Needs(NamedTuple):
    """What one block of a compiled kernel takes. A figure is 0 if compiling ended before it."""

    shared_bytes: int = 0
    tensor_columns: int = 0
    threads: int = 0
    failure: CompileFailure | None = None


class Shortage(NamedTuple):
    """A resource of which a kernel needs more than a card has."""

    need: int
    limit: int
    resource: str

    def __str__(self) -> str:
        return (
            f"needs {self.need:,} {_RESOURCE2UNIT[self.resource]}, and the limit is {self.limit:,}"
        )


class Compilable(Protocol):
    """A kernel with its arguments' types and one autotune configuration."""

    @property
    def settings(self) -> Mapping[str, int]:
        """Its integer constexpr arguments, with `num_warps` and `num_stages`."""

    def changed(self, name: str, value: int) -> "Compilable":
        """Return it with another value for one of the settings."""

    def needs(self, device: DeviceInfo, *, to_machine_code: bool = True) -> Needs:
        """Compile it for the device. Without `to_machine_code`, stop once the needs are known."""


def shortage(needs: Needs, device: DeviceInfo) -> Shortage | None:
    """Return the first resource that the device has too little of."""
    arch = ARCHS[device.arch]
    resources = (
        Shortage(needs.threads, device.limits.block_threads, "threads"),
        Shortage(needs.shared_bytes, arch.shared_bytes, "shared memory"),
        Shortage(needs.tensor_columns, arch.tensor_columns, "tensor memory"),
    )
    return next((each for each in resources if each.need > each.limit), None)


def misfit(name: str, configurations: Sequence[Compilable], device: DeviceInfo) -> str | None:
    """Say why the kernel `name` cannot run on the device. Return None if it can.

    One configuration that compiles and fits is enough, so the smallest are compiled first.
    """
    short, broken = list[tuple[Shortage, Compilable]](), list[tuple[CompileFailure, Compilable]]()
    for each in sorted(configurations, key=_size):
        needs = each.needs(device)
        if lack := shortage(needs, device):
            short.append((lack, each))
        elif needs.failure:
            broken.append((needs.failure, each))
        else:
            return None
    if short:
        lack, nearest = min(short, key=lambda pair: pair[0].need / pair[0].limit)
        lines = [f"{name} does not fit {device.label}: it {lack}", _cure(nearest, lack, device)]
    else:
        failure, nearest = broken[0]
        lines = [f"{name} does not compile for {device.label}: {failure.kind}: {failure.text}"]
    lines.insert(1, f"that is with {_described(nearest)}")
    if len(configurations) > 1:
        lines[1] += f", and none of its {len(configurations)} autotune configurations can run"
    return "\n  ".join(lines)


def _matching(pattern: re.Pattern[str], kernel: Compilable) -> dict[str, int]:
    return {name: value for name, value in kernel.settings.items() if pattern.fullmatch(name)}


def _size(kernel: Compilable) -> tuple[int, int]:
    """Estimate how much memory a configuration takes, in order to sort them."""
    factors = *_matching(_TILE, kernel).values(), *_matching(_STAGES, kernel).values()
    return math.prod(max(1, each) for each in factors), kernel.settings["num_warps"]


def _described(kernel: Compilable) -> str:
    shown = _matching(_TILE, kernel) | {"num_warps": kernel.settings["num_warps"]}
    shown |= _matching(_STAGES, kernel)
    return ", ".join(f"{name}={value}" for name, value in shown.items())


def _cure(kernel: Compilable, lack: Shortage, device: DeviceInfo) -> str:
    """Return advice on what would fit. Each change that it names has been compiled."""
    for name, value in _changes(kernel, lack, device):
        needs = kernel.changed(name, value).needs(device, to_machine_code=False)
        if not (needs.failure or shortage(needs, device)):
            return f"{name}={value} would fit, with {needs.shared_bytes:,} bytes of shared memory"
    return "no one change of a setting was found to fit; make several tiles smaller"


def _changes(kernel: Compilable, lack: Shortage, device: DeviceInfo) -> Iterator[tuple[str, int]]:
    """Yield settings that may fit. Fewer stages come first, as they change no result."""
    if lack.resource == "threads":
        yield "num_warps", min(lack.limit // device.wave_size, kernel.settings["num_warps"] // 2)
        return
    for name, stages in _matching(_STAGES, kernel).items():
        yield from ((name, fewer) for fewer in range(stages - 1, 0, -1))
    tiles = sorted(_matching(_TILE, kernel).items(), key=lambda pair: -pair[1])
    for name, size in tiles[:_MOST_TILES_TRIED]:
        if size > _SMALLEST_TILE:
            yield name, size // 2
