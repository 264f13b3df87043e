"""The parts of `torch.cuda` that do something, for a dry run: events, streams and autocast."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch.utils._device import DeviceContext

from ...frameworks.torch_eager import eager_compile
from ...hardware.specs.records import DeviceInfo
from ..capture.compat import Patch

_CUDA_VERSION = "12.8"


def _nothing(*_: object, **__: object) -> None:
    pass


class _Event:
    """No work is ever queued, so an event is always over."""

    def __init__(self, *_: object, **__: object) -> None:
        pass

    record = synchronize = wait = _nothing

    def query(self) -> bool:
        return True

    def elapsed_time(self, end: object) -> float:
        return 1.0  # Callers divide by it.


class _Stream(nullcontext[None]):
    cuda_stream = 0

    def __init__(self, *_: object, **__: object) -> None:
        super().__init__()

    synchronize = wait_event = wait_stream = _nothing

    def query(self) -> bool:
        return True

    def record_event(self, event: object = None) -> object:
        return event or _Event()


class _IsGenerator(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch._C.Generator)


class _Generator(torch.Generator, metaclass=_IsGenerator):  # type: ignore[misc]
    """Gives a generator on the CPU, whatever device is asked for."""

    def __new__(cls, device: object = None) -> Any:
        return torch._C.Generator()


def _for_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return an autocast query that answers for "cuda", its default, as it does for "cpu"."""
    return lambda device_type="cuda": function("cpu" if device_type == "cuda" else device_type)


def _autocast() -> list[Patch]:
    """Make autocast for "cuda" apply to the CPU, where the tensors are."""
    usual = torch.autocast.__init__

    def init(self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any) -> None:
        if device_type == "cuda":
            current = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled() else None
            device_type, dtype = "cpu", dtype or current or torch.float16
        usual(self, device_type, dtype, *args, **kwargs)

    return [
        (torch.autocast, "__init__", init),
        (torch, "is_autocast_enabled", _for_cpu(torch.is_autocast_enabled)),
        (torch, "get_autocast_dtype", _for_cpu(torch.get_autocast_dtype)),
        (torch, "get_autocast_gpu_dtype", _for_cpu(torch.get_autocast_dtype)),
    ]


def _default_device() -> Patch:
    """Make "cuda" mean the CPU in `set_default_device` and in `with torch.device(...)`."""
    usual = DeviceContext.__init__

    def init(self: Any, device: Any) -> None:
        self.stands_for_cuda = str(device).startswith("cuda")
        usual(self, "cpu" if self.stands_for_cuda else device)

    return DeviceContext, "__init__", init


def is_cuda_the_default() -> bool:
    modes = torch.overrides._get_current_function_mode_stack()
    return any(getattr(each, "stands_for_cuda", False) for each in modes)


def torch_patches(device: DeviceInfo) -> list[Patch]:
    """Return the patches with which code that drives a GPU runs without one."""
    cuda, stream = torch.cuda, _Stream()
    return [
        *_autocast(),
        _default_device(),
        # Its tracing cannot follow a dry run's tensors, and what it generates is not evaluated.
        (torch, "compile", functools.partial(eager_compile, _nothing)),
        (torch, "Generator", _Generator),
        (torch.version, "cuda", None if device.vendor == "amd" else _CUDA_VERSION),
        (cuda, "Event", _Event),
        *((cuda, name, _Stream) for name in ("Stream", "stream", "device_of")),
        (cuda, "current_stream", lambda device=None: stream),
        (cuda, "default_stream", lambda device=None: stream),
        (cuda, "mem_get_info", lambda _=None, **__: (device.total_memory, device.total_memory)),
        (cuda, "reset_peak_memory_stats", _nothing),
        (cuda, "set_stream", _nothing),
        *((cuda.nvtx, name, _nothing) for name in ("mark", "range_push", "range_pop")),
    ]
