"""On a GPU, call an op without making its launches, to learn which kernels it needs."""

import gc
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
import triton
from torch.utils._pytree import tree_leaves

from ...exceptions import is_explained
from ...hardware.specs.records import DeviceInfo
from .ahead import Uncompiled, forbidding_compilation
from .compat import CompilerInput, patched
from .interception import Interception, PendingLaunch
from .kept import KeptKernel
from .on_gpu import Preview, given_tensors
from .tensors import ShapesOnly, any_unknown, forget_values, holds_integers, is_affordable, is_known
from .watch import MOST_LAUNCHES, NEAR_BYTES, Stop, stoppable

__tracebackhide__ = is_explained

# What these operators give is there for a kernel to write.
_BLANK = "empty", "zeros", "ones", "full"


@dataclass
class Rehearsal(Preview):
    """What one call of an op would do.

    Attributes:
        uncompiled: The kernels that it would wait for.
        floats: The storages of the floats that it has made.
        blank: The storages that it has made, and has given no values of their own.
    """

    uncompiled: list[CompilerInput] = field(default_factory=list)
    floats: "weakref.WeakSet[Any]" = field(default_factory=weakref.WeakSet)
    blank: "weakref.WeakSet[Any]" = field(default_factory=weakref.WeakSet)

    def has_left_wrong_values(self) -> bool:
        """Whether the op has kept floats that were not computed, as in a cache of its own."""
        if not any_unknown(self.floats):
            return False
        gc.collect()
        return any_unknown(self.floats)


class _NotingStorages(ShapesOnly):
    def __init__(self, rehearsal: Rehearsal, allocate: Callable[[int], Any]) -> None:
        super().__init__(rehearsal.arrays, allocate)
        self._rehearsal = rehearsal

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = super().__torch_dispatch__(func, types, args, kwargs)
        if not any(each.alias_info for each in func._schema.returns):
            is_blank = func.overloadpacket.__name__.removeprefix("new_").startswith(_BLANK)
            for tensor in filter(torch.is_tensor, tree_leaves(result)):
                if not holds_integers(tensor):
                    self._rehearsal.floats.add(tensor.untyped_storage())
                if is_blank:
                    self._rehearsal.blank.add(tensor.untyped_storage())
        return result


@contextmanager
def rehearsing(
    device: DeviceInfo, allocate: Callable[[int], Any], least_bytes: float
) -> Iterator[Rehearsal]:
    """Within the block, large tensors come from `allocate`, and nothing is computed with them.

    A launch on small integers alone is made, as the op may read the indices that it writes. One
    with a storage of `least_bytes` is evaluated, and a bug there ends the block.
    """
    rehearsal, usual_run, is_made = Rehearsal(slack=NEAR_BYTES), triton.JITFunction.run, False
    count = 0

    def run(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_made:
            return usual_run(function, *args, **kwargs)
        try:
            with forbidding_compilation():
                return usual_run(function, *args, **{**kwargs, "warmup": True})
        except Uncompiled as error:
            rehearsal.uncompiled.append(error.kernel)
        given = {**dict(zip(function.arg_names, args, strict=False)), **kwargs}
        return KeptKernel(function, given)

    def on_launch(launch: PendingLaunch) -> Any:
        nonlocal is_made, count
        count += 1
        if count > MOST_LAUNCHES:
            raise Stop
        tensors = given_tensors(launch)
        is_made = launch.is_warmup or all(
            holds_integers(each) and is_known(each) and is_affordable(each) for each in tensors
        )
        rehearsal.evaluate_if_large(launch, device, least_bytes)
        for tensor in tensors:
            if tensor.untyped_storage() in rehearsal.blank and not is_made:
                forget_values(tensor)
            rehearsal.blank.discard(tensor.untyped_storage())
        return rehearsal.make(launch)

    def stop(*_: object) -> None:
        """A library that keeps its compiled kernels would launch them on unknown values."""
        raise Stop

    own = [(triton.JITFunction, "run", run), (triton.compiler.CompiledKernel, "__getitem__", stop)]
    with (
        stoppable(),
        patched(own),
        patched(Interception(on_launch).patches()),
        _NotingStorages(rehearsal, allocate),
    ):
        yield rehearsal
