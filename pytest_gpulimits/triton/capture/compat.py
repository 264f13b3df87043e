"""Every use of a private name of Triton: intercepting launches, and compiling them to TTIR."""

import hashlib
import operator
import sys
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import triton

from ...exceptions import UnsupportedError
from ...hardware.specs.records import DeviceInfo

# The releases that CI tests.
OLDEST, NEWEST = "3.3", "3.9"

Patch = tuple[object, str, object]  # An object, the name of its attribute, and a new value.


class KernelCall(NamedTuple):
    """One launch of a kernel, with one autotune configuration.

    - `arguments`: the name and value of each parameter of the TTIR's function. A value is a
      tensor, a scalar or a `HostDescriptor`.
    - `ctas`: its `num_ctas`, the blocks that make up one program.
    - `configuration`: the autotuner's choice as text, or "" if the kernel is not autotuned.
    """

    name: str
    ttir: str
    grid: Sequence[int]
    warps: int
    ctas: int
    arguments: Sequence[tuple[str, Any]]
    configuration: str = ""


class HostDescriptor(NamedTuple):
    """A TMA descriptor that was made on the host."""

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]


class RefusedByTriton(Exception):
    """Triton would raise `error` for a launch, on a GPU too."""

    def __init__(self, error: Exception) -> None:
        super().__init__(str(error))
        self.error = error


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


def stand_in_driver(device: DeviceInfo, shared_bytes: int) -> Patch:
    """Return the patch with which Triton takes `device` for its GPU, and needs no real one."""
    try:
        from triton.backends.compiler import GPUTarget
        from triton.runtime import driver
    except ImportError as error:
        raise unreadable(error) from None
    if device.vendor == "amd":
        target = GPUTarget("hip", device.arch, device.wave_size)
    else:
        target = GPUTarget("cuda", int(device.arch.removeprefix("sm_")), device.wave_size)
    # `active` became a property over `_active` in Triton 3.5.
    active = "_active" if hasattr(driver, "_active") else "active"
    return driver, active, _Driver(target, device, shared_bytes)


@contextmanager
def patched(patches: Iterable[Patch]) -> Iterator[None]:
    with ExitStack() as stack:
        for owner, name, value in patches:
            stack.enter_context(mock.patch.object(owner, name, value))
        yield


class PendingLaunch(NamedTuple):
    """A launch that an op has asked for.

    - `module`, `name`: those of the kernel's function.
    - `values`: the arguments as they were given.
    - `is_warmup`: whether it is only to be compiled.
    - `compile`: returns a `KernelCall` for each autotune configuration, or raises RefusedByTriton.
    - `run`: makes the launch, and returns what Triton does.
    - `variants`: the name and constexpr values of each kernel that it is known to launch. Those
      below an autotuner are known once `compile` or `run` has been called.
    """

    module: str
    name: str
    values: Sequence[Any]
    is_warmup: bool
    compile: Callable[[], list[KernelCall]]
    run: Callable[[], Any]
    variants: set[Hashable]


def binary_size(compiled: Any) -> int:
    """Return the bytes of machine code in what a launch has returned. An interpreted one has 0."""
    return len(getattr(compiled, "kernel", b""))


class _WouldBenchmark(Exception):
    """An autotuner has not yet chosen a configuration for these arguments."""


class Interception(threading.local):
    """With `patches()` applied, each launch calls `on_launch` in place of running.

    Decorators launch the kernels that they wrap, and only the outermost launch is passed on.

    Attributes:
        _benchmarks: Whether an autotuner may time its configurations. If not, where it has made no
            choice, it takes its last one, or else the first that can run.
        _compiled: While a launch is being compiled, its configurations so far. Otherwise None.
        _running: Whether a launch is being made.
        _variants: The `variants` of the launch that is being compiled or made.
    """

    def __init__(self, on_launch: Callable[[PendingLaunch], Any], *, benchmarks: bool) -> None:
        self._on_launch, self._benchmarks = on_launch, benchmarks
        self._compiled: list[KernelCall] | None = None
        self._running = False
        self._variants: set[Hashable] = set()

    def patches(self) -> list[Patch]:
        try:
            kernel, tuner = triton.runtime.JITFunction, triton.runtime.Autotuner
            tune = tuner.run if self._benchmarks else partial(_run_untimed, tuner.run)
            return [
                (kernel, "run", self._replacement(kernel.run, _compile_kernel)),
                (tuner, "run", self._replacement(tune, _compile_each_configuration)),
            ]
        except AttributeError as error:
            raise unreadable(error) from None

    def _replacement(self, launch: Callable[..., Any], compile_: Callable[..., None]) -> Any:
        def replacement(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
            is_nested = self._compiled is not None or self._running
            if not is_nested:
                self._variants = set()
            if compile_ is _compile_kernel:
                self._variants.add(_variant(kernel, args, kwargs))
            if self._compiled is not None:
                return compile_(self._compiled, kernel, args, kwargs)
            if self._running:
                return launch(kernel, *args, **kwargs)

            def compile_all() -> list[KernelCall]:
                compiled = self._compiled = list[KernelCall]()
                try:
                    compile_(compiled, kernel, args, kwargs)
                except triton.CompilationError as error:
                    raise RefusedByTriton(error) from None
                finally:
                    self._compiled = None
                return compiled

            def run() -> Any:
                self._running = True
                try:
                    return launch(kernel, *args, **kwargs)
                finally:
                    self._running = False

            function, values = getattr(kernel, "base_fn", kernel), [*args, *kwargs.values()]
            names, is_warmup = (function.__module__, function.__name__), bool(kwargs.get("warmup"))
            pending = PendingLaunch(*names, values, is_warmup, compile_all, run, self._variants)
            return self._on_launch(pending)

        # Where `torch.compile` falls back to Python for a launch, it must not trace this.
        dynamo = sys.modules.get("torch._dynamo")
        return dynamo.disable(replacement) if dynamo else replacement


def _variant(kernel: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Hashable:
    """Return a kernel's name and the text of its constexpr arguments."""
    given = {**dict(zip(kernel.arg_names, args, strict=False)), **kwargs}
    constants = [given.get(each.name, each.default) for each in kernel.params if each.is_constexpr]
    return kernel.__name__, *map(repr, constants)


def _refuse_to_benchmark(*_: object) -> None:
    raise _WouldBenchmark


def _run_untimed(run: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Launch through an autotuner, and leave its choices as they were."""
    try:
        # It prunes its configurations only when it is about to time them.
        with mock.patch.object(tuner, "prune_configs", _refuse_to_benchmark):
            return run(tuner, *args, **kwargs)
    except _WouldBenchmark:
        pass
    latest = getattr(tuner, "best_config", None)
    *others, last = sorted(tuner.prune_configs(kwargs), key=lambda each: each is not latest)
    for candidate in others:
        # The autotuner, too, passes over one that does not compile or does not fit the GPU.
        with suppress(triton.TritonError), mock.patch.object(tuner, "configs", [candidate]):
            return run(tuner, *args, **kwargs)
    with mock.patch.object(tuner, "configs", [last]):
        return run(tuner, *args, **kwargs)


def _compile_each_configuration(
    compiled: list[KernelCall], tuner: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    from triton.compiler.errors import CompileTimeAssertionFailure

    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    several, before = len(tuner.configs) > 1, len(compiled)
    candidates = tuner.prune_configs(dict(kwargs)) if several else tuner.configs
    for candidate in candidates:
        chosen, first = {**kwargs, **candidate.all_kwargs()}, len(compiled)
        if candidate.pre_hook:
            candidate.pre_hook({**tuner.nargs, **chosen})
        try:
            tuner.fn.run(*args, **chosen)
        except CompileTimeAssertionFailure:
            # The autotuner passes over a failed static_assert, if another one compiles.
            if len(compiled) == before and candidate is candidates[-1]:
                raise
            continue
        vars(tuner).setdefault("best_config", candidate)  # Wrappers read it after a launch.
        text = ", ".join(f"{name}={value}" for name, value in candidate.kwargs.items()) * several
        compiled[first:] = [
            each._replace(configuration=", ".join(filter(None, [text, each.configuration])))
            for each in compiled[first:]
        ]
    tuner.nargs = None


def _compile_kernel(
    compiled: list[KernelCall], kernel: Any, args: Sequence[Any], given: Mapping[str, Any]
) -> None:
    """Bind the arguments as `JITFunction.run` does, and compile the kernel as far as TTIR."""
    kwargs = {name: value for name, value in given.items() if name not in ("grid", "warmup")}
    if getattr(kernel, "is_gluon", bool)():
        raise UnsupportedError(f"{kernel.__name__} is a Gluon kernel, which has no TTIR")
    try:
        backend, binder, ttirs = _prepared(
            kernel, triton.runtime.driver.active.get_current_target()
        )
    except (AttributeError, ImportError, TypeError) as error:
        raise unreadable(error) from None
    try:
        # These raise for the user's mistakes, such as a missing argument or an unknown name.
        bound, specialization, *_ = binder(*args, **kwargs)
        cache_key = kernel.cache_key
        options = backend.parse_options(dict(kwargs))
        _check_keywords(kwargs, [*bound, *vars(options)])
    except (AttributeError, ImportError) as error:
        raise unreadable(error) from None
    except Exception as error:
        raise RefusedByTriton(error) from None
    try:
        types = [kind for kind, *_ in specialization]
        leaves = list(_leaves(types, list(bound.values())))
        constants = {path: value for path, kind, value in leaves if kind == "constexpr"}
        # Few kernels read their number of warps, and autotuners try many.
        reads_warps = "num_warps" in kernel.src or "num_threads" in kernel.src
        texts = [(path, getattr(value, "cache_key", value)) for path, value in constants.items()]
        key = repr((cache_key, types, texts, reads_warps and options.num_warps))
        if key not in ttirs:
            signature = dict(zip(bound, types, strict=True))
            ttirs[key] = _ttir(kernel, backend, options, signature, constants, key)
        arguments = [
            (list(bound)[path[0]] + "".join(f"[{n}]" for n in path[1:]), each)
            for path, kind, value in leaves
            if kind != "constexpr"
            for each in _flattened(kind, value)
        ]
    except (AttributeError, ImportError, TypeError) as error:
        raise unreadable(error) from None
    grid = given["grid"](bound) if callable(given["grid"]) else given["grid"]
    sizes = _grid_sizes(grid), options.num_warps, options.num_ctas
    compiled.append(KernelCall(kernel.__name__, ttirs[key], *sizes, arguments))


def _check_keywords(keywords: Iterable[str], known: Sequence[str]) -> None:
    """Raise what Triton does for a keyword that is neither a parameter nor its backend's option."""
    for name in keywords:
        if name in ("device", "device_type", "stream"):
            raise AssertionError(f"{name} option is deprecated; Triton takes no such keyword")
        if name not in known:
            raise KeyError(f"Keyword argument {name} was specified but unrecognised")


def _grid_sizes(grid: Any) -> list[int]:
    """Read a grid as Triton does: it takes one to three integers, and ignores any more."""
    try:
        return [operator.index(grid[axis]) for axis in range(max(1, min(len(grid), 3)))]
    except (TypeError, IndexError) as error:
        raise RefusedByTriton(type(error)(f"the grid is {grid!r}: {error}")) from None


def _prepared(kernel: Any, target: Any) -> tuple[Any, ...]:
    """Return the backend, the function that gives arguments their types, and the TTIR so far."""
    from triton.runtime.jit import create_function_from_signature

    # Kernels with the same text hash alike, so this is kept on the kernel and not in a dict.
    kept: dict[Any, tuple[Any, ...]] = vars(kernel).setdefault("_gpulimits", {})
    if target not in kept:
        backend = _backend(target)
        binder = create_function_from_signature(kernel.signature, kernel.params, backend)
        kept[target] = backend, binder, {}
    return kept[target]


@cache
def _backend(target: Any) -> Any:
    from triton.compiler import make_backend

    return make_backend(target)


def _leaves(
    types: Sequence[Any], values: Sequence[Any], path: tuple[int, ...] = ()
) -> Iterator[tuple[tuple[int, ...], str, Any]]:
    """Yield the path, type and value of each argument, looking inside tuples."""
    for number, (kind, value) in enumerate(zip(types, values, strict=True)):
        if isinstance(kind, tuple):
            yield from _leaves(kind, value, (*path, number))
        else:
            yield (*path, number), kind, value


def _flattened(kind: str, value: Any) -> list[Any]:
    """Return the values that the TTIR's function takes for one argument."""
    if kind.startswith("tensordesc"):
        descriptor = HostDescriptor(value.base, value.shape, value.strides)
        return [descriptor, *value.shape, *value.strides]
    if isinstance(value, triton.TensorWrapper):  # From triton.reinterpret.
        return [value.base]
    return [value]


def _ttir(
    kernel: Any,
    backend: Any,
    options: Any,
    signature: dict[str, Any],
    constants: dict[Any, Any],
    key: str,
) -> str:
    """Return the kernel's TTIR, from Triton's cache directory if it is there.

    Triton's own pipeline would go on to machine code, which takes seconds. It would also merge
    equal products, so that a finding could name the wrong line.
    """
    from triton._C.libtriton import get_cache_invalidating_env_vars, ir, passes
    from triton.compiler import ASTSource
    from triton.runtime.cache import get_cache_manager

    setting = "gpulimits 1", triton.__version__, backend.target, get_cache_invalidating_env_vars()
    whole_key = repr((setting, kernel.fn.__code__.co_filename, key))
    files = get_cache_manager(hashlib.sha256(whole_key.encode()).hexdigest())
    if path := files.get_file("kernel.ttir"):
        return Path(path).read_text(encoding="utf-8")

    source, context = ASTSource(kernel, signature, constants), ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    inputs = [options, backend.get_codegen_implementation(options), backend.get_module_map()]
    if "target" in source.make_ir.__code__.co_varnames:  # From Triton 3.5.
        inputs.insert(0, backend.target)
    module = source.make_ir(*inputs, context)
    manager = ir.pass_manager(context)
    passes.common.add_inliner(manager)
    if hasattr(passes.ttir, "add_rewrite_tensor_pointer"):  # Later releases need no such pass.
        passes.ttir.add_rewrite_tensor_pointer(manager)
    passes.common.add_canonicalizer(manager)
    passes.common.add_symbol_dce(manager)
    try:
        manager.run(module, "gpulimits")
    except TypeError:  # Before Triton 3.6, a run has no name.
        manager.run(module)
    text = str(module)
    files.put(text.encode(), "kernel.ttir")
    return text
