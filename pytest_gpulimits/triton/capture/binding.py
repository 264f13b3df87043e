"""Bind a launch's arguments as Triton does, and compile its kernel as far as TTIR."""

import operator
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
import triton

from ...exceptions import UnsupportedError
from .compat import CompilerInput, backend_for, cached, front_end, unreadable

# These options of an autotune configuration act only after TTIR, unless the kernel reads them.
_LATE_OPTIONS = "num_warps", "num_stages"


class KernelCall(NamedTuple):
    """One launch of a kernel, with one autotune configuration.

    - `arguments`: the name and value of each parameter of the TTIR's function. A value is a
      tensor, a scalar or a `HostDescriptor`. Configurations that differ only in their warps and
      stages share one list.
    - `ctas`: its `num_ctas`, the blocks that make up one program.
    - `configuration`: the autotuner's choice as text, or "" if the kernel is not autotuned.
    """

    name: str
    ttir: str
    grid: Sequence[int]
    warps: int
    ctas: int
    arguments: Sequence[tuple[str, Any]]
    compiler_input: CompilerInput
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


class _PreparedKernel(NamedTuple):
    """What is kept of a kernel for one target, as most of its launches are alike.

    - `binder`: gives the arguments their names and types.
    - `reads_warps`: whether its TTIR may depend on its number of warps. Few kernels' does.
    - `options`, `ttirs`, `sources`: the parsed options, TTIR and `ASTSource`s so far, each by the
      text of all that it depends on.
    """

    backend: Any
    binder: Callable[..., Any]
    reads_warps: bool
    options: dict[str, Any]
    ttirs: dict[str, str]
    sources: dict[tuple[str, str], Any]

    def parse_options(self, own: Mapping[str, Any]) -> Any:
        key = repr(own)
        if key not in self.options:
            with _as_triton_would():
                self.options[key] = self.backend.parse_options(dict(own))
        return self.options[key]


def bind_each_configuration(
    compiled: list[KernelCall], tuner: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    """Add a call for each of an autotuner's configurations, which may be hundreds."""
    from triton.compiler.errors import CompileTimeAssertionFailure

    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    several, before = len(tuner.configs) > 1, len(compiled)
    candidates = tuner.prune_configs(dict(kwargs)) if several else tuner.configs
    prepared = _prepared(tuner.fn) if _ignores_late_options(tuner.fn) else None
    settings2call: dict[str, KernelCall] = {}
    for candidate in candidates:
        settings, first = candidate.all_kwargs(), len(compiled)
        late = {name: settings[name] for name in _LATE_OPTIONS if name in settings}
        key = repr({**settings, **dict.fromkeys(late)})
        if prepared and key in settings2call and not candidate.pre_hook:
            compiled.append(_with_options(settings2call[key], prepared, late))
            continue
        chosen = {**kwargs, **settings}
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
        if prepared and not candidate.pre_hook:
            settings2call[key] = compiled[first]
    tuner.nargs = None


def _ignores_late_options(function: Any) -> bool:
    """Whether `function` is a kernel that reads none of them. A heuristic around one may."""
    return (
        isinstance(function, triton.runtime.JITFunction)
        and not _prepared(function).reads_warps
        and set(_LATE_OPTIONS).isdisjoint(function.arg_names)
    )


def _with_options(
    call: KernelCall, prepared: _PreparedKernel, late: Mapping[str, Any]
) -> KernelCall:
    """Return the call with other values for the late options."""
    source, own, target = call.compiler_input
    warps = prepared.parse_options(late).num_warps
    return call._replace(warps=warps, compiler_input=CompilerInput(source, {**own, **late}, target))


@contextmanager
def _as_triton_would() -> Iterator[None]:
    """Raise RefusedByTriton for a mistake of the user's, such as a missing argument."""
    try:
        yield
    except (AttributeError, ImportError) as error:
        raise unreadable(error) from None
    except Exception as error:
        raise RefusedByTriton(error) from None


def bind_kernel(
    compiled: list[KernelCall], kernel: Any, args: Sequence[Any], given: Mapping[str, Any]
) -> None:
    """Bind the arguments as `JITFunction.run` does, and compile the kernel as far as TTIR."""
    kwargs = {name: value for name, value in given.items() if name not in ("grid", "warmup")}
    prepared = _prepared(kernel)
    known = vars(prepared.parse_options({}))
    own = {name: value for name, value in kwargs.items() if name in known}
    with _as_triton_would(), torch._C.DisableTorchFunction():  # A mode would only slow it down.
        bound, specialization, *_ = prepared.binder(*args, **kwargs)
        cache_key = kernel.cache_key
        _check_keywords(kwargs, {*bound, *known})
    options = prepared.parse_options(own)
    try:
        from triton.compiler import ASTSource

        names, backend = list(bound), prepared.backend
        types, hints = [kind for kind, _ in specialization], [hint for _, hint in specialization]
        leaves = list(_leaves(types, list(bound.values())))
        constants = {path: value for path, kind, value in leaves if kind == "constexpr"}
        texts = [(path, getattr(value, "cache_key", value)) for path, value in constants.items()]
        key = repr((cache_key, types, texts, prepared.reads_warps and options.num_warps))
        signature = dict(zip(names, types, strict=True))
        if key not in prepared.ttirs:
            make = partial(_ttir, ASTSource(kernel, signature, constants), backend, options)
            prepared.ttirs[key] = cached("kernel.ttir", kernel, backend.target, key, make)
        # Alignment decides how wide the loads are, and whether they go through shared memory.
        source_key = key, repr(hints)
        if source_key not in prepared.sources:
            attributes = {
                path: backend.parse_attr(hint)
                for path, kind, hint in _leaves(types, hints)
                if kind != "constexpr" and isinstance(hint, str)
            }
            prepared.sources[source_key] = ASTSource(kernel, signature, constants, attributes)
        arguments = [
            (names[position] + "".join([f"[{n}]" for n in inner]), each)
            for (position, *inner), kind, value in leaves
            if kind != "constexpr"
            for each in _flattened(kind, value)
        ]
    except (AttributeError, ImportError, TypeError) as error:
        raise unreadable(error) from None
    grid = given["grid"](bound) if callable(given["grid"]) else given["grid"]
    sizes = _grid_sizes(grid), options.num_warps, options.num_ctas
    source, ttir = prepared.sources[source_key], prepared.ttirs[key]
    compiler_input = CompilerInput(source, {"debug": bool(kernel.debug), **own}, backend.target)
    compiled.append(KernelCall(kernel.__name__, ttir, *sizes, arguments, compiler_input))


def _check_keywords(keywords: Iterable[str], known: Container[str]) -> None:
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


def _prepared(kernel: Any) -> _PreparedKernel:
    if getattr(kernel, "is_gluon", bool)():
        raise UnsupportedError(f"{kernel.__name__} is a Gluon kernel, which has no TTIR")
    # Kernels with the same text hash alike, so this is kept on the kernel and not in a dict.
    kept: dict[Any, _PreparedKernel] = vars(kernel).setdefault("_gpulimits", {})
    try:
        target = triton.runtime.driver.active.get_current_target()
        if target not in kept:
            from triton.runtime.jit import create_function_from_signature

            backend = backend_for(target)
            binder = create_function_from_signature(kernel.signature, kernel.params, backend)
            reads_warps = "num_warps" in kernel.src or "num_threads" in kernel.src
            kept[target] = _PreparedKernel(backend, binder, reads_warps, {}, {}, {})
    except (AttributeError, ImportError, TypeError) as error:
        raise unreadable(error) from None
    return kept[target]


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


def _ttir(source: Any, backend: Any, options: Any) -> str:
    """Return the kernel's TTIR.

    Triton's own pipeline would go on to machine code, which takes seconds. It would also merge
    equal products, so that a finding could name the wrong line.
    """
    from triton._C.libtriton import ir, passes

    module, context = front_end(source, backend, options)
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
    return str(module)
