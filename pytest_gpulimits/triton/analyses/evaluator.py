"""Check each access that some programs of a Triton launch make.

A bug is an address, mask, stored value, loop bound or branch that an overflow has changed, or an
access outside its tensor's storage. An access whose address is unknown is *undecided*, never a bug.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...hardware.specs.records import Dim3
from ..ir.affected import index_cause
from ..ir.integers import UNPLACED, CheckedArithmetic, Lanes, Value, is_all, is_any
from ..ir.ttir import Module, Operation
from ..ir.walker import Descriptor, Walker
from . import accesses
from .accesses import Buffer
from .bugs import KernelBug, StrayAccess, UsedOverflow
from .provenance import FROM_INTEGER

# Where the mask is among each access's operands, if it has one.
_NAME2MASK_POSITION = {"tt.load": 1, "tt.store": 2, "tt.atomic_rmw": 2}


@dataclass(frozen=True)
class BoundKernel:
    """A kernel with the arguments of one launch.

    - `sources`: the positions of the arguments that each pointer may come from.
    - `arguments`: each parameter's value: a Python integer, a `Descriptor`, or None if unknown.
    - `buffers`: the tensor at each position that has one.
    - `pointees`: the tensors whose addresses are passed as integers, as in a table of pointers.
    - `slack`: how many bytes outside its storage an access may lie.
    - `largest_index`: a larger integer counts nothing in the op's tensors, so it may be a hash.
    """

    module: Module
    sources: Mapping[int, frozenset[int]]
    grid: Dim3
    arguments: Sequence[int | Descriptor | None]
    buffers: Mapping[int, Buffer]
    pointees: Sequence[Buffer] = ()
    slack: int = 0
    largest_index: int = 0

    def reachable(self, pointers: Sequence[int]) -> list[Buffer]:
        """Return the buffers that the values may point into."""
        positions = {n for pointer in pointers for n in self.sources.get(pointer, ())}
        buffers = [self.buffers[n] for n in sorted(positions) if n in self.buffers]
        return [*buffers, *self.pointees] if FROM_INTEGER in positions else buffers


@dataclass
class Evaluation:
    """What the evaluated programs of one launch did.

    - `bug`: the first, if any.
    - `reached`: the accesses that had an active lane, and were found sound.
    - `undecided`: those that could not be checked.
    - `farthest_bytes`, `farthest_elements`: the greatest distance of an active lane from the start
      of its tensor.
    - `has_overflow`: whether any integer overflowed, even harmlessly.
    - `is_complete`: whether it stands for every program and trip, and not for a sample alone.
    """

    bug: KernelBug | None = None
    reached: set[Operation] = field(default_factory=set)
    undecided: set[Operation] = field(default_factory=set)
    farthest_bytes: int = 0
    farthest_elements: int = 0
    has_overflow: bool = False
    is_complete: bool = True


class Evaluator(Walker):
    """Runs programs, adds their accesses to `evaluation`, and raises the first KernelBug."""

    arithmetic: CheckedArithmetic

    def __init__(self, kernel: BoundKernel, most_work: float) -> None:
        arithmetic = CheckedArithmetic(kernel.largest_index)
        super().__init__(kernel.module, kernel.grid, kernel.arguments, arithmetic, most_work)
        self.kernel, self.evaluation = kernel, Evaluation()
        self._access2buffers: dict[Operation, list[Buffer]] = {}

    def run(self, ids: Sequence[Any]) -> None:
        self.arithmetic.forget_overflows()
        super().run(ids)
        self.evaluation.has_overflow = self.arithmetic.has_overflowed

    def note_access(self, operation: Operation, buffer: Buffer, low: int, high: int) -> None:
        """Record a sound access, by its lowest and highest address in one buffer."""
        evaluation, distance = self.evaluation, max(high - buffer.address, buffer.address - low)
        evaluation.reached.add(operation)
        evaluation.farthest_bytes = max(evaluation.farthest_bytes, distance)
        elements = distance // _itemsize(operation)
        evaluation.farthest_elements = max(evaluation.farthest_elements, elements)

    def note_lanes(
        self, operation: Operation, pointer: Value, active: Lanes, is_certain: bool
    ) -> None:
        """Take note of each lane of a sound access. Only the search for races does."""

    def unknown_effect(self, operation: Operation) -> None:
        if any(n in self.kernel.sources for n in operation.operands):
            self.evaluation.undecided.add(operation)

    def pointer_from(self, address: Value) -> Value:
        buffers = [*self.kernel.buffers.values(), *self.kernel.pointees]
        is_placed = accesses.inside(address.machine, 0, buffers, 0) | (address.machine == 0)
        if (self.active & ~is_placed).any():
            return address._replace(traits=address.traits | UNPLACED)
        return address

    def is_decided(self, operation: Operation, value: Any) -> bool:
        if not super().is_decided(operation, value):
            return False
        if self.in_doubt:
            return value.cause is None
        self._require_exact(operation, value.cause, self.active)
        return True

    def access(self, operation: Operation, operands: list[Any]) -> Value | None:
        if "descriptor" in operation.name:
            self._check_tma(operation, operands)
            return None
        position = _NAME2MASK_POSITION.get(operation.name, len(operands))
        pointer, masks = _known(operands[0]), operands[position : position + 1]
        mask = _known(masks[0]) if masks else None
        is_mask_known = not masks or (mask is not None and not mask.at_most)
        active = self.active if mask is None else self._active_lanes(mask.machine)
        is_certain = is_mask_known and not self.in_doubt
        buffers = self._buffers_of(operation)

        if mask is not None and mask.cause is not None:
            if is_certain:
                self._require_exact(operation, mask.cause, self.active, "mask")
            else:
                meant = self.active & self._meant_inside(operation, pointer, buffers)
                self._require_exact(operation, mask.cause, meant, "mask")
                self.evaluation.undecided.add(operation)
        other = operands[2] if operation.name == "tt.load" and len(operands) > 2 else None
        if not is_any(active):
            return _known(other)
        if pointer is None:
            self.evaluation.undecided.add(operation)
            return None
        is_sound = self._check_addresses(operation, pointer, active, buffers, is_certain)
        if is_sound:
            self.note_lanes(operation, pointer, active, is_certain)
        if operation.name != "tt.load":
            if is_sound:
                self._check_stored(operation, operands[1], active)
            return None
        element = operation.types[0].element
        if not (is_sound and is_mask_known) or element[0] != "i" or len(buffers) != 1:
            return None
        if len(operands) > 2 and _known(other) is None:
            return None
        return accesses.read(pointer, mask, other, int(element[1:]), buffers[0])

    def _buffers_of(self, access: Operation) -> list[Buffer]:
        if access not in self._access2buffers:
            self._access2buffers[access] = self.kernel.reachable(access.operands[:1])
        return self._access2buffers[access]

    def _active_lanes(self, mask: Lanes) -> Lanes:
        """Return the mask's lanes in the active programs. Broadcasting over them is slow."""
        return mask if is_all(self.active) else self.active & mask

    def _check_addresses(
        self,
        operation: Operation,
        pointer: Value,
        active: Lanes,
        buffers: Sequence[Buffer],
        is_certain: bool,
    ) -> bool:
        """Return whether the active lanes are sound. If it is certain that they are not, raise."""
        size, slack = _itemsize(operation), self.kernel.slack
        if pointer.cause is not None and (changed := active & (pointer.cause >= 0)).any():
            # An overflow is a bug if the address without it is valid, whatever unknown values guard
            # the access. If only the wrapped address is valid, then the wrap was meant.
            wrong = self._meant_inside(operation, pointer, buffers)
            if is_certain:
                wrong = wrong | ~accesses.inside(pointer.machine, size, buffers, 0)
            self._require_exact(operation, pointer.cause, changed & wrong)

        addresses = accesses.active_addresses(pointer.machine, active)
        low, high = addresses.item(addresses.argmin()), addresses.item(addresses.argmax())
        for buffer in buffers:
            if low in buffer.storage and high + size - 1 in buffer.storage:
                self.note_access(operation, buffer, low, high)
                return True
        strays = active & ~accesses.inside(pointer.machine, size, buffers, slack)
        if not strays.any():
            for buffer in buffers:
                own = addresses[accesses.inside(addresses, size, [buffer], slack)]
                if own.size:
                    self.note_access(operation, buffer, int(own.min()), int(own.max()))
            return True
        if not (is_certain and buffers) or pointer.traits & UNPLACED:
            self.evaluation.undecided.add(operation)
            return False
        address = int(accesses.active_addresses(pointer.machine, strays).min())
        program = self._program(_first(strays & (pointer.machine == address)))
        raise StrayAccess(operation, program, address, size, accesses.nearest(address, buffers))

    def _meant_inside(
        self, operation: Operation, pointer: Value | None, buffers: Sequence[Buffer]
    ) -> Lanes:
        """Return the lanes whose address would be valid if nothing overflowed."""
        if pointer is None:
            return np.zeros(1, bool)
        return accesses.inside(pointer.exact, _itemsize(operation), buffers, 0)

    def _check_stored(self, operation: Operation, value: Any, active: Lanes) -> None:
        """Raise if an index's overflow has changed the bits that an access writes."""
        cause = index_cause(value)
        if cause is None:
            return
        if type(value) is Value:
            active = active & (value.exact.astype(value.machine.dtype) != value.machine)
        elif value.keeps_low_bits and operation.types[0].element != "i64":
            return
        self._require_exact(operation, cause, active, "value")

    def _check_tma(self, operation: Operation, operands: list[Any]) -> None:
        """Check an access through a TMA descriptor."""
        descriptor = operands[0]
        if type(descriptor) is not Descriptor:
            self.evaluation.undecided.add(operation)
            return
        offsets = operands[1 : 1 + len(descriptor.shape)]
        parts = [_known(e) for e in (descriptor.base, *descriptor.shape, *descriptor.strides)]
        parts += map(_known, offsets)
        for part in parts:
            if part and not self.in_doubt:
                self._require_exact(operation, part.cause, self.active)
        if any(part is None or (part.cause is not None and self.in_doubt) for part in parts):
            self.evaluation.undecided.add(operation)
            return
        block = operation.types[-1]
        corners, is_left = accesses.block_corners(descriptor, offsets, block.shape, block.itemsize)
        active = self.active & is_left
        if active.any():
            pointer = Value(corners, descriptor.base.traits)
            buffers = self._buffers_of(operation)
            self._check_addresses(operation, pointer, active, buffers, not self.in_doubt)

    def _require_exact(
        self, operation: Operation, cause: Lanes | None, active: Lanes, part: str = ""
    ) -> None:
        """Raise if an active lane has an overflow for its `cause`."""
        if cause is not None and (changed := active & (cause >= 0)).any():
            lane = _first(changed)
            overflow = self.arithmetic.wraparound(int(np.broadcast_to(cause, changed.shape)[lane]))
            raise UsedOverflow(operation, self._program(lane), overflow, part)

    def _program(self, lane: tuple[Any, ...]) -> Dim3:
        x, y, z = (int(each[lane[-1]]) for each in self.ids)
        return x, y, z


def _known(value: Any) -> Value | None:
    return value if type(value) is Value else None


def _first(lanes: Lanes) -> tuple[Any, ...]:
    """Return the index of the first lane that is true."""
    return np.unravel_index(lanes.argmax(), lanes.shape)


def _itemsize(access: Operation) -> int:
    return access.types[-1 if "descriptor" in access.name else 0].itemsize
