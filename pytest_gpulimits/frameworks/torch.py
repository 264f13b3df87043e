"""torch: tensors on a GPU or on the host."""

import math
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any
from unittest import mock

import numpy as np

from ..exceptions import ArgumentTypeError, UnsupportedError, is_explained
from ..hardware.native.process import has_context
from ..hardware.specs.vendors import AMD, Vendor
from . import framework_of, named, torch_allocator
from .protocol import Array, ArrayInterface, Framework, Kernel, Memory, Policy, Pool

__tracebackhide__ = is_explained

_MIB = 2**20


class Torch(Framework):
    """`device` is where new tensors go: a `torch.device`, or its name."""

    name = "torch"
    counts_peak = True

    def __init__(self, device: Any = "cuda") -> None:
        self._device = device
        self.on_host = str(device).startswith("cpu")
        self.kernel_pays_above = 2**26 if str(device).startswith("cuda") else math.inf

    def for_array(self, array: Any) -> Framework | None:
        return type(self)(array.device) if isinstance(array, self.module.Tensor) else None

    def placed(self, on_host: bool) -> Framework:
        return type(self)("cpu" if on_host else "cuda")

    def has_dtype(self, dtype: object) -> bool:
        return isinstance(dtype, self.module.dtype)

    def dtype(self, name: str) -> Any:
        return getattr(self.module, name)

    def label(self, dtype: Any) -> str:
        return str(dtype).removeprefix("torch.")

    def kind(self, dtype: Any) -> str:
        if dtype.is_floating_point or dtype.is_complex:
            return "c" if dtype.is_complex else "f"
        return "b" if dtype is self.module.bool else "i" if dtype.is_signed else "u"

    def itemsize(self, dtype: Any) -> int:
        return int(dtype.itemsize)

    def plain(self, array: Array) -> Array:
        if array.is_meta:
            raise ArgumentTypeError("a meta tensor has no values; give one on a GPU or the CPU")
        if array.is_nested:
            raise ArgumentTypeError("a nested tensor has no shape; give each part of its unbind()")
        if array.is_quantized:
            return array.dequantize()
        return array if array.layout is self.module.strided else array.detach().to_dense()

    def to_numpy(self, array: Array) -> Array:
        array = self.plain(array).detach().resolve_conj().resolve_neg()
        if array.dtype is self.module.complex32:  # NumPy has no such type.
            array = array.cfloat()
        return (array.double() if array.is_floating_point() else array).cpu().numpy()

    def address(self, array: Array) -> int:
        return int(array.data_ptr())

    def is_dense(self, array: Array) -> bool:
        return bool(
            type(array) in (self.module.Tensor, self.module.nn.Parameter)
            and array.is_cuda
            and array.device.index == self.module.cuda.current_device()
            and array.layout is self.module.strided
            and array.is_contiguous()
            and not array.is_neg()
        )

    def empty(self, size: int, dtype: Any) -> Array:
        return self.module.empty(size, dtype=dtype, device=self._device)

    def over(self, memory: Memory, dtype: Any) -> Array:
        if self.on_host:
            return self.module.from_numpy(named("numpy").over(memory, np.uint8)).view(dtype)
        # This creates the context, which knows the pointer. A wait would be slow on a shared GPU.
        self.module.cuda.default_stream().query()
        return self.module.as_tensor(ArrayInterface(memory, "__cuda_array_interface__")).view(dtype)

    def indices(self, start: int, stop: int) -> Array:
        # torch.arange gives wrong values for large bounds, so count from 0 and add the start.
        return self.module.arange(stop - start, device=self._device) + start

    def adopt(self, value: Any) -> Array:
        source = framework_of(value)
        if source is None or source.name == "numpy" or not source.is_mutable:
            value = self._from_numpy(named("numpy").adopt(value))  # A Python float keeps 64 bits.
        elif source.name != self.name:
            value = self.module.from_dlpack(source.copy(value))
        return value.detach().to(self._device)

    def _from_numpy(self, array: Array) -> Array:
        # torch knows one alias of each dtype, and only this machine's byte order.
        array = array.astype(name := array.dtype.name)
        if array.dtype.type.__module__ == "numpy":
            return self.module.from_numpy(array)
        # Of ml_dtypes, which torch does not take. It has some of the floats under the same names.
        if "float" in name and hasattr(self.module, name):
            return self.module.from_numpy(array.view(f"i{array.itemsize}")).view(self.dtype(name))
        return self.module.from_numpy(array.astype(np.float32))

    def copy(self, array: Array) -> Array:
        return array.clone()

    def cast(self, array: Array, name: str) -> Array:
        return array.to(self.dtype(name))

    def ordinal(self) -> int:
        if self.on_host:
            return 0
        index = None if isinstance(self._device, str) else self._device.index
        return int(self.module.cuda.current_device() if index is None else index)

    def stream(self) -> int:
        return 0 if self.on_host else int(self.module.cuda.current_stream(self._device).cuda_stream)

    def is_capturing(self) -> bool:
        cuda = self.module.cuda
        return has_context() and cuda.is_initialized() and bool(cuda.is_current_stream_capturing())

    def kernel(self, source: str, name: str) -> Kernel | None:
        current = 0 if self.on_host else self.module.cuda.current_device()
        return _compile(self.module, source, name, current)

    def kernel_argument(self, array: Array) -> object:
        """CuPy accepts no tensors, but passes a pointer as it passes any other eight bytes."""
        if not array.is_cuda:
            raise ArgumentTypeError(f"a tensor on {array.device} cannot be given to a GPU kernel")
        return np.uintp(self.address(array))

    def runtime_version(self, vendor: Vendor) -> str | None:
        text = getattr(getattr(self.module, "version", None), vendor.api.lower(), None)
        return match[0] if (match := re.match(r"\d+(\.\d+)*", text or "")) else None

    def pool(self) -> Pool:
        if not (cuda := self.module.cuda).is_initialized():
            return Pool(0, 0, 0)
        # One call for all three, since each has torch build about a hundred statistics.
        stats = cuda.memory_stats_as_nested_dict(cuda.current_device())
        used, total = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]["current"]
        return Pool(used["current"], total, used["peak"])

    def workspaces(self) -> tuple[int, ...]:
        """Those of the BLAS library and its Lt variant, from the first matrix product on."""
        if self.runtime_version(AMD):
            return 128 * _MIB, 76 * _MIB, _MIB
        return 32 * _MIB, 32 * _MIB, _MIB

    def reset_peak(self) -> None:
        if (cuda := self.module.cuda).is_initialized():
            cuda.reset_peak_memory_stats(cuda.current_device())

    def empty_pool(self) -> None:
        if not self.on_host:
            self.module.cuda.empty_cache()

    @contextmanager
    def intercept(self, policy: Policy, poison: int) -> Iterator[None]:
        """Take every allocation from the policy, as torch cannot pass some to its own allocator.

        Where that is impossible and only poison is asked for, use torch's deterministic mode. That
        fills `empty` with NaN, or with the largest integer.
        """
        torch = self.module
        with ExitStack() as stack:
            try:
                if self.on_host or not torch.cuda.is_available():
                    raise UnsupportedError("torch's allocator on the host cannot be swapped")
                allocate = policy.allocator(self.ordinal())
                stack.enter_context(torch_allocator.own_pool(torch, allocate))
            except UnsupportedError:
                if policy.least_bytes < math.inf:
                    raise
                was_on = torch.are_deterministic_algorithms_enabled()
                warned = torch.is_deterministic_algorithms_warn_only_enabled()
                stack.callback(torch.use_deterministic_algorithms, was_on, warn_only=warned)
                torch.use_deterministic_algorithms(True, warn_only=warned or not was_on)
            yield

    def fills_with_largest(self) -> bool:
        return self.on_host or bool(torch_allocator.obstacle(self.module))

    def release_intercepted(self) -> None:
        torch_allocator.release(self.module)


@cache
def _compile(torch: Any, source: str, name: str, ordinal: int) -> Kernel | None:
    """`ordinal` is only a key of the cache: a kernel is compiled for the current GPU."""
    try:
        from torch.utils import cpp_extension

        # torch insists on a toolkit for its headers, though our kernels include none.
        with mock.patch.object(cpp_extension, "CUDA_HOME", cpp_extension.CUDA_HOME or ""):
            # torch 2.8 and 2.9 put `extern "C"` before a source that does not start with it.
            kernel: Kernel = torch.cuda._compile_kernel(f'extern "C" {{}}\n{source}', name)
    except Exception:  # The function is private, and new in torch 2.8.
        return None
    return kernel
