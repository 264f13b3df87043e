"""Run every program of a launch on the CPU, for the sake of the integers that it writes.

A later launch may load those as indices, or the wrapper read them, as in routing tokens to experts.
Floats are not computed. An array that may get a value which was not computed becomes unknown.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..ir.integers import Arithmetic, Lanes, Value, whole
from ..ir.operations import READS
from ..ir.ttir import Operation
from ..ir.walker import TooMuchWork, Walker
from .evaluator import BoundKernel

_MOST_WORK = 2**33  # A few seconds.

_ATOMICS: dict[str, Any] = {
    **{"add": np.add, "max": np.maximum, "min": np.minimum},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
}


class KnownStorage(NamedTuple):
    """A storage whose values are known, and the address of its first byte."""

    address: int
    contents: NDArray[np.uint8]


class _OutOfBounds(Exception):
    """An access has left its storage, so nothing that the launch writes can be known."""


def execute(
    kernel: BoundKernel, storages: Mapping[int, KnownStorage], wanted: set[int]
) -> set[int]:
    """Run a launch, and return those of the `wanted` positions whose arrays are still known.

    `storages` has the known storage at each position.
    """
    executor = _Executor(kernel, dict(storages))
    try:
        for _ in executor.run_grid():
            if not wanted & executor.storages.keys():
                break
    except (TooMuchWork, _OutOfBounds):
        return set()
    return wanted & executor.storages.keys()


class _Executor(Walker):
    """Really makes the loads and stores of integers.

    Attributes:
        storages: The storage at each position, while its values are known.
    """

    def __init__(self, kernel: BoundKernel, storages: dict[int, KnownStorage]) -> None:
        super().__init__(kernel.module, kernel.grid, kernel.arguments, Arithmetic(), _MOST_WORK)
        self._sources, self.storages = kernel.sources, storages

    def unknown_effect(self, operation: Operation) -> None:
        lost = {each.address for each in self._reachable(operation.operands)}
        self.storages = {n: e for n, e in self.storages.items() if e.address not in lost}

    def access(self, operation: Operation, operands: list[Any]) -> Value | None:
        is_known = all(type(each) is Value and not each.at_most for each in operands)
        if is_known and not self.in_doubt:
            lanes = [each.machine for each in operands]
            if operation.name == "tt.load":
                return self._load(operation, *lanes)
            if operation.name in ("tt.store", "tt.atomic_rmw"):
                return self._write(operation, *lanes)
        if operation.name not in READS:
            self.unknown_effect(operation)
        return None

    def _reachable(self, pointers: Sequence[int]) -> list[KnownStorage]:
        positions = {n for pointer in pointers for n in self._sources.get(pointer, ())}
        return [self.storages[n] for n in positions if n in self.storages]

    def _locate(self, operation: Operation, pointer: Lanes, mask: Any) -> tuple[Any, ...] | None:
        """Return the array that an access reaches, its active lanes, and their indices."""
        kind, positions = operation.types[0], self._sources.get(operation.operands[0], ())
        found = self._reachable(operation.operands[:1])
        if (
            kind.element[0] != "i"
            or len(found) != len(positions)
            or len({each.address for each in found}) != 1
        ):
            return None
        address, contents = found[0]
        items = contents[: len(contents) // kind.itemsize * kind.itemsize].view(f"i{kind.itemsize}")
        lanes = whole(self.active & mask, kind.shape)
        indices = (np.broadcast_to(pointer, lanes.shape)[lanes] - address) // kind.itemsize
        if indices.size and not 0 <= indices.min() <= indices.max() < len(items):
            raise _OutOfBounds
        return items, lanes, indices

    def _load(
        self, operation: Operation, pointer: Lanes, mask: Any = True, other: Any = 0
    ) -> Value | None:
        if (located := self._locate(operation, pointer, mask)) is None:
            return None
        items, lanes, indices = located
        loaded = np.empty(lanes.shape, bool if operation.types[0].element == "i1" else items.dtype)
        loaded[...] = other
        loaded[lanes] = items[indices]
        return Value(loaded)

    def _write(
        self, operation: Operation, pointer: Lanes, value: Lanes, mask: Any = True
    ) -> Value | None:
        action = operation.word(r"(\w+),") if operation.name == "tt.atomic_rmw" else None
        located = self._locate(operation, pointer, mask)
        if located is None or (action and action not in _ATOMICS):
            self.unknown_effect(operation)
            return None
        items, lanes, indices = located
        values = np.broadcast_to(value, lanes.shape)[lanes]
        if action is None:
            items[indices] = values
            return None
        before = None
        if action == "add" and operation.results[0] not in operation.last_uses:
            before = Value(np.zeros(lanes.shape, items.dtype))
            before.machine[lanes] = items[indices] + _earlier_sums(indices, values)
        _ATOMICS[action].at(items, indices, values)
        return before


def _earlier_sums(indices: Any, values: Any) -> Any:
    """Return, for each lane, the sum of the values of the earlier lanes that have its index."""
    order = np.argsort(indices, kind="stable")
    sums = np.cumsum(values[order]) - values[order]
    firsts = np.searchsorted(indices[order], indices[order])
    return (sums - sums[firsts])[np.argsort(order)]
