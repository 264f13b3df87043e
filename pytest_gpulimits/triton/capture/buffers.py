"""Describe a launch's torch tensors in the evaluator's terms."""

import hashlib
import weakref
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from ..analyses.accesses import Buffer
from ..analyses.executor import KnownStorage
from ..ir.integers import scalar
from ..ir.walker import Descriptor
from .binding import HostDescriptor, KernelCall
from .tensors import addressed_storages, holds_integers, is_affordable, is_known

_MOST_HASHED_BYTES = 2**22  # More would take longer to hash than a launch does to evaluate.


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


class LaunchBuffers:
    """Describes the tensors of one launch: once each, for all of its autotune configurations."""

    def __init__(self) -> None:
        self._described: dict[tuple[str, int, bool], tuple[Any, Buffer]] = {}

    def describe(self, name: str, tensor: Any, outputs: Sequence[Any]) -> Buffer:
        """A tensor's values count as unknown if it is among the kernel's own `outputs`."""
        storage = tensor.untyped_storage()
        reads = holds_integers(tensor) and all(e.untyped_storage() is not storage for e in outputs)
        key = name, id(tensor), reads
        if key not in self._described:  # The tensor is kept too, so that its id stays its own.
            self._described[key] = tensor, _as_buffer(name, tensor, reads=reads)
        return self._described[key][1]


def _as_buffer(name: str, tensor: Any, *, reads: bool) -> Buffer:
    storage, address = tensor.untyped_storage(), tensor.data_ptr()
    addresses = range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())
    if not (reads and is_known(tensor) and tensor.numel()):
        return Buffer(name, address, addresses)
    largest = None
    if tensor.itemsize > 1 and is_affordable(tensor):
        signed = tensor.view(getattr(torch, f"int{8 * tensor.itemsize}"))
        index = np.unravel_index(int(signed.argmax()), tensor.shape)
        largest = address + int(np.dot(index, tensor.stride())) * tensor.itemsize
    digest = None
    if len(addresses) <= _MOST_HASHED_BYTES:
        digest = hashlib.sha1(_items(storage, 1).cpu().numpy()).digest()
    # A weak reference, as the evaluator's own cycles must not keep a large tensor alive.
    return Buffer(name, address, addresses, partial(_take, weakref.ref(tensor)), largest, digest)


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


def _take(reference: Any, size: int, indices: Any) -> Any:
    """Return some of the integers of `size` bytes that a tensor's storage holds, on any device."""
    items = _items(reference().untyped_storage(), size)
    if items.is_cpu:
        return items.numpy()[indices]
    return items.take(torch.tensor(indices, device=items.device)).cpu().numpy()


def _items(storage: Any, size: int) -> Any:
    """Return a whole storage, as integers of `size` bytes."""
    items = torch.empty(0, dtype=getattr(torch, f"int{8 * size}"), device=storage.device)
    return items.set_(storage, 0, (storage.nbytes() // size,))
