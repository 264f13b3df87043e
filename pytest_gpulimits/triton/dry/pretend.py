"""Make torch answer a kernel library as it would on a GPU, while every tensor stays on the CPU."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

from ...exceptions import UnsupportedError
from ...hardware.specs.other_card import capability, driver_name
from ...hardware.specs.profiles import ARCHS
from ...hardware.specs.records import DeviceInfo
from ..capture.compat import Patch
from ..capture.tensors import is_known, unknown_values

_HIP_VERSION = "7.0.0"


def shared_bytes(device: DeviceInfo) -> int:
    return ARCHS[device.arch].shared_bytes


def cuda_queries(device: DeviceInfo) -> list[Patch]:
    """Return the patches that make `torch.cuda` describe `device`. Libraries ask as they load."""
    amd, arch = device.vendor == "amd", ARCHS[device.arch]
    major, minor = capability(device)
    properties = SimpleNamespace(
        name=driver_name(device),
        gcnArchName=device.arch,
        major=major,
        minor=minor,
        multi_processor_count=device.multiprocessors,
        total_memory=device.total_memory,
        warp_size=device.wave_size,
        max_threads_per_multi_processor=arch.multiprocessor_threads,
        shared_memory_per_block=arch.default_shared_bytes,
        shared_memory_per_block_optin=arch.shared_bytes,
        shared_memory_per_multiprocessor=arch.shared_bytes,
        regs_per_multiprocessor=65536,
        L2_cache_size=50 * 2**20,
        uuid="00000000-0000-0000-0000-000000000000",
    )

    def is_available() -> bool:
        """torch and this plugin are told the truth, or they would go on to start CUDA."""
        package = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        return package not in ("torch", "pytest_gpulimits")

    def start_cuda() -> None:
        raise UnsupportedError(
            "--gpu-dry-run has no GPU to use; make tensors with device=gpu_device.torch_device"
        )

    answers = {
        "current_device": 0,
        "device_count": 1,
        "get_device_capability": (properties.major, properties.minor),
        "get_device_name": properties.name,
        "get_device_properties": properties,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "set_device": None,
        "synchronize": None,
    }
    return [
        *((torch.cuda, name, lambda *_, _is=each, **__: _is) for name, each in answers.items()),
        (torch.cuda, "is_available", is_available),
        (torch.cuda, "device", _DeviceContext),
        (torch.cuda, "_lazy_init", start_cuda),
        (torch.version, "hip", _HIP_VERSION if amd else None),
    ]


class _DeviceContext(nullcontext[None]):
    """Stands in for `torch.cuda.device`, which is a class."""

    def __init__(self, device: object) -> None:
        super().__init__()


class CudaMeansCpu(TorchFunctionMode):  # type: ignore[misc]
    """While this is active, a tensor that is made on "cuda", or moved there, is on the CPU."""

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if func in (torch.Tensor.cuda, torch.Tensor.pin_memory):
            return args[0]
        kwargs.pop("pin_memory", None)
        if func is torch.Tensor.to:
            args = [_on_cpu(each) for each in args]
        if "device" in kwargs:
            kwargs["device"] = _on_cpu(kwargs["device"])
        return func(*args, **kwargs)


class AsIfOnGpu(CudaMeansCpu):
    """While this is active, CPU tensors also say that they are on "cuda"."""

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        tensor = torch.Tensor
        if func == tensor.device.__get__ and args[0].is_cpu:
            return torch.device("cuda", 0)
        if func == tensor.is_cuda.__get__ or func == tensor.is_cpu.__get__:
            return func == tensor.is_cuda.__get__
        if func is tensor.get_device:
            return 0
        if func in (tensor.tolist, tensor.numpy, tensor.__array__) and not is_known(args[0]):
            raise unknown_values(f"{func.__name__}()")
        return super().__torch_function__(func, types, args, kwargs)


def _on_cpu(device: Any) -> Any:
    is_gpu = isinstance(device, str | torch.device) and str(device).startswith("cuda")
    return "cpu" if is_gpu or type(device) is int else device


@contextmanager
def as_if_on_gpu() -> Iterator[None]:
    """Apply `AsIfOnGpu`, in backward passes too: torch suspends a mode inside `backward()`."""
    run_backward = torch.autograd._engine_run_backward

    def run_backward_as_if(*args: Any, **kwargs: Any) -> Any:
        with AsIfOnGpu():
            return run_backward(*args, **kwargs)

    with AsIfOnGpu(), mock.patch.object(torch.autograd, "_engine_run_backward", run_backward_as_if):
        yield
