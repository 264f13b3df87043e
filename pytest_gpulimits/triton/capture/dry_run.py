"""`--gpu-dry-run`: run a torch op's Python with no GPU, and evaluate its Triton launches."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from ...exceptions import InputError, UnsupportedError, is_explained
from ...hardware.specs.profiles import profile
from ...hardware.specs.records import DeviceInfo
from . import compat, pretend
from .compat import PendingLaunch
from .tensors import ShapesOnly, noting_addresses, untouched
from .watch import Watch, stoppable

__tracebackhide__ = is_explained


class DryRun:
    """The patches to torch and Triton, for one process.

    Attributes:
        device: The device that is pretended. Its limits apply to each launch.
        _watch: Where launches are recorded, while an op is being watched.
        _obstacle: Why no op can be watched, if this Triton cannot be read.
    """

    def __init__(self, device: DeviceInfo) -> None:
        self.device = device
        self._watch: Watch | None = None
        self._obstacle: UnsupportedError | None = None

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Apply the patches. Libraries ask about the device as they load, so this comes first."""
        if os.environ.get("TRITON_INTERPRET", "0") not in ("", "0"):
            raise InputError("TRITON_INTERPRET would run the kernels at full size; unset it")
        # The host emulator's own device has no vendor, which Triton needs.
        target = self.device if self.device.vendor else profile("sm_90")
        patches = pretend.cuda_queries(target)
        try:
            patches.append(compat.stand_in_driver(target, pretend.shared_bytes(target)))
            patches += compat.Interception(self._launched, benchmarks=False).patches()
        except UnsupportedError as error:
            self._obstacle = error
        with compat.patched(patches), noting_addresses():
            yield

    def cuda_means_cpu(self) -> AbstractContextManager[object]:
        """Within the block, a tensor that is asked for on "cuda" is made on the CPU."""
        return pretend.CudaMeansCpu()

    @contextmanager
    def watching(self) -> Iterator[Watch]:
        """Call an op inside this block. Its first bug ends the block, and is left in the result."""
        if self._obstacle:
            raise self._obstacle.with_traceback(None)
        self._watch = watch = Watch()
        shapes_only = ShapesOnly(watch.arrays, untouched, pretend.AsIfOnGpu)
        try:
            with stoppable(), pretend.as_if_on_gpu(), shapes_only:
                yield watch
        finally:
            self._watch = None

    def _launched(self, launch: PendingLaunch) -> None:
        if self._watch is None:
            raise UnsupportedError(
                "--gpu-dry-run runs no Triton kernel, so it suits only gpu_check.limits"
            )
        if launch.is_warmup:
            raise UnsupportedError(f"a dry run has no compiled {launch.name} to warm up")
        self._watch.evaluate_only(launch, self.device)
