"""Evaluate a launch only if no earlier evaluation holds for it.

Most launches recur. A wrapper that makes its arguments contiguous makes the same ones for every
stride, and an axis that grows changes only some of an op's kernels.
"""

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from .evaluator import BoundKernel, Evaluation
from .sampling import evaluate


class _Earlier(NamedTuple):
    """An evaluation, with its launch's `largest_index` and the bytes of each of its storages."""

    evaluation: Evaluation
    largest_index: int
    sizes: list[int]

    def holds_for(self, largest_index: int, sizes: list[int]) -> bool:
        found = self.evaluation
        if found.bug or found.has_overflow or found.undecided:  # The sizes took part in judging.
            return (largest_index, sizes) == (self.largest_index, self.sizes)
        return all(new >= old for new, old in zip(sizes, self.sizes, strict=True))


def evaluate_once(kernel: BoundKernel) -> Evaluation:
    """Return a launch's evaluation, which the caller must not change."""
    buffers = kernel.buffers.values()
    if any(each.take and not each.digest for each in buffers):
        return evaluate(kernel)
    sizes = [len(each.storage) for each in buffers]
    earlier = _evaluations_of(_fingerprint(kernel))
    for each in earlier:
        if each.holds_for(kernel.largest_index, sizes):
            return each.evaluation
    evaluation = evaluate(kernel)
    earlier.append(_Earlier(evaluation, kernel.largest_index, sizes))
    return evaluation


@lru_cache(maxsize=2**12)  # Each holds on to its parsed kernel.
def _evaluations_of(fingerprint: Hashable) -> list[_Earlier]:
    """Return the list to which the evaluations of such launches are added."""
    return []


def _fingerprint(kernel: BoundKernel) -> Hashable:
    """Return all that an evaluation depends on, but for the storages' sizes and addresses."""
    arguments: list[object] = list(kernel.arguments)  # A descriptor's shape is among these too.
    for position, each in kernel.buffers.items():
        largest = each.largest and each.largest - each.address
        arguments[position] = each.name, each.address - each.storage.start, each.digest, largest
    return kernel.module, kernel.grid, kernel.slack, *arguments, *kernel.pointees
