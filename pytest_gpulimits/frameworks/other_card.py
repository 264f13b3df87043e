"""Make torch's and CuPy's device queries describe another card (--gpu-as).

The frameworks themselves are told the truth, as they compile and choose kernels for the real GPU.
"""

import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from ..hardware.specs.other_card import capability
from ..hardware.specs.profiles import ARCHS
from ..hardware.specs.records import DeviceInfo
from ..hardware.specs.vendors import AMD

Patch = tuple[object, str, object]  # An object, the name of its attribute, and a new value.

_TOLD_THE_TRUTH = "torch", "triton", "cupy", "cupyx", "cupy_backends", "pytest_gpulimits"


class _Figure(NamedTuple):
    """A fact about a card, with its names in torch's and CUDA's properties and as an attribute."""

    value: int
    in_torch: str
    in_cuda: str
    attribute: str


def _figures(card: DeviceInfo) -> list[_Figure]:
    arch, (major, minor) = ARCHS[card.arch], capability(card)
    # From Ampere on, the driver keeps 1 KiB for each block.
    reserved = 1024 if card.vendor != AMD.name and major >= 8 else 0
    return [
        _Figure(major, "major", "major", "ComputeCapabilityMajor"),
        _Figure(minor, "minor", "minor", "ComputeCapabilityMinor"),
        _Figure(
            card.multiprocessors,
            "multi_processor_count",
            "multiProcessorCount",
            "MultiProcessorCount",
        ),
        _Figure(
            arch.multiprocessor_threads,
            "max_threads_per_multi_processor",
            "maxThreadsPerMultiProcessor",
            "MaxThreadsPerMultiProcessor",
        ),
        _Figure(
            arch.shared_bytes,
            "shared_memory_per_block_optin",
            "sharedMemPerBlockOptin",
            "MaxSharedMemoryPerBlockOptin",
        ),
        _Figure(
            arch.shared_bytes + reserved,
            "shared_memory_per_multiprocessor",
            "sharedMemPerMultiprocessor",
            "MaxSharedMemoryPerMultiprocessor",
        ),
    ]


class Overlay:
    """An object with some of its attributes replaced."""

    def __init__(self, real: object, replaced: Mapping[str, object]) -> None:
        vars(self).update(replaced, _real=real)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_real"), name)

    def __repr__(self) -> str:
        shown = {name: value for name, value in vars(self).items() if name != "_real"}
        return f"<{self._real!r} with {shown}>"


def _is_framework(caller: FrameType) -> bool:
    if "/triton/backends/" in caller.f_code.co_filename:  # Triton 3.3 gives these bare names.
        return True
    module: str = caller.f_globals.get("__name__", "")
    # torch.testing has the conditions by which suites skip tests, such as SM90OrLater.
    return module.partition(".")[0] in _TOLD_THE_TRUTH and not module.startswith("torch.testing")


def answering(query: Callable[..., Any], change: Callable[[Any], Any]) -> Callable[..., Any]:
    """Return `query` with `change` applied to its answer, unless a framework is what calls it."""

    @functools.wraps(query)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        answer = query(*args, **kwargs)
        return answer if _is_framework(sys._getframe(1)) else change(answer)

    return replacement


def _memory_of(card: DeviceInfo, free_and_total: tuple[int, int]) -> tuple[int, ...]:
    return tuple(min(each, card.total_memory or each) for each in free_and_total)


def torch_patches(torch: ModuleType, card: DeviceInfo) -> Iterator[Patch]:
    properties: dict[str, object] = {each.in_torch: each.value for each in _figures(card)}
    properties |= {"name": card.name, "total_memory": card.total_memory}
    properties["gcnArchName"] = card.arch if card.vendor == AMD.name else card.name
    name2change: dict[str, Callable[[Any], object]] = {
        "get_device_properties": lambda real: Overlay(real, properties),
        "get_device_name": lambda real: card.name,
        "get_device_capability": lambda real: capability(card),
        "mem_get_info": functools.partial(_memory_of, card),
    }
    for name, change in name2change.items():
        yield torch.cuda, name, answering(getattr(torch.cuda, name), change)


def cupy_patches(cupy: ModuleType, card: DeviceInfo) -> Iterator[Patch]:
    runtime, figures = cupy.cuda.runtime, _figures(card)
    properties: dict[str, object] = {each.in_cuda: each.value for each in figures}
    properties |= {"name": card.name.encode(), "totalGlobalMem": card.total_memory}
    if card.vendor == AMD.name:
        properties["gcnArchName"] = card.arch.encode()
    memory, real_attribute = functools.partial(_memory_of, card), runtime.deviceGetAttribute
    number2value = {getattr(runtime, f"cudaDevAttr{e.attribute}", None): e.value for e in figures}
    if card.vendor != AMD.name:  # CuPy has no names for CUDA's two attributes of the capability.
        number2value |= dict(zip((75, 76), capability(card), strict=True))

    def attribute(attrib: int, device: int) -> Any:
        answer = real_attribute(attrib, device)
        return answer if _is_framework(sys._getframe(1)) else number2value.get(attrib, answer)

    get_properties = answering(runtime.getDeviceProperties, lambda real: real | properties)
    yield runtime, "getDeviceProperties", get_properties
    yield runtime, "deviceGetAttribute", attribute
    yield runtime, "memGetInfo", answering(runtime.memGetInfo, memory)
    yield cupy.cuda, "Device", _cupy_device(cupy.cuda.Device, card)


def _cupy_device(real: Any, card: DeviceInfo) -> type:
    """Return a subclass of CuPy's `Device`, which is compiled and so cannot be patched itself."""
    attributes = {each.attribute: each.value for each in _figures(card)}

    class AnyDevice(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real)  # An array's device is of the real class.

    def changed(name: str, change: Callable[[Any], object]) -> property:
        return property(answering(getattr(real, name).__get__, change))

    version = "".join(map(str, capability(card)))
    members = {
        "compute_capability": changed("compute_capability", lambda _: version),
        "attributes": changed("attributes", lambda found: found | attributes),
        "mem_info": changed("mem_info", functools.partial(_memory_of, card)),
    }
    return AnyDevice("Device", (real,), members)
