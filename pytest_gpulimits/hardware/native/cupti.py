"""Observe every kernel launch in this process, from any library, through NVIDIA's CUPTI.

CUPTI's guide allows a callback to synchronize a context or a stream. Any other call of the driver
or the runtime is unsupported there, and may hang.
"""

import ctypes
import gc
import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from ctypes import byref, c_char_p, c_int, c_uint, c_void_p
from functools import cache
from typing import NamedTuple, Protocol

from ...exceptions import MissingToolError, UnsupportedError
from ..specs.vendors import NVIDIA
from .libraries import in_toolkits, in_wheels, names_for_driver
from .loading import load_first
from .process import has_context, synchronize

_NAMES = ("libcupti.so.13", "libcupti.so.12", "libcupti.so")
_WHEEL_DIRECTORIES = ("nvidia/cu13/lib", "nvidia/cuda_cupti/lib")

_DRIVER_API = 1
_ANOTHER_SUBSCRIBER = 39
# CUPTI's callback ids. Each function has a second id for its per-thread stream (_ptsz) form. In
# cuLaunchKernel and cuLaunchCooperativeKernel, the sizes follow the first argument. In
# cuLaunchKernelEx, the first argument points to them.
_LAUNCH, _LAUNCH_EX = (307, 442, 477, 478), (652, 653)
_BEGIN_CAPTURE = (495, 496, 539, 540, 720, 721)  # cuStreamBeginCapture, its _v2 and its ToGraph.
_END_CAPTURE = (497, 498)
_SYNCHRONIZE = 17  # cuCtxSynchronize
_CALLS = (*_LAUNCH, *_LAUNCH_EX, *_BEGIN_CAPTURE, *_END_CAPTURE, _SYNCHRONIZE)
_STREAM_PER_THREAD = 2  # The handle of a thread's default stream, which 0 may stand for.

Sizes = list[int]  # The grid's x, y and z, then the block's.


class _CallbackData(ctypes.Structure):
    _fields_ = (
        ("callbackSite", c_int),  # 0 before the driver function runs, and 1 after.
        ("functionName", c_char_p),
        ("functionParams", c_void_p),
        ("functionReturnValue", c_void_p),
        ("symbolName", c_char_p),
    )


class DriverLaunch(NamedTuple):
    """The arguments of a driver function that launches a kernel. `symbol` is still mangled.

    `function` is the kernel's handle.
    """

    symbol: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int
    function: int = 0


class Listener(Protocol):
    """Is called around every launch, on the launching thread and inside CUPTI's callback.

    `code` is the driver's result. `capturing` says whether any stream is being captured into a
    graph, which synchronizing would spoil.
    """

    def before(self, launch: DriverLaunch, *, capturing: bool) -> None: ...
    def after(self, code: int, *, capturing: bool) -> None: ...


class _ThreadState(threading.local):
    in_callback = False


_thread = _ThreadState()


def in_callback() -> bool:
    """Whether this thread is inside CUPTI's callback, and so must not call the driver."""
    return _thread.in_callback


def _read_launch(call: int, data: _CallbackData) -> DriverLaunch | None:
    params = data.functionParams
    at = c_void_p.from_address(params).value if call in _LAUNCH_EX else params + 8
    if not at:
        return None
    grid_x, grid_y, grid_z, x, y, z, shared_bytes = (c_uint * 7).from_address(at)
    symbol = (data.symbolName or b"a kernel").decode(errors="replace")
    function = c_void_p.from_address(params + 8 if call in _LAUNCH_EX else params).value or 0
    return DriverLaunch(symbol, (grid_x, grid_y, grid_z), (x, y, z), shared_bytes, function)


def _read_stream(data: _CallbackData) -> int:
    """Return the handle of the stream that is the function's first argument."""
    return c_void_p.from_address(data.functionParams).value or _STREAM_PER_THREAD


def _candidates(driver_version: str | None) -> Iterator[str]:
    """Yield the paths and names to load CUPTI by, those of the driver's major version first.

    A newer one cannot work with the driver, and is left out. For each name, wheels come before the
    system, because torch fails to import once an older CUPTI of the same name is loaded.
    """
    for name in dict.fromkeys([*names_for_driver(_NAMES, driver_version), _NAMES[-1]]):
        yield from in_wheels(_WHEEL_DIRECTORIES, [name])
        yield name
        yield from in_toolkits(NVIDIA, ("lib64", "extras/CUPTI/lib64"), [name])


class LaunchSubscription:
    """Calls `on_launch(symbol, sizes)` for each launch of more than `least` threads.

    It is active between `start` and `stop`.

    - `met_profiler`: whether a kernel was launched under torch's profiler since `start`.
    - `listener`: hears of every launch, whatever its size.
    - `_subscriber`: CUPTI's handle for our subscription.
    - `_capturing`: the streams whose capture has begun since `start`, and has not ended.
    - `_synchronized`: set when the callback sees a synchronization, which `stop` relies on.
    - `_callback`: keeps the ctypes callback alive while CUPTI points to it.
    """

    def __init__(
        self, driver_version: str | None, least: int, on_launch: Callable[[str, Sizes], None]
    ) -> None:
        library = load_first(_candidates(driver_version))
        if library is None:
            raise MissingToolError(
                "--gpu-audit needs CUPTI, which was not found in a version that suits the driver; "
                "install nvidia-cuda-cupti (nvidia-cuda-cupti-cu12 for CUDA 12), "
                "or point CUDA_PATH at a toolkit"
            )
        self._library = library
        self.listener: Listener | None = None
        self._subscriber = c_void_p()
        self._synchronized = self.met_profiler = False
        self._least, self._on_launch = least, on_launch
        self._capturing: set[int] = set()
        self._callback = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_uint, c_void_p)(self._on_call)

    def _on_call(self, _: object, domain: int, call: int, address: int) -> None:
        """CUPTI calls this before and after each of `_CALLS`, on the calling thread."""
        # Collecting garbage here could free an array or an event, which calls the driver.
        collects, is_nested = gc.isenabled(), _thread.in_callback
        gc.disable()
        _thread.in_callback = True
        try:
            data = _CallbackData.from_address(address)
            if data.callbackSite:
                self._after(call, data)
            else:
                self._before(call, data)
        finally:
            _thread.in_callback = is_nested
            if collects:
                gc.enable()

    def _before(self, call: int, data: _CallbackData) -> None:
        if call == _SYNCHRONIZE:
            self._synchronized = True
        elif (call in _LAUNCH or call in _LAUNCH_EX) and (launch := _read_launch(call, data)):
            if getattr(sys.modules.get("torch.autograd.profiler"), "_is_profiler_enabled", False):
                self.met_profiler = True
            if self.listener:
                self.listener.before(launch, capturing=bool(self._capturing))
            sizes = [*launch.grid, *launch.block]
            if math.prod(sizes) > self._least:
                self._on_launch(launch.symbol, sizes)

    def _after(self, call: int, data: _CallbackData) -> None:
        code = c_int.from_address(data.functionReturnValue).value
        if call in _BEGIN_CAPTURE:
            if not code:
                self._capturing.add(_read_stream(data))
        elif call in _END_CAPTURE:
            self._capturing.discard(_read_stream(data))
        elif call != _SYNCHRONIZE and self.listener:
            self.listener.after(code, capturing=bool(self._capturing))

    def start(self) -> None:
        """Subscribe to launches. Raise UnsupportedError if CUPTI refuses."""
        self.met_profiler = False
        self._capturing.clear()
        code = self._library.cuptiSubscribe(byref(self._subscriber), self._callback, None)
        if code == _ANOTHER_SUBSCRIBER:
            raise UnsupportedError("CUPTI allows one subscriber, and a profiler is using it")
        if code:
            raise UnsupportedError(f"cuptiSubscribe gave error {code}")
        for call in _CALLS:
            if code := self._library.cuptiEnableCallback(1, self._subscriber, _DRIVER_API, call):
                self._library.cuptiUnsubscribe(self._subscriber)
                raise UnsupportedError(f"cuptiEnableCallback gave error {code}")
        _started[:] = [self]

    def stop(self) -> bool:
        """Unsubscribe, and return whether the subscription was still active.

        A profiler can shut CUPTI down without notice, and launches then go unseen. To detect that,
        this synchronizes and checks that the callback saw it.
        """
        self._synchronized = False
        _started.clear()
        synchronize()
        still_subscribed = self._synchronized or not has_context()
        if still_subscribed:
            self._library.cuptiUnsubscribe(self._subscriber)
        return still_subscribed


_started: list[LaunchSubscription] = []  # The one that is active, if any. CUPTI allows no more.

_left_alone = threading.Event()


def leave_to_another_tool() -> None:
    """Make `listening` hear nothing from now on. CUPTI cannot run beside compute-sanitizer."""
    _left_alone.set()


@cache
def _own_subscription(driver_version: str | None) -> LaunchSubscription | None:
    try:
        return LaunchSubscription(driver_version, 2**192, lambda symbol, sizes: None)
    except MissingToolError:
        return None


@contextmanager
def listening(driver_version: str | None, listener: Listener) -> Iterator[None]:
    """Tell `listener` of each launch in the block, unless CUPTI is missing or a profiler has it."""
    with ExitStack() as stack:
        if not (_started or _left_alone.is_set()) and (own := _own_subscription(driver_version)):
            with suppress(UnsupportedError):
                own.start()
                stack.callback(own.stop)
        for subscription in _started:
            stack.callback(setattr, subscription, "listener", subscription.listener)
            subscription.listener = listener
        yield


def demangle(symbol: str) -> str:
    """Return the readable form of a C++ symbol, or the symbol itself if that fails."""
    library = load_first(["libstdc++.so.6", "libc++abi.so.1"]) if symbol.startswith("_Z") else None
    if library is None:
        return symbol
    function = library["__cxa_demangle"]
    function.restype = c_char_p  # The string leaks, which is harmless for a failure message.
    return str((function(symbol.encode(), None, None, byref(c_int())) or symbol.encode()).decode())
