"""Judge one access to memory, by its addresses and its mask."""

import linecache
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..ir.integers import Arithmetic, Lanes, Overflow, Value, plain
from ..ir.ttir import Operation, Place


@dataclass(frozen=True)
class Buffer:
    """A tensor that a kernel is given.

    - `name`, `address`: the kernel's parameter, and the pointer that it gets.
    - `storage`: the addresses of the allocation that the tensor is a view of.
    - `take`: if the storage holds integers whose values are known, gives those of a size in bytes
      at an array of indices.
    - `largest`: the address of the largest of the tensor's values, if it may hold indices.
    """

    name: str
    address: int
    storage: range
    take: Callable[[int, Lanes], Lanes] | None = None
    largest: int | None = None


class Descriptor(NamedTuple):
    """A TMA descriptor. Each part is a `Value`, or None if it is unknown."""

    base: Any
    shape: Sequence[Any]
    strides: Sequence[Any]


class Finding(Exception):
    """A bug, which ends the evaluation.

    - `operation`: the access, loop or branch that goes wrong.
    - `overflow`: the overflow behind that. If there is none, `stray` describes the access, and
      `overrun` is the bytes of the storage that it lies outside.
    """

    def __init__(
        self,
        operation: Operation,
        overflow: Overflow | None,
        *,
        stray: str = "",
        overrun: int | None = None,
        part: str = "",
    ) -> None:
        self.operation, self.overflow = operation, overflow
        self.stray, self.overrun = stray, overrun
        self._user = part + noun(operation)

    def describe(self, kernel: str, where: str) -> str:
        """Return the message. `where` names the program."""
        used = source_of(self.operation.places)
        if self.overflow is None:
            return f"{used}, in {kernel}: the {self._user} {self.stray}\n{_quote(used)}  {where}."
        cause = source_of(self.overflow.places)
        at = f"line {used.line}" if used.file == cause.file else str(used)
        return (
            f"{cause}, in {kernel}: {self.overflow.text}\n{_quote(cause)}"
            f"  which the {self._user} at {at} uses, {where}. Cast an operand with .to(tl.int64)."
        )


def noun(operation: Operation) -> str:
    """Return what a Triton user calls the operation."""
    words = {"scf.for": "loop", "scf.while": "loop", "scf.if": "branch", "cf.cond_br": "branch"}
    return words.get(operation.name, operation.name.partition(".")[2].replace("_", " "))


def source_of(places: Sequence[Place]) -> Place:
    """Return the innermost place that is not in Triton's own library."""
    own = (place for place in places if "/triton/language/" not in place.file.replace("\\", "/"))
    return next(own, Place("<no line information>", 0))


def _quote(place: Place) -> str:
    text = linecache.getline(*place).strip()
    return f"    {text}\n" if text else ""


def require_exact(
    math: Arithmetic,
    operation: Operation,
    value: Value | None,
    active: Lanes = True,
    part: str = "",
) -> None:
    """Raise a Finding if an overflow has changed `value` in an active lane."""
    if value is not None and value.cause is not None:
        causes = np.where(active, value.cause, -1)
        if (causes >= 0).any():
            raise Finding(operation, math.overflow(int(causes[causes >= 0][0])), part=part)


def active_addresses(pointer: Value, mask: Value | None) -> NDArray[np.int64]:
    """Return the addresses of the lanes that `mask` leaves on."""
    if mask is None or mask.machine.all():
        return np.atleast_1d(pointer.machine)
    addresses, active = np.broadcast_arrays(np.atleast_1d(pointer.machine), mask.machine)
    return np.asarray(addresses[active])


def require_inside(
    operation: Operation,
    addresses: NDArray[np.int64],
    size: int,
    buffers: Sequence[Buffer],
    slack: int,
) -> None:
    """Raise a Finding unless each access of `size` bytes is within `slack` bytes of a storage."""
    low, high = int(addresses.min()), int(addresses.max()) + size - 1
    if not buffers or any(low in each.storage and high in each.storage for each in buffers):
        return
    for each in buffers:
        start, stop = each.storage.start - slack, each.storage.stop + slack
        addresses = addresses[(addresses < start) | (addresses + size > stop)]
    if addresses.size:
        address = int(addresses.min())
        buffer = min(buffers, key=lambda each: abs(address - each.address))
        first, end = (
            (at - buffer.address) // size for at in (buffer.storage.start, buffer.storage.stop)
        )
        raise Finding(
            operation,
            None,
            stray=f"reaches element {(address - buffer.address) // size:,} of {buffer.name}, "
            f"whose storage has elements {first:,} to {end - 1:,}",
            overrun=len(buffer.storage),
        )


def farthest(addresses: NDArray[np.int64], buffers: Sequence[Buffer]) -> int:
    """Return the greatest distance in bytes of an address from the start of its tensor."""
    distances = [0]
    for address in int(addresses.min()), int(addresses.max()):
        owners = [each for each in buffers if address in each.storage] or buffers
        distances.append(min((abs(address - each.address) for each in owners), default=0))
    return max(distances)


def read(
    pointer: Value, mask: Value | None, other: Value | None, bits: int, buffer: Buffer
) -> Value | None:
    """Return the integers that a load gives. Masked lanes get `other`, or else zero."""
    size = max(1, bits // 8)
    if buffer.take is None or len(buffer.storage) < size:
        return None
    indices = (pointer.machine - buffer.storage.start) // size
    loaded = buffer.take(size, np.clip(indices, 0, len(buffer.storage) // size - 1))
    loaded = loaded.astype(bool if bits == 1 else np.int64)
    if mask is not None:
        loaded = np.where(mask.machine, loaded, other.machine if other else False)
    return plain(loaded)


def block_corners(
    descriptor: Descriptor, offsets: Sequence[Value], block: Sequence[int], size: int
) -> NDArray[np.int64]:
    """Return the first and last address of a TMA block, which the hardware clips to the shape."""
    first = last = int(descriptor.base.machine)
    block = [*[1] * (len(offsets) - len(block)), *block]
    for offset, extent, length, stride in zip(
        offsets, block, descriptor.shape, descriptor.strides, strict=True
    ):
        start, stop = int(offset.machine), int(offset.machine) + extent
        start, stop = max(start, 0), min(stop, int(length.machine))
        if start >= stop:
            return np.empty(0, np.int64)
        first += start * int(stride.machine) * size
        last += (stop - 1) * int(stride.machine) * size
    return np.array([first, last])
