"""In a dry run, take a whole test past its launches, for `--gpu-write-checks`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
import triton
from torch.utils._python_dispatch import _disable_current_modes

from ..capture.binding import RefusedByTriton
from ..capture.interception import PendingLaunch
from ..capture.launches import write_integers, written_by
from ..capture.tensors import ShapesOnly, forget_values, untouched
from . import pretend

# A test's own inputs are computed up to this size, as their values go into its checks.
_MOST_FLOATS = 2**22
_MOST_REPEATS = 32


class _ShortLoops(ShapesOnly):
    """Also computes no floats in a long loop, as a test's reference has over a sequence's tokens.

    Attributes:
        _repeats: How often each operation has been made on tensors of the same shapes and types.
        _key2result: The shape, strides and dtype of its result, if that is one tensor of floats.
    """

    def __init__(self) -> None:
        super().__init__(set(), untouched, pretend.AsIfOnGpu, _MOST_FLOATS)
        self._repeats = Counter[object]()
        self._key2result: dict[object, tuple[Any, Any, Any]] = {}

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func.is_view or kwargs or func.namespace != "aten":
            return super().__torch_dispatch__(func, types, args, kwargs)
        key = func, _outline(args)
        self._repeats[key] += 1
        if self._repeats[key] > _MOST_REPEATS and key in self._key2result:
            shape, strides, dtype = self._key2result[key]
            is_in_place = func._schema.is_mutable
            result = args[0] if is_in_place else torch.empty_strided(shape, strides, dtype=dtype)
            forget_values(result)
            return result
        result = super().__torch_dispatch__(func, types, args, kwargs)
        if isinstance(result, torch.Tensor) and result.is_floating_point() and _is_plain(func):
            self._key2result[key] = result.shape, result.stride(), result.dtype
        return result


def _is_plain(func: Any) -> bool:
    """Whether the operation makes or writes its result, whose shape follows from its inputs'."""
    return {torch.Tag.dynamic_output_shape, torch.Tag.inplace_view}.isdisjoint(func.tags)


def _outline(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.shape, value.dtype
    return tuple(map(_outline, value)) if isinstance(value, tuple | list) else value


@contextmanager
def whole_test() -> Iterator[None]:
    """Within the block, tensors say that they are on a GPU, and an autotuner has one choice."""
    tuner = triton.runtime.Autotuner
    prune = tuner.prune_configs

    def first_only(*args: Any) -> Any:
        return prune(*args)[:1]

    with (
        mock.patch.object(tuner, "prune_configs", first_only),
        pretend.as_if_on_gpu(),
        _ShortLoops(),
    ):
        yield


def pass_over(launch: PendingLaunch) -> None:
    """Compute the indices that a launch writes, and mark all else that it writes as unknown."""
    try:
        call = launch.compile()[0]
    except RefusedByTriton as refusal:
        raise refusal.error from None
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        computed = write_integers(call)
        for tensor in written_by(call):
            if not any(tensor is each for each in computed):
                forget_values(tensor)
