"""Compile and launch kernels on a real GPU, through CuPy, which uses NVRTC or hipRTC."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from types import ModuleType, SimpleNamespace
from typing import Any

from .. import frameworks
from ..diagnostics import SOURCE_NAME
from ..exceptions import KernelError, MissingToolError, is_explained
from ..hardware.native.process import synchronize
from ..hardware.specs.installing import cupy_advice, needs_cuda_12
from ..hardware.specs.records import DeviceInfo
from ..hardware.specs.vendors import VENDORS, Vendor
from ..machine.usage import usage
from .backend import BackendKernel
from .origins import launching
from .planner import Launch

__tracebackhide__ = is_explained

_INSUFFICIENT_DRIVER = 35  # cudaErrorInsufficientDriver


class CupyBackend:
    """The `KernelBackend` for a GPU. `_install` is its errors' advice on getting CuPy."""

    def __init__(self, device: DeviceInfo, vendor: Vendor) -> None:
        self._device = device
        self._vendor = vendor
        self._install = cupy_advice(device)

    @cached_property
    def xp(self) -> ModuleType:
        """CuPy. Raises MissingToolError if it is missing, or does not suit the GPU or driver."""
        device, vendor = self._device, self._vendor
        try:
            import cupy
        except ImportError as error:
            missing = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
            state = "is not installed" if missing else f"does not import ({_one_line(error)})"
            raise MissingToolError(
                f"kernels and NumPy dtypes on {device.label} need CuPy, which {state}; "
                f"{self._install}, or run on the CPU with --gpu-emulate=host"
            ) from None
        version_for = frameworks.named("cupy").runtime_version
        built_for = next(each for each in VENDORS.values() if version_for(each))
        built = f"{built_for.api} {version_for(built_for)}"
        if built_for is not vendor:
            raise MissingToolError(
                f"this CuPy is for {built} and cannot use {device.label}; "
                f"uninstall it and {self._install}"
            )
        if needs_cuda_12(device) and not built.startswith(("CUDA 11.", "CUDA 12.")):
            raise MissingToolError(
                f"this CuPy is for {built}, which cannot compile for {device.label}; "
                f"uninstall it and {self._install}"
            )
        try:
            cupy.cuda.runtime.getDeviceCount()
        except cupy.cuda.runtime.CUDARuntimeError as error:
            if error.status != _INSUFFICIENT_DRIVER:
                raise
            raise MissingToolError(
                f"the driver supports {vendor.api} {device.driver_version}, too old for this CuPy, "
                f"which is for {built}; update the driver, or uninstall CuPy and {self._install}"
            ) from None
        usage.hook_frameworks()
        module: ModuleType = cupy
        return module

    def check_tools(self) -> ModuleType:
        """Return CuPy, after checking that the programs that it compiles with are on PATH."""
        cupy = self.xp
        for program in self._vendor.compiler_programs:
            if shutil.which(program) is None:
                raise MissingToolError(f"CuPy needs {program} to compile kernels; put it on PATH")
        return cupy

    def compile(self, source: str, name: str) -> BackendKernel:
        cupy = self.check_tools()
        module = cupy.RawModule(
            code=f'#line 1 "{SOURCE_NAME}"\n{source}',
            options=self._vendor.compiler_options,
            name_expressions=[name],
        )
        try:
            function = module.get_function(name)
        except cupy.cuda.compiler.CompileException as error:
            raise KernelError(str(error)) from None
        except RuntimeError as error:
            if not any(
                part in str(error).lower()
                for part in ("libnvrtc", "cuda headers", "rocm root", "hipcc")
            ):
                raise
            raise MissingToolError(
                f"CuPy cannot compile kernels ({_one_line(error)}); {self._install}"
            ) from None

        def run(launch: Launch, args: Sequence[object], shared_mem: int, only: object) -> None:
            pointers = tuple(map(_for_cupy, args))
            with _on_stream_of(cupy, args), launching(source):
                function(tuple(launch.grid), launch.block, pointers, shared_mem=shared_mem)

        return run


def _one_line(error: Exception) -> str:
    return " ".join(str(error).replace("=", "").split())[:300]


def _for_cupy(argument: object) -> object:
    framework = frameworks.framework_of(argument)
    return framework.kernel_argument(argument) if framework else argument


@contextmanager
def _on_stream_of(cupy: Any, args: Sequence[object]) -> Iterator[None]:
    """Make CuPy launch on the current stream of the arrays' framework. With no array, on its own.

    If two frameworks are on different streams, the launch takes the first that is not the default,
    and the device is waited for before and after it, which orders it with both.
    """
    owners = (each for each in map(frameworks.framework_of, args) if each and not each.on_host)
    handles = [each.stream() for each in owners] or [frameworks.named("cupy").stream()]
    must_wait = len(set(handles)) > 1 and not frameworks.is_capturing()
    if must_wait:
        synchronize()
    with _stream(cupy.cuda, next(filter(None, handles), 0)):
        yield
    if must_wait:
        synchronize()


def _stream(cuda: Any, handle: int) -> Any:
    """Return a context manager in which the stream with this handle is CuPy's current one."""
    if handle == cuda.get_current_stream().ptr:
        return nullcontext()
    if not handle:
        return cuda.Stream.null
    if hasattr(cuda.Stream, "from_external"):  # CuPy 14, which warns of ExternalStream.
        return cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))
    return cuda.ExternalStream(handle)
