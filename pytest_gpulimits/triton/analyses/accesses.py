"""The tensors that a kernel is given, and where an access's addresses lie in them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..ir.integers import LOADED, Lanes, Value, is_all
from ..ir.walker import Descriptor


@dataclass(frozen=True)
class Buffer:
    """A tensor that a kernel is given.

    - `name`, `address`: the kernel's parameter, and the pointer that it gets.
    - `storage`: the addresses of the allocation that the tensor is a view of.
    - `take`: if the storage holds integers whose values are known, gives those of a size in bytes
      at an array of indices.
    - `largest`: the address of the largest of the tensor's values, if it may hold indices.
    - `digest`: with `take`, a hash of the storage's bytes, unless they are too many.
    """

    name: str
    address: int
    storage: range
    take: Callable[[int, Lanes], Lanes] | None = None
    largest: int | None = None
    digest: bytes | None = None


def inside(addresses: Lanes, size: int, buffers: Sequence[Buffer], slack: int) -> Lanes:
    """Return the lanes whose access of `size` bytes is within `slack` bytes of a storage."""
    found = np.zeros(addresses.shape, bool)
    for each in buffers:
        start, stop = each.storage.start - slack, each.storage.stop + slack
        found |= (addresses >= start) & (addresses <= stop - size)
    return found


def active_addresses(addresses: Lanes, active: Lanes) -> Lanes:
    """Return the addresses of the active lanes."""
    if is_all(active):
        return addresses
    if active.ndim > 1 and active.shape == (
        *addresses.shape[:-1],
        1,
    ):  # It is one for all programs.
        return np.asarray(addresses[active[..., 0]])
    if addresses.shape != active.shape:
        addresses, active = np.broadcast_arrays(addresses, active)
    return np.asarray(addresses[active])


def nearest(address: int, buffers: Sequence[Buffer]) -> Buffer:
    """Return the buffer whose storage has the address, or else is nearest to it."""

    def distances(buffer: Buffer) -> tuple[int, int]:
        outside = max(buffer.storage.start - address, address - buffer.storage.stop + 1, 0)
        return outside, abs(address - buffer.address)

    return min(buffers, key=distances)


def read(
    pointer: Value, mask: Value | None, other: Value | None, bits: int, buffer: Buffer
) -> Value | None:
    """Return the integers that a load gives. Masked lanes get `other`, or else zero."""
    size = max(1, bits // 8)
    if buffer.take is None or len(buffer.storage) < size:
        return None
    indices = (pointer.machine - buffer.storage.start) // size
    loaded = buffer.take(size, np.minimum(np.maximum(indices, 0), len(buffer.storage) // size - 1))
    if bits == 1:
        loaded = loaded.astype(bool)
    if mask is not None:
        loaded = np.where(mask.machine, loaded, other.machine if other else False)
    return Value(loaded, LOADED)


def block_corners(
    descriptor: Descriptor, offsets: Sequence[Value], block: Sequence[int], size: int
) -> tuple[Lanes, Any]:
    """Return the first and last address of a TMA block, and whether any of it is left.

    The hardware clips a block to the descriptor's shape.
    """
    first = last = descriptor.base.machine
    is_left: Any = True
    block = [*[1] * (len(offsets) - len(block)), *block]
    for offset, extent, length, stride in zip(
        offsets, block, descriptor.shape, descriptor.strides, strict=True
    ):
        start, stop = np.maximum(offset.exact, 0), np.minimum(offset.exact + extent, length.exact)
        is_left = is_left & (start < stop)
        first = first + start * stride.exact * size
        last = last + (stop - 1) * stride.exact * size
    return np.stack(np.broadcast_arrays(first, last)), is_left
