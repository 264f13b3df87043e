"""In a dry run, take a whole test past its launches, for `--gpu-write-checks`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
import triton
from torch.utils._python_dispatch import _disable_current_modes

from . import pretend
from .compat import PendingLaunch, RefusedByTriton
from .launches import write_integers, written_by
from .tensors import ShapesOnly, forget_values, untouched

# A test's own inputs are computed up to this size, as their values go into its checks.
_MOST_FLOATS = 2**22


@contextmanager
def whole_test() -> Iterator[None]:
    """Within the block, tensors say that they are on a GPU, and an autotuner has one choice."""
    tuner = triton.runtime.Autotuner
    prune = tuner.prune_configs

    def first_only(*args: Any) -> Any:
        return prune(*args)[:1]

    shapes_only = ShapesOnly(set(), untouched, pretend.AsIfOnGpu, _MOST_FLOATS)
    with mock.patch.object(tuner, "prune_configs", first_only), pretend.as_if_on_gpu(), shapes_only:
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
