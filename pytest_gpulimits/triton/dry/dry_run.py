"""`--gpu-dry-run`: run a torch op's Python with no GPU, and evaluate its Triton launches."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from ...exceptions import InputError, UnsupportedError, is_explained
from ...hardware.specs.profiles import profile
from ...hardware.specs.records import DeviceInfo
from ..capture import compat, kept
from ..capture.interception import Interception, PendingLaunch
from ..capture.tensors import ShapesOnly, is_known, noting_addresses, untouched
from ..capture.watch import Watch, stoppable
from . import passing, pretend, stand_ins
from .plain_tests import PlainTest

__tracebackhide__ = is_explained


class DryRun:
    """The patches to torch and Triton, for one process.

    Attributes:
        device: The device that is pretended. Its limits apply to each launch.
        _watch: Where launches are recorded, while an op is being watched.
        _on_passed: Is called for each launch, while launches are passed over.
        checks: How many calls of an op have been watched.
        _obstacle: Why no op can be watched, if this Triton cannot be read.
    """

    def __init__(self, device: DeviceInfo) -> None:
        self.device = device
        self._watch: Watch | None = None
        self._on_passed: Callable[[], None] | None = None
        self.checks = 0
        self._obstacle: UnsupportedError | None = None

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Apply the patches. Libraries ask about the device as they load, so this comes first."""
        if os.environ.get("TRITON_INTERPRET", "0") not in ("", "0"):
            raise InputError("TRITON_INTERPRET would run the kernels at full size; unset it")
        # The host emulator's own device has no vendor, which Triton needs.
        target = self.device if self.device.vendor else profile("sm_90")
        patches = pretend.cuda_queries(target) + stand_ins.torch_patches(target)
        try:
            patches.append(compat.stand_in_driver(target, pretend.shared_bytes(target)))
            patches += Interception(self._launched).patches()
        except UnsupportedError as error:
            self._obstacle = error
        with (
            compat.patched(patches),
            # These wrap the interception, so they are made once that is in place.
            compat.patched([] if self._obstacle else kept.returning_kernels()),
            noting_addresses(),
        ):
            yield

    def cuda_means_cpu(self) -> AbstractContextManager[object]:
        """Within the block, a tensor that is asked for on "cuda" is made on the CPU."""
        return pretend.CudaMeansCpu()

    def plain_test(self, *, says_cuda: bool) -> PlainTest:
        """Return the mode that notes whether the code in its block uses a tensor on "cuda"."""
        return PlainTest(says_cuda=says_cuda)

    def is_known(self, tensor: object) -> bool:
        """Whether the tensor holds the values that it would hold on a GPU."""
        return is_known(tensor)

    @contextmanager
    def passing_launches(self, on_launch: Callable[[], None]) -> Iterator[None]:
        """Run a whole test in this block. No launch is judged, and what it writes is unknown."""
        if self._obstacle:
            raise self._obstacle.with_traceback(None)
        self._on_passed = on_launch
        try:
            with passing.whole_test():
                yield
        finally:
            self._on_passed = None

    @contextmanager
    def watching(self) -> Iterator[Watch]:
        """Call an op inside this block. Its first bug ends the block, and is left in the result."""
        if self._obstacle:
            raise self._obstacle.with_traceback(None)
        self._watch = watch = Watch()
        self.checks += 1
        shapes_only = ShapesOnly(watch.arrays, untouched, pretend.AsIfOnGpu)
        try:
            with stoppable(), pretend.as_if_on_gpu(), shapes_only:
                yield watch
        finally:
            self._watch = None

    def _launched(self, launch: PendingLaunch) -> None:
        if launch.is_warmup:
            raise UnsupportedError(f"a dry run has no compiled {launch.name} to warm up")
        if self._watch is not None:
            self._watch.evaluate_only(launch, self.device)
        elif self._on_passed:
            passing.pass_over(launch)
            self._on_passed()
        else:
            raise UnsupportedError(
                f"--gpu-dry-run runs no Triton kernel, so the test ends at {launch.name}; call "
                "gpu_check.limits, or have --gpu-write-checks write such calls"
            )
