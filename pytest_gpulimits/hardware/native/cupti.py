"""Observe every kernel launch in this process, from any library, through NVIDIA's CUPTI."""

import ctypes
import sys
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
_PER_THREAD = (442, 478, 653)
_STREAM_PER_THREAD = 2  # The handle of the stream that those mean by 0.
_SYNCHRONIZE = 17  # cuCtxSynchronize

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
    """The arguments of a driver function that launches a kernel. `stream` is the handle."""

    symbol: str
    sizes: Sizes
    shared_bytes: int
    stream: int


class Listener(Protocol):
    """Is called around every launch, on the launching thread. `code` is the driver's result."""

    def before(self, launch: DriverLaunch) -> None: ...
    def after(self, code: int) -> None: ...


def _read_launch(call: int, data: _CallbackData) -> DriverLaunch | None:
    at = (
        c_void_p.from_address(data.functionParams).value
        if call in _LAUNCH_EX
        else data.functionParams + 8
    )
    if not at:
        return None
    *sizes, shared_bytes = (c_uint * 7).from_address(at)
    stream = c_void_p.from_address(at + 32).value or _STREAM_PER_THREAD * (call in _PER_THREAD)
    symbol = (data.symbolName or b"a kernel").decode(errors="replace")
    return DriverLaunch(symbol, sizes, shared_bytes, stream)


def _candidates(driver_version: str | None) -> Iterator[str]:
    """Yield the paths and names to load CUPTI by, those of the driver's major version first.

    A newer one cannot work with the driver, and is left out. For each name, wheels come before the
    system, because torch fails to import once an older CUPTI of the same name is loaded.
    """
    for name in dict.fromkeys([*names_for_driver(_NAMES, driver_version), _NAMES[-1]]):
        yield from in_wheels(_WHEEL_DIRECTORIES, [name])
        yield name
        yield from in_toolkits(NVIDIA, ("lib64", "extras/CUPTI/lib64"), [name])


class Watch:
    """Calls `on_launch(symbol, sizes)` for each launch of more than `least` threads.

    It is active between `start` and `stop`.

    - `met_profiler`: whether a kernel was launched under torch's profiler since `start`.
    - `listener`: hears of every launch, whatever its size.
    - `_subscriber`: CUPTI's handle for our subscription.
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
        data_at, sizes_at, modules = (
            _CallbackData.from_address,
            (c_uint * 6).from_address,
            sys.modules,
        )

        # CUPTI calls this before and after each launch, on the launching thread.
        def callback(_: object, domain: int, call: int, address: int) -> None:
            data = data_at(address)
            if self.listener and call != _SYNCHRONIZE:
                if data.callbackSite:
                    self.listener.after(c_int.from_address(data.functionReturnValue).value)
                elif launch := _read_launch(call, data):
                    self.listener.before(launch)
            if data.callbackSite:
                return
            if call == _SYNCHRONIZE:
                self._synchronized = True
                return
            if getattr(modules.get("torch.autograd.profiler"), "_is_profiler_enabled", False):
                self.met_profiler = True
            params = data.functionParams
            at = c_void_p.from_address(params).value if call in _LAUNCH_EX else params + 8
            if at:
                a, b, c, d, e, f = sizes = sizes_at(at)[:]
                if a * b * c * d * e * f > least:
                    on_launch((data.symbolName or b"a kernel").decode(errors="replace"), sizes)

        self._callback = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_uint, c_void_p)(callback)

    def start(self) -> None:
        """Subscribe to launches. Raise UnsupportedError if CUPTI refuses."""
        self.met_profiler = False
        code = self._library.cuptiSubscribe(byref(self._subscriber), self._callback, None)
        if code == _ANOTHER_SUBSCRIBER:
            raise UnsupportedError("CUPTI allows one subscriber, and a profiler is using it")
        if code:
            raise UnsupportedError(f"cuptiSubscribe gave error {code}")
        for call in (*_LAUNCH, *_LAUNCH_EX, _SYNCHRONIZE):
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


_started: list[Watch] = []  # The one that holds CUPTI's only subscription, if any does.


@cache
def _quiet_watch(driver_version: str | None) -> Watch | None:
    try:
        return Watch(driver_version, 2**192, lambda symbol, sizes: None)
    except MissingToolError:
        return None


@contextmanager
def listening(driver_version: str | None, listener: Listener) -> Iterator[None]:
    """Tell `listener` of each launch in the block, unless CUPTI is missing or a profiler has it."""
    with ExitStack() as stack:
        if not _started and (own := _quiet_watch(driver_version)):
            with suppress(UnsupportedError):
                own.start()
                stack.callback(own.stop)
        for watch in _started:
            watch.listener = listener
            stack.callback(setattr, watch, "listener", None)
        yield


def demangle(symbol: str) -> str:
    """Return the readable form of a C++ symbol, or the symbol itself if that fails."""
    library = load_first(["libstdc++.so.6", "libc++abi.so.1"]) if symbol.startswith("_Z") else None
    if library is None:
        return symbol
    function = library["__cxa_demangle"]
    function.restype = c_char_p  # The string leaks, which is harmless for a failure message.
    return str((function(symbol.encode(), None, None, byref(c_int())) or symbol.encode()).decode())
