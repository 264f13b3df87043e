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
from ...hardware.native.cupti import DriverLaunch, listening
from ...hardware.native.process import synchronize
from ...hardware.specs.records import DeviceInfo
from ...hardware.specs.vendors import NVIDIA
from ...launch import naming
from . import Fence

__tracebackhide__ = is_explained

MOST_SECONDS = 120  # Of checking. The test has failed already, so this only bounds the delay.


class Tracer:
    """Waits for the device and checks the pads at each step of a test, up to the first bad one.

    With CUPTI the steps are the launches of every library. Without it, as on AMD, they are Triton's
    launches and the lines of the test's own file.

    Attributes:
        culprit: The description of that step, once it is found.
        seconds: The time that checking has taken.
        _path: The test's file.
        _line: The line of it that is running.
        _thread2launch: The launch that each thread is making.
        _hears_launches: Whether CUPTI has reported one, which makes checking each line needless.
    """

    def __init__(self, fence: Fence, device: DeviceInfo, path: str) -> None:
        self._fence, self._device, self._path = fence, device, path
        self.culprit: str | None = None
        self.seconds = 0.0
        self._thread, self._line = threading.get_ident(), 0
        self._thread2launch: dict[int, DriverLaunch] = {}
        self._hears_launches = False

    @contextmanager
    def tracing(self, *, triton: bool) -> Iterator[None]:
        with ExitStack() as stack:
            if self._device.vendor == NVIDIA.name:
                stack.enter_context(listening(self._device.driver_version, self))
            if triton:
                with suppress(ImportError, UnsupportedError):  # Only the source line is lost.
                    self._evaluate_triton(stack)
            stack.callback(sys.settrace, sys.gettrace())
            sys.settrace(self._on_trace)
            yield

    @property
    def _is_searching(self) -> bool:
        return not (self.culprit or self.seconds > MOST_SECONDS or frameworks.is_capturing())

    def _harm(self) -> str | None:
        """Say what the work since the last call did wrong, if anything."""
        if not self._is_searching:
            return None
        began = time.monotonic()
        harm = "faulted" if synchronize() else "made that write" if self._fence.damage() else None
        self.seconds += time.monotonic() - began
        return harm

    def before(self, launch: DriverLaunch) -> None:
        self._hears_launches = True
        self._thread2launch[threading.get_ident()] = launch
        if harm := self._harm():
            where = naming.quoted(naming.python_line(self._thread), "before the launch at")
            self.culprit = f"a copy, a fill or a graph {harm}{where}"

    def after(self, code: int) -> None:
        launch = self._thread2launch.pop(threading.get_ident(), None)
        if launch and (harm := self._harm()):
            self.culprit = naming.describe(launch, naming.python_line(self._thread), harm)

    def _on_trace(self, frame: FrameType, event: str, _: object) -> Any:
        if self._hears_launches or frame.f_code.co_filename != self._path:
            return None
        if self._line and (harm := self._harm()):
            where = naming.quoted((self._path, self._line), "launched under")
            self.culprit = f"a kernel {harm}{where}"
        caller = frame.f_back
        if event == "return" and caller and caller.f_code.co_filename == self._path:
            frame = caller  # The rest of its line runs next.
        self._line = frame.f_lineno
        return self._on_trace

    def _evaluate_triton(self, stack: ExitStack) -> None:
        """Evaluate each Triton launch before it is made, and stop the test at a stray access."""
        from ...triton.capture.compat import Interception, PendingLaunch, patched
        from ...triton.capture.watch import Watch

        def on_launch(launch: PendingLaunch) -> Any:
            if launch.is_warmup or not self._is_searching:
                return launch.run()
            where = naming.quoted(naming.python_line(self._thread))
            watch, began = Watch(), time.monotonic()
            with suppress(Exception):  # If the kernel is at fault, its launch raises this again.
                watch.evaluate(launch.compile(), self._device)
            self.seconds += time.monotonic() - began
            if watch.fault:
                self.culprit = watch.fault + where
                raise KernelFaultError(watch.fault)
            result = launch.run()
            if harm := self._harm():
                self.culprit = f"{launch.name} {harm}{where}"
            return result

        stack.enter_context(patched(Interception(on_launch, benchmarks=True).patches()))
