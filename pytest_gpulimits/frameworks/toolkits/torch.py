"""torch's toolkit."""

import inspect
import re
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib import import_module
from typing import Any

from ..protocol import Array
from . import cudnn_attention, numpy
from .numpy import Allocate, Context, Measurement, ModuleState, Sizes
from .torch_modules import TorchModules

_EMPTY_OPS = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_FILLING_OPS = {
    form.format(word) for word in ("zeros", "ones", "full") for form in ("{}", "{}_like", "new_{}")
}
# How torch words the error for an operator that has no backward pass.
_NO_BACKWARD = re.compile(r"derivative for .* is not implemented|no autograd formula")
# And how its autograd words the errors for a backward pass that misuses it.
_FROM_AUTOGRAD = re.compile(
    r"does not require grad|returned an (invalid gradient|incorrect number of gradients)"
    r"|not have been used in the graph"
)
_IN_ATEN = "gpulimits_in_aten"  # The attribute that marks an error of one of torch's operators.

# Takes an operator, and a function that calls it. Returns the operator's result.
_Handler = Callable[[Any, Callable[[], Any]], Any]


class Toolkit(numpy.Toolkit):
    survives_fork = False  # Its threads on the host do not.
    has_contexts = True
    has_negative_strides = False
    float_dtypes = "float32", "bfloat16", "float16", "float64"
    prefix = "torch"
    imports = "import numpy\nimport torch"
    empty_sources = (
        ("torch", "empty"),
        ("torch", "empty_like"),
        ("torch.Tensor", "new_empty"),
    )
    zeros_sources = (
        ("torch", "zeros"),
        ("torch", "zeros_like"),
        ("torch.Tensor", "new_zeros"),
    )

    def __init__(self, framework: Any) -> None:
        super().__init__(framework)
        self.has_streams = not framework.on_host
        self._device_source = ""
        if not framework.on_host:
            self.write_source_for_gpu()

    def write_source_for_gpu(self) -> None:
        self.wait_source, self._device_source = "torch.cuda.synchronize()", ', device="cuda"'

    def is_ordinary(self, array: Array) -> bool:
        torch = self.module
        return (
            type(array) in (torch.Tensor, torch.nn.Parameter)
            and array.layout is torch.strided
            and not (array.is_quantized or array.is_nested or array.is_meta)
        )

    def snapshot(self, array: Array) -> Array:
        return array.detach().clone()

    def strides(self, array: Array) -> Sizes:
        return tuple(array.stride())

    def view(self, flat: Array, shape: Sizes, strides: Sizes) -> Array:
        return flat.as_strided(shape, strides)

    def _words(self, count: int, value: int) -> Array:
        return self.framework.empty(count, self.module.int64).fill_(value)

    def concatenate(self, arrays: Sequence[Array], axis: int) -> Array:
        # Given views with huge strides, `cat` may itself overflow. `clone` does not.
        return self.module.cat([each.detach().clone() for each in arrays], axis)

    def as_bytes(self, array: Array) -> Array:
        dense = array.detach().clone(memory_format=self.module.contiguous_format)
        return dense.as_strided((dense.numel(),), (1,)).view(self.module.uint8)

    def on_device_of(self, array: Array) -> AbstractContextManager[object]:
        return nullcontext() if self.framework.on_host else self.module.cuda.device(array.device)

    def parameter_names(self, op: Any) -> list[str] | None:
        """The signatures of `Function.apply` and of an operator are only (*args, **kwargs)."""
        torch, owner = self.module, getattr(op, "__self__", None)
        if isinstance(owner, type) and issubclass(owner, torch.autograd.Function):
            function: Any = owner
            parameters = inspect.signature(function.forward).parameters.values()
            names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
            takes_context = function.setup_context is torch.autograd.Function.setup_context
            return names[1:] if takes_context else names
        if type(op).__module__.startswith("torch._"):
            overload = getattr(op, "_opoverload", None) or getattr(op, "default", op)
            if schema := getattr(overload, "_schema", None):
                return [each.name for each in schema.arguments if not each.kwarg_only]
        return None

    def module_state(self, name2value: Mapping[str, object]) -> ModuleState | None:
        return TorchModules.among(self.module, name2value)

    def needs_gradient(self, array: Array) -> bool:
        return bool(array.requires_grad)

    def is_leaf(self, array: Array) -> bool:
        return bool(array.is_leaf)

    def track(self, array: Array, *, leaf: bool) -> tuple[Array, Array]:
        tracked = array.detach().requires_grad_()
        return tracked, tracked if leaf else _alias(self.module).apply(tracked)

    def untracked(self, array: Array) -> Array:
        return array.detach()

    def backward(
        self, results: Sequence[Array], inputs: Sequence[Array], weights: Sequence[Array]
    ) -> Sequence[Array | None]:
        # The last error is kept for each thread, so a refused launch must be on ours to be seen.
        with self.module.autograd.set_multithreading_enabled(False):
            return list(self.module.autograd.grad(results, inputs, weights, allow_unused=True))

    def varied_calls(self) -> AbstractContextManager[object]:
        """After 8 compilations of a function, `torch.compile` would run it uncompiled."""
        config: Any = sys.modules.get("torch._dynamo.config")
        names = [name for name in ("recompile_limit", "cache_size_limit") if hasattr(config, name)]
        return config.patch({names[0]: 256}) if names else nullcontext()

    @contextmanager
    def on_cores(self, count: int) -> Iterator[None]:
        """Limit torch's CPU threads within the block.

        OpenMP's threads spin while they wait, so too many make small operators far slower.
        """
        before = self.module.get_num_threads()
        self.module.set_num_threads(min(before, count))
        try:
            yield
        finally:
            self.module.set_num_threads(before)

    def running_under(self, context: Context) -> AbstractContextManager[object]:
        torch, device = self.module, "cpu" if self.framework.on_host else "cuda"
        entered: AbstractContextManager[object] = torch.no_grad()
        if context.autocast:
            entered = torch.autocast(device, self.framework.dtype(context.autocast))
        return entered

    def noting_errors(self) -> AbstractContextManager[object]:
        def note(operator: Any, call: Callable[[], Any]) -> Any:
            try:
                return call()
            except RuntimeError as error:
                vars(error).setdefault(_IN_ATEN, getattr(operator, "namespace", "") == "aten")
                raise

        mode: AbstractContextManager[object] = _mode(self.module)(note)
        return mode

    def avoiding_crashes(self) -> AbstractContextManager[object]:
        """Any of our dispatch modes does that, but runs on real or hollow memory may have none."""
        if not cudnn_attention.is_in_use():
            return super().avoiding_crashes()
        mode: AbstractContextManager[object] = _mode(self.module)(lambda operator, call: call())
        return mode

    def is_from_framework(self, error: Exception) -> bool:
        return bool(vars(error).get(_IN_ATEN) or _FROM_AUTOGRAD.search(str(error)))

    @contextmanager
    def forbidding_waits(self) -> Iterator[None]:
        usual = self.module.cuda.get_sync_debug_mode()
        self.module.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            self.module.cuda.set_sync_debug_mode(usual)

    def lacks_backward(self, error: Exception) -> bool:
        return super().lacks_backward(error) or bool(_NO_BACKWARD.search(str(error)))

    def _generators(self) -> list[Any]:
        torch = self.module
        if self.framework.on_host:
            return [torch.default_generator]
        return [torch.default_generator, torch.cuda.default_generators[self.framework.ordinal()]]

    def _random_state(self) -> list[bytes]:
        return [each.get_state().numpy().tobytes() for each in self._generators()]

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        generators = self._generators()
        states = [each.get_state() for each in generators]
        for each in generators:
            each.manual_seed(seed)
        try:
            yield
        finally:
            for each, state in zip(generators, states, strict=True):
                each.set_state(state)

    def new_generator(self, value: Any, seed: int) -> object | None:
        if not isinstance(value, self.module.Generator):
            return None
        generator: object = self.module.Generator(value.device).manual_seed(seed)
        return generator

    @contextmanager
    def measuring(self, found: Measurement) -> Iterator[None]:
        """Operators show their results' shapes. The pool also counts what they allocate inside."""
        storages = weakref.WeakKeyDictionary[Any, int]()

        def note(operator: Any, call: Callable[[], Any]) -> Any:
            # An op may put the generator back afterwards, so look around each draw.
            may_draw = self.module.Tag.nondeterministic_seeded in getattr(operator, "tags", ())
            before = may_draw and self._random_state()
            result = call()
            found.drew |= may_draw and self._random_state() != before
            schema = getattr(operator, "_schema", None)
            if schema and not any(each.alias_info for each in schema.returns):
                for tensor in filter(self._is_here, _items(result)):
                    found.arrays.add((tuple(tensor.shape), tensor.itemsize))
                    storages[tensor.untyped_storage()] = tensor.untyped_storage().nbytes()
                found.peak = max(found.peak, sum(storages.values()))
            return result

        on_gpu = not self.framework.on_host
        before = self.framework.pool().in_use or 0 if on_gpu else 0
        with _mode(self.module)(note):
            yield
        if on_gpu:
            found.peak = (self.framework.pool().peak or 0) - before
        else:
            found.foreign = found.peak

    def _is_here(self, value: object) -> bool:
        placed = self.framework.for_array(value)
        return bool(placed and placed.on_host == self.framework.on_host and self.is_ordinary(value))

    def replacing_empty(self, allocate: Allocate) -> AbstractContextManager[object]:
        """torch's allocator sees rounded sizes, so this replaces `empty`, `zeros` and their like.

        That covers an op written in Python, and not what an operator allocates inside itself.
        """

        def replace(operator: Any, call: Callable[[], Any]) -> Any:
            result = call()
            name = getattr(operator, "__name__", "")
            is_filled = name.partition(".")[0] in _FILLING_OPS
            if not (is_filled or name.partition(".")[0] in _EMPTY_OPS) or name.endswith("out"):
                return result
            nbytes = self._is_here(result) and result.untyped_storage().nbytes()
            if not nbytes or (raw := allocate(nbytes, result.dtype)) is None:
                return result
            # A storage of its own, so that the tensor starts at offset 0 as a new one does.
            alone = self.framework.over(numpy.Bytes(self.framework, raw), result.dtype)
            if is_filled:
                alone.as_strided(result.shape, result.stride()).copy_(result)
            return result.set_(alone.untyped_storage(), 0, result.shape, result.stride())

        mode: AbstractContextManager[object] = _mode(self.module)(replace)
        return mode

    @contextmanager
    def side_stream(self) -> Iterator[None]:
        with self.module.cuda.stream(_stream(self.module, self.framework.ordinal())):
            yield

    def values_source(self, values: str, dtype: str) -> str:
        return f"torch.tensor({values}, dtype=torch.{dtype}{self._device_source})"

    def tile_source(self, array: str, repeats: Sizes) -> str:
        return f"{array}.tile({repeats})"

    def full_source(self, like: str, shape: Sizes | int | str, value: str) -> str:
        sizes = shape if isinstance(shape, tuple) else f"({shape},)"
        return f"{like}.new_full({sizes}, {value})"

    def view_source(self, flat: str, shape: Sizes, strides: Sizes, itemsize: int) -> str:
        return f"{flat}.as_strided({shape}, {strides})"

    def view_like_source(self, flat: str, like: str) -> str:
        return f"{flat}.as_strided({like}.shape, {like}.stride()).detach()"

    def copy_source(self, array: str) -> str:
        return f"{array}.clone()"

    def data_source(self, array: str) -> str:
        return f"{array}.data"

    def context_source(self, context: Context) -> str:
        if context.autocast is None:
            return "torch.no_grad()"
        device = "cuda" if self._device_source else "cpu"
        return f'torch.autocast("{device}", torch.{context.autocast})'

    def context_decorators(self) -> list[str]:
        torch, device = self.module, "cuda" if self._device_source else "cpu"
        contexts = [] if torch.is_grad_enabled() else [Context()]
        if torch.is_autocast_enabled(device):
            contexts.append(Context(self.framework.label(torch.get_autocast_dtype(device))))
        return [f"@{self.context_source(each)}" for each in contexts]

    def seed_source(self, seed: int) -> list[str]:
        return [f"torch.manual_seed({seed})"]

    def graph_source(self, lines: Sequence[str]) -> tuple[list[str], str]:
        start = ["graph = torch.cuda.CUDAGraph()", "with torch.cuda.graph(graph):"]
        return [*start, *(f"    {line}" for line in lines)], "graph.replay()"

    def busy_stream_source(self) -> list[str]:
        return ["torch.cuda.set_stream(torch.cuda.Stream())", "torch.cuda._sleep(10**9)"]


def _items(result: Any) -> Sequence[Any]:
    return result if isinstance(result, tuple | list) else [result]


@cache
def _stream(torch: Any, ordinal: int) -> Any:
    """One stream for each GPU, as cuBLAS keeps a workspace for each stream that it has run on."""
    return torch.cuda.Stream(ordinal)


@cache
def _alias(torch: Any) -> Any:
    """Return an autograd function whose result shares its input's memory, and is no leaf.

    An op may write to that result in place, which it may not do to a leaf or a view of one.
    """
    methods = {
        "forward": staticmethod(lambda context, array: array.detach()),
        "backward": staticmethod(lambda context, gradient: gradient),
    }
    return type("Alias", (torch.autograd.Function,), methods)


@cache
def _mode(torch: Any) -> Any:
    """Return a `TorchDispatchMode` class that passes every operator to a `_Handler`."""
    base: Any = import_module("torch.utils._python_dispatch").TorchDispatchMode

    class HandlingMode(base):  # type: ignore[misc]
        supports_higher_order_operators = True

        def __init__(self, handle: _Handler) -> None:
            super().__init__()
            self._handle = handle

        @classmethod
        def ignore_compile_internals(cls) -> bool:
            return True  # Or `torch.compile` would run its function uncompiled.

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return "torch._dynamo" in sys.modules  # Skipping imports it, which takes seconds.

        def __torch_dispatch__(
            self, operator: Any, types: Any, args: Any = (), options: Any = None
        ) -> Any:
            return self._handle(
                operator, lambda: cudnn_attention.call(operator, args, options or {})
            )

    return HandlingMode
