"""On a GPU, evaluate an op's Triton launches before they run, so that a bug causes no fault."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from ...exceptions import UnsupportedError, is_explained
from ...hardware.specs.records import DeviceInfo
from .ahead import Uncompiled, forbidding_compilation
from .compat import patched
from .interception import Interception, PendingLaunch, binary_size
from .tensors import ShapesOnly, is_affordable, is_known
from .tuning import steering
from .watch import MOST_LAUNCHES, NEAR_BYTES, Stop, Watch, stoppable

__tracebackhide__ = is_explained


@dataclass
class Preview(Watch):
    """What one call of an op did, with its launches made.

    - `seconds`: the time that evaluating took, which is no part of the op's own.
    - `kernel2bytes`: the size of each launched kernel's machine code.
    - `must_compile`: whether the call was stopped at a kernel that Triton has yet to compile.
    """

    seconds: float = 0
    kernel2bytes: dict[str, int] = field(default_factory=dict)
    must_compile: bool = False

    def evaluate_if_large(
        self, launch: PendingLaunch, device: DeviceInfo, least_bytes: float
    ) -> None:
        """Raise Stop for a bug. A launch that cannot be evaluated may be made all the same."""
        sizes = [each.untyped_storage().nbytes() for each in given_tensors(launch)]
        if (
            launch.is_warmup
            or max(sizes, default=0) < least_bytes
            or self.launches > MOST_LAUNCHES
            or torch.cuda.is_current_stream_capturing()  # Indices cannot be read back then.
        ):
            return
        began = time.perf_counter()
        try:
            self.evaluate(launch.compile(), device)
        except Exception as error:  # If the kernel is at fault, its launch raises this again.
            self.obstacle = f"cannot evaluate {launch.name}: {error}"
        self.seconds += time.perf_counter() - began
        if self.fault or self.illegal_launch:
            raise Stop

    def make(self, launch: PendingLaunch) -> Any:
        """Make the launch, and note its kernel's size."""
        compiled = launch.run()
        self.variants |= launch.variants
        sizes = binary_size(compiled), self.kernel2bytes.get(launch.name, 0)
        self.kernel2bytes[launch.name] = max(sizes)
        return compiled


def given_tensors(launch: PendingLaunch) -> list[Any]:
    # A TMA descriptor and the result of `triton.reinterpret` keep their tensor as `base`.
    values = [getattr(each, "base", each) for each in tree_leaves(launch.values)]
    return [each for each in values if isinstance(each, torch.Tensor)]


@contextmanager
def previewing(
    device: DeviceInfo, least_bytes: int, *, may_compile: bool = True
) -> Iterator[Preview]:
    """Within the block, evaluate each launch that has a storage of `least_bytes`, then make it.

    The first bug ends the block, and is left in the result. Unless it `may_compile`, so does the
    first kernel that Triton has yet to compile.
    """
    preview = Preview(slack=NEAR_BYTES)

    def on_launch(launch: PendingLaunch) -> Any:
        try:
            with nullcontext() if may_compile else forbidding_compilation():
                preview.evaluate_if_large(launch, device, least_bytes)
                return preview.make(launch)
        except Uncompiled:
            preview.must_compile = True
        raise Stop

    try:
        patches = Interception(on_launch).patches()
    except UnsupportedError as error:
        patches, preview.obstacle = [], str(error)
    with stoppable(), patched(patches):
        yield preview


@contextmanager
def evaluating_only(
    device: DeviceInfo, allocate: Callable[[int], Any], *, every_launch: bool = False
) -> Iterator[Watch]:
    """Within the block, large tensors come from `allocate`, and nothing is computed with them.

    Their launches are evaluated, as in a dry run. Those on small tensors alone are really made, so
    indices that a kernel writes, as in routing tokens to experts, are known. With `every_launch`
    those are only evaluated too, and an access just outside a storage is a bug.
    """
    watch = Watch(slack=0 if every_launch else NEAR_BYTES)

    def on_launch(launch: PendingLaunch) -> Any:
        if launch.is_warmup:
            return launch.run()
        is_small = all(is_known(each) and is_affordable(each) for each in given_tensors(launch))
        if is_small and not every_launch:
            compiled = launch.run()
            watch.note_length(launch.compile()[0])
            watch.variants |= launch.variants
            return compiled
        return watch.evaluate_only(launch, device)

    with (
        stoppable(),
        steering(),
        patched(Interception(on_launch).patches()),
        ShapesOnly(watch.arrays, allocate),
    ):
        yield watch
