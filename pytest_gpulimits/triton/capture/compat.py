"""Triton's driver, cache and compiler, whose private names differ between its releases."""

import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import triton

from ...exceptions import UnsupportedError
from ...frameworks.other_card import Patch as Patch
from ...hardware.specs.profiles import ARCHS
from ...hardware.specs.records import DeviceInfo

# The releases that CI tests.
OLDEST, NEWEST = "3.3", "3.9"


class CompilerInput(NamedTuple):
    """What a launch gives Triton's compiler: an `ASTSource`, its own options, and the target."""

    source: Any
    options: Mapping[str, Any]
    target: Any


def unreadable(why: object) -> UnsupportedError:
    """Return the error for a Triton whose internals are not those that this module knows."""
    return UnsupportedError(
        f"cannot read Triton {triton.__version__} ({why}); "
        f"install a release from {OLDEST} to {NEWEST}"
    )


class _Driver:
    """Stands in for Triton's GPU driver, and answers queries about the device."""

    def __init__(self, target: Any, device: DeviceInfo, shared_bytes: int) -> None:
        self._target = target
        properties = {
            "max_shared_mem": shared_bytes,
            "max_num_regs": 65536,
            "multiprocessor_count": device.multiprocessors,
            "warpSize": device.wave_size,
            "arch": device.arch,
            "max_threads_per_sm": 2048,
            "sm_clock_rate": 1_980_000,
            "mem_clock_rate": 2_619_000,
            "mem_bus_width": 5120,
        }
        self.utils = SimpleNamespace(get_device_properties=lambda ordinal: properties)

    def get_current_target(self) -> Any:
        return self._target

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, ordinal: int = 0) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", 0)

    def get_device_interface(self) -> Any:
        return sys.modules["torch"].cuda

    def get_device_capability(self, ordinal: int = 0) -> Any:
        return self.get_device_interface().get_device_capability()

    def get_benchmarker(self) -> None:
        """Triton 3.3 asks for this when it decorates a kernel. Nothing is benchmarked."""


def target_of(device: DeviceInfo) -> Any:
    """Return the device as Triton's `GPUTarget`."""
    from triton.backends.compiler import GPUTarget

    if device.vendor == "amd":
        return GPUTarget("hip", device.arch, device.wave_size)
    return GPUTarget("cuda", int(device.arch.removeprefix("sm_")), device.wave_size)


def stand_in_driver(device: DeviceInfo, shared_bytes: int) -> Patch:
    """Return the patch with which Triton takes `device` for its GPU, and needs no real one."""
    try:
        from triton.runtime import driver

        target = target_of(device)
    except ImportError as error:
        raise unreadable(error) from None
    # `active` became a property over `_active` in Triton 3.5.
    active = "_active" if hasattr(driver, "_active") else "active"
    return driver, active, _Driver(target, device, shared_bytes)


@contextmanager
def patched(patches: Iterable[Patch]) -> Iterator[None]:
    with ExitStack() as stack:
        for owner, name, value in patches:
            stack.enter_context(mock.patch.object(owner, name, value))
        yield


@cache
def backend_for(target: Any) -> Any:
    from triton.compiler import make_backend

    return make_backend(target)


def cached(name: str, kernel: Any, target: Any, key: object, make: Callable[[], str]) -> str:
    """Return the file `name` from Triton's cache directory, or else make its text and keep it."""
    from triton._C.libtriton import get_cache_invalidating_env_vars
    from triton.runtime.cache import get_cache_manager

    setting = "gpulimits 1", triton.__version__, target, get_cache_invalidating_env_vars()
    whole_key = repr((setting, kernel.fn.__code__.co_filename, key))
    files = get_cache_manager(hashlib.sha256(whole_key.encode()).hexdigest())
    if path := files.get_file(name):
        return Path(path).read_text(encoding="utf-8")
    text = make()
    files.put(text.encode(), name)
    return text


def front_end(source: Any, backend: Any, options: Any) -> tuple[Any, Any]:
    """Return the kernel as an MLIR module, and the context that must outlive that."""
    from triton._C.libtriton import ir

    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    inputs = [options, backend.get_codegen_implementation(options), backend.get_module_map()]
    if "target" in source.make_ir.__code__.co_varnames:  # From Triton 3.5.
        inputs.insert(0, backend.target)
    return source.make_ir(*inputs, context), context


@cache
def prepare_compiler(target: Any) -> None:
    """Do the work that each fork would otherwise repeat, such as asking ptxas for its version."""
    import triton.compiler.code_generator  # noqa: F401

    backend_for(target).get_module_map()
    if target.backend == "cuda":
        backend_for(target).hash()


class _EndOfCompilation(BaseException):
    """Leaves Triton's pipeline early."""


def compile_for(
    device: DeviceInfo,
    source: Any,
    given: Mapping[str, Any],
    goes_on: Callable[[int, int, int], bool],
) -> None:
    """Run Triton's stages for the device, and raise what they do. They may crash the process.

    `goes_on` gets a block's shared memory, tensor memory and threads, before LLVM does the slow
    part of the work. If it returns False, that part is left out.
    """
    from triton._C.libtriton import llvm

    backend, to_module = backend_for(target_of(device)), llvm.to_module
    options = backend.parse_options(dict(given))

    def measured_to_module(module: Any, context: Any) -> Any:
        # Warp specialisation adds warps to those that were asked for.
        warps = module.get_int_attr("ttg.total-num-warps") or options.num_warps
        columns = module.get_int_attr("ttg.tensor_memory_size") or 0
        if not goes_on(int(module.get_int_attr("ttg.shared")), columns, warps * device.wave_size):
            raise _EndOfCompilation
        return to_module(module, context)

    stages: dict[str, Callable[[Any, dict[str, Any]], Any]] = {}
    language = [source.language] if hasattr(source, "language") else []  # From Triton 3.4.
    backend.add_stages(stages, options, *language)
    stages.pop("hsaco", None)  # It only links, and Triton 3.3 needs ROCm's linker for that.
    metadata = {"target": backend.target, **vars(options)}
    driver = stand_in_driver(device, ARCHS[device.arch].shared_bytes)  # A kernel may ask it.
    with patched([driver, (llvm, "to_module", measured_to_module)]), suppress(_EndOfCompilation):
        module, _context = front_end(source, backend, options)
        for stage in stages.values():
            module = stage(module, metadata)
