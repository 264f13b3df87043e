"""Find the launch that faults or writes to a pad, by checking after each one of a second run."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType
from typing import Any

from ... import frameworks
from ...exceptions import KernelFaultError, UnsupportedError, is_explained
from ...hardware.native.cupti import in_callback
from ...hardware.native.process import synchronize
from ...hardware.specs.records import DeviceInfo
from ...hardware.specs.vendors import NVIDIA
from ...launch import naming
from ...launch.origins import KernelOrigins, OwnKernel, noting_origins
from ...sources import is_plumbing
from . import Fence

__tracebackhide__ = is_explained

MOST_SECONDS = 120  # Of checking. The test has failed already, so this only bounds the delay.


class Tracer:
    """Waits for the device and checks the pads at each step of a test, up to the first bad one.

    A step is a line of the test's own file, or a launch by Triton. CUPTI, which AMD lacks, says
    which kernels a step launched and which of them faulted. It also makes a step of any other line
    that launches a kernel. The pads cannot be read at each launch, as CUPTI's callback must not
    copy memory.

    Attributes:
        culprit: The description of the bad step, once it is found.
        seconds: The time that checking has taken.
        _path: The test's file.
        _line: The line of it that is running.
        _log: The launches of the running step.
        _hears_launches: Whether CUPTI has reported any.
        _origins: Where each kernel was launched from.
    """

    def __init__(self, fence: Fence, device: DeviceInfo, path: str) -> None:
        self._fence, self._device, self._path = fence, device, path
        self.culprit: str | None = None
        self.seconds = 0.0
        self._thread, self._line = threading.get_ident(), 0
        self._log: naming.LaunchLog | None = None
        self._hears_launches = False
        self._origins = KernelOrigins()

    @property
    def faulted(self) -> list[OwnKernel]:
        """The kernel that faulted, if it is known and is one of the user's own CUDA kernels."""
        launch = self._log.faulted if self._log else None
        return [each for each in self._origins.own() if launch and each.symbol == launch.symbol]

    @contextmanager
    def tracing(self, *, triton: bool) -> Iterator[None]:
        with ExitStack() as stack:
            if self._device.vendor == NVIDIA.name:
                self._origins = stack.enter_context(noting_origins())
                self._log = stack.enter_context(naming.logging_launches(self._device, wait=True))
            if triton:
                with suppress(ImportError, UnsupportedError):  # Only the source line is lost.
                    self._evaluate_triton(stack)
            stack.callback(sys.settrace, sys.gettrace())
            sys.settrace(self._on_trace)
            yield

    @property
    def _is_searching(self) -> bool:
        return not (self.culprit or self.seconds > MOST_SECONDS or frameworks.is_capturing())

    def _end_step(self, where: str, kernel: str | None = None) -> None:
        """Check the work since the last step, and describe it if it did harm.

        `where` quotes the step's line, and `kernel` is the name of its kernel, if that is known.
        """
        launches = self._log.take_launches() if self._log else []
        self._hears_launches |= bool(launches)
        if not self._is_searching:
            return
        began = time.monotonic()
        if synchronize():
            faulted = self._log.faulted if self._log else None
            self.culprit = self._describe("faulted", [faulted] if faulted else [], where, kernel)
        elif self._fence.damage():
            self.culprit = self._describe("made that write", launches, where, kernel)
        self.seconds += time.monotonic() - began

    def _describe(
        self, harm: str, suspects: list[naming.LoggedLaunch], where: str, kernel: str | None
    ) -> str:
        if len(set(suspects)) == 1:
            return suspects[0].describe(harm)
        if suspects:
            return f"one of these kernels {harm}:\n{naming.listed(suspects)}"
        unnamed = "a copy, a fill or a graph" if self._hears_launches else "a kernel"
        return f"{kernel or unnamed} {harm}{where}"

    def _on_trace(self, frame: FrameType, event: str, _: object) -> Any:
        is_tests = frame.f_code.co_filename == self._path
        module = frame.f_globals.get("__name__", "")
        if in_callback() or not (is_tests or (self._log and not is_plumbing(module))):
            return None
        if (is_tests and self._line) or (self._log and self._log.launches):
            self._end_step(self._quote_line())
        if is_tests:
            caller = frame.f_back
            if event == "return" and caller and caller.f_code.co_filename == self._path:
                frame = caller  # The rest of its line runs next.
            self._line = frame.f_lineno
        return self._on_trace

    def _quote_line(self) -> str:
        return naming.quoted((self._path, self._line) if self._line else None, "launched under")

    def _evaluate_triton(self, stack: ExitStack) -> None:
        """Evaluate each Triton launch before it is made, and stop the test at a stray access."""
        from ...triton.capture.compat import patched
        from ...triton.capture.interception import Interception, PendingLaunch
        from ...triton.capture.watch import Watch

        def on_launch(launch: PendingLaunch) -> Any:
            if launch.is_warmup or not self._is_searching:
                return launch.run()
            self._end_step(self._quote_line())
            where = naming.quoted(naming.python_line(self._thread))
            watch, began = Watch(), time.monotonic()
            with suppress(Exception):  # If the kernel is at fault, its launch raises this again.
                watch.evaluate(launch.compile(), self._device)
            self.seconds += time.monotonic() - began
            if watch.fault and not self.culprit:
                self.culprit = watch.fault + where
                raise KernelFaultError(watch.fault)
            result = launch.run()
            self._end_step(where, launch.name)
            return result

        stack.enter_context(patched(Interception(on_launch).patches()))
