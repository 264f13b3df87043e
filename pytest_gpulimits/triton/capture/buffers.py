"""Describe a launch's torch tensors in the evaluator's terms."""

import hashlib
import weakref
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from ..analyses.accesses import Buffer
from ..analyses.executor import KnownStorage
from ..ir.integers import scalar
from ..ir.walker import Descriptor
from .binding import HostDescriptor, KernelCall
from .tensors import MOST_INTEGER_BYTES, addressed_storages, holds_integers, is_affordable, is_known


def tensors_of(call: KernelCall) -> dict[int, Any]:
    """Return the tensor at each position that has one."""
    values = [each.base if type(each) is HostDescriptor else each for _, each in call.arguments]
    return {n: each for n, each in enumerate(values) if isinstance(each, torch.Tensor)}


def as_argument(value: Any) -> int | Descriptor | None:
    if type(value) is HostDescriptor:
        shape, strides = ([scalar(n, np.int64) for n in ns] for ns in (value.shape, value.strides))
        return Descriptor(scalar(value.base.data_ptr(), np.int64), shape, strides)
    if isinstance(value, torch.Tensor):
        return int(value.data_ptr())
    return int(value) if isinstance(value, int) else None


def as_buffer(name: str, tensor: Any, outputs: Sequence[Any]) -> Buffer:
    """Describe a tensor. Its values count as unknown if it is among the kernel's own `outputs`."""
    storage = tensor.untyped_storage()
    addresses = range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())
    changing = any(each.untyped_storage() is storage for each in outputs)
    if changing or not (holds_integers(tensor) and is_known(tensor) and tensor.numel()):
        return Buffer(name, tensor.data_ptr(), addresses)
    largest = None
    if tensor.itemsize > 1 and is_affordable(tensor):
        signed = tensor.view(getattr(torch, f"int{8 * tensor.itemsize}"))
        index = np.unravel_index(int(signed.argmax()), tensor.shape)
        largest = tensor.data_ptr() + int(np.dot(index, tensor.stride())) * tensor.itemsize
    # A weak reference, as the evaluator's own cycles must not keep a large tensor alive.
    return Buffer(name, tensor.data_ptr(), addresses, partial(_take, weakref.ref(tensor)), largest)


def as_known_storage(tensor: Any) -> KnownStorage:
    """Return the storage of a tensor on the host, sharing its memory."""
    contents = _items(tensor.untyped_storage(), 1).numpy().view(np.uint8)
    return KnownStorage(tensor.untyped_storage().data_ptr(), contents)


def pointees_of(call: KernelCall) -> dict[str, Any]:
    """Return the tensors whose addresses the arguments hold, each by a name for messages.

    Each is a tensor of bytes, from the first such address to the end of its storage.
    """
    name2tensor, storages = {}, addressed_storages()
    for name, entries in _possible_addresses(call):
        for storage in list(storages):
            offsets = entries - storage.data_ptr()
            found = np.flatnonzero((offsets >= 0) & (offsets < storage.nbytes()))
            if found.size:
                entry = f"{name}[{found[0]}]" if entries.ndim else name
                start = int(offsets.flat[found[0]])
                name2tensor[f"the tensor at {entry}"] = _items(storage, 1)[start:]
                storages.remove(storage)
    return name2tensor


def _possible_addresses(call: KernelCall) -> Iterator[tuple[str, Any]]:
    for name, value in call.arguments:
        if isinstance(value, int) and 0 < value < 2**63:
            yield name, np.array(value)
        is_wide = isinstance(value, torch.Tensor) and value.dtype in (torch.int64, torch.uint64)
        if is_wide and is_known(value) and is_affordable(value):
            yield name, value.view(torch.int64).cpu().numpy().ravel()


def fingerprint(
    arguments: Sequence[Any], buffers: Mapping[int, Buffer], tensors: Mapping[int, Any]
) -> Hashable:
    """Return all that an evaluation depends on of the arguments, wherever their storage lies."""
    parts: list[object] = []
    for position, argument in enumerate(arguments):
        if buffer := buffers.get(position):
            if buffer.take and len(buffer.storage) > MOST_INTEGER_BYTES:
                return object()  # Too large to read, so it equals no other.
            storage = tensors[position].untyped_storage()
            parts += [
                (buffer.name, buffer.address - buffer.storage.start, len(buffer.storage)),
                buffer.take and hashlib.sha1(_items(storage, 1).cpu().numpy()).digest(),
                buffer.largest and buffer.largest - buffer.address,
            ]
        else:
            parts.append(argument)  # A descriptor's shape and strides are among these.
    return tuple(parts)


def _take(reference: Any, size: int, indices: Any) -> Any:
    """Return some of the integers of `size` bytes that a tensor's storage holds, on any device."""
    items = _items(reference().untyped_storage(), size)
    return items.take(torch.tensor(indices, device=items.device)).cpu().numpy()


def _items(storage: Any, size: int) -> Any:
    """Return a whole storage, as integers of `size` bytes."""
    items = torch.empty(0, dtype=getattr(torch, f"int{8 * size}"), device=storage.device)
    return items.set_(storage, 0, (storage.nbytes() // size,))
