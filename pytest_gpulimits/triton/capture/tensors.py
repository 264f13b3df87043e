"""Tensors for a dry run: large ones take no memory, and torch computes only their shapes."""

import mmap
import sys
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ...exceptions import UnsupportedError

# torch really runs an operation only if each of its tensors is within these sizes. Integers may be
# indices that a kernel loads, so far more of them are computed.
MOST_INTEGER_BYTES = 2**27
_MOST_FLOATS = 2**18

_MAP_NORESERVE = 0x4000  # Linux's. The mmap module has it only from Python 3.13.

# The storages whose values are not those that a GPU would hold.
_unknown: "weakref.WeakSet[Any]" = weakref.WeakSet()
# The storages whose addresses have been asked for, which a table of pointers may hold.
_addressed: "weakref.WeakSet[Any]" = weakref.WeakSet()


def forget_values(tensor: Any) -> None:
    """Mark the values in the tensor's storage as unknown."""
    _unknown.add(tensor.untyped_storage())


def is_known(tensor: Any) -> bool:
    """Whether the tensor holds the values that it would hold on a GPU."""
    return tensor.untyped_storage() not in _unknown


def any_unknown(storages: Iterable[Any]) -> bool:
    return any(each in _unknown for each in storages)


def noting_addresses() -> AbstractContextManager[Any]:
    """Within the block, note the storage of each tensor whose `data_ptr()` is called."""
    data_ptr = torch.Tensor.data_ptr

    def noted_data_ptr(tensor: Any) -> Any:
        address = data_ptr(tensor)
        _addressed.add(tensor.untyped_storage())
        return address

    return mock.patch.object(torch.Tensor, "data_ptr", noted_data_ptr)


def addressed_storages() -> list[Any]:
    """Return the storages that `noting_addresses` has noted, and that are still alive."""
    return list(_addressed)


def holds_integers(tensor: Any) -> bool:
    return not (tensor.dtype.is_floating_point or tensor.dtype.is_complex)


def is_affordable(tensor: Any, most_floats: int = _MOST_FLOATS) -> bool:
    """Whether the tensor is small enough for its values to be computed."""
    if holds_integers(tensor):
        return bool(tensor.numel() * tensor.itemsize <= MOST_INTEGER_BYTES)
    return bool(tensor.numel() <= most_floats)


def untouched(nbytes: int) -> Any:
    """Return a flat tensor of zeros, whose pages take memory only once they are written."""
    if not nbytes:
        return torch.zeros(0, dtype=torch.uint8)
    if sys.platform != "linux":
        raise UnsupportedError("a dry run needs Linux")
    try:
        pages = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
    except (OSError, OverflowError) as error:
        raise UnsupportedError(f"cannot map {nbytes:,} bytes of addresses: {error}") from None
    return torch.frombuffer(pages, dtype=torch.uint8)


def unknown_values(what: str) -> UnsupportedError:
    """Return the error for a wrapper that reads values which a dry run does not have."""
    return UnsupportedError(
        f"the op needs values that a dry run does not compute, in {what}; check it on a GPU"
    )


class ShapesOnly(TorchDispatchMode):  # type: ignore[misc]
    """While this is active, an operation on large or unknown tensors gives unknown ones.

    Attributes:
        _made: Gets the shape and item size of each tensor that is made.
        _allocate: Gives a flat tensor of that many bytes, which takes little or no memory.
        _reenter: Gives a context in which a custom operator's Python code is treated as the op's.
        _is_affordable: Whether a tensor is small enough for its values to be computed.
    """

    def __init__(
        self,
        made: set[tuple[tuple[int, ...], int]],
        allocate: Callable[[int], Any],
        reenter: Callable[[], AbstractContextManager[Any]] = nullcontext,
        most_floats: int = _MOST_FLOATS,
    ) -> None:
        super().__init__()
        self._is_affordable = partial(is_affordable, most_floats=most_floats)
        self._made, self._allocate, self._reenter = made, allocate, reenter

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise torch imports its compiler, which takes seconds.

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        if func.is_view or torch.Tag.inplace_view in func.tags or name == "_unsafe_view":
            return func(*args, **kwargs)
        if custom := torch._library.custom_ops.OPDEFS.get(func.name()):
            with self, self._reenter():
                return custom._backend_fns.get("cuda", custom._init_fn)(*args, **kwargs)

        reads_values = not (name.endswith("_like") or name.startswith("new_"))
        inputs: list[Any] = []
        outline = _outline(args, inputs), tuple(kwargs), _outline([*kwargs.values()], inputs)
        computable = not reads_values or all(is_known(e) and self._is_affordable(e) for e in inputs)
        try:
            shapes = _on_meta(func, *outline, torch.get_default_dtype())
        except Exception as error:
            if computable:
                return func(*args, **kwargs)
            needs_values = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
            if isinstance(error, NotImplementedError) or needs_values.intersection(func.tags):
                raise unknown_values("item()" if "scalar_dense" in name else name) from None
            raise
        self._made.update((tuple(each.shape), each.itemsize) for each in shapes.made)
        if computable and all(map(self._is_affordable, _tensors(shapes.result))):
            with suppress(NotImplementedError):  # Some operators have a kernel only for the GPU.
                return func(*args, **kwargs)

        for position, parameter in enumerate(func._schema.arguments):
            if parameter.alias_info and parameter.alias_info.is_write:
                given = args[position] if position < len(args) else kwargs.get(parameter.name)
                for each in _tensors(given):
                    forget_values(each)
        meta2real = dict(zip(map(id, shapes.inputs), inputs, strict=True))
        return self._stand_in(shapes.result, meta2real)

    def _stand_in(self, meta: Any, meta2real: dict[int, Any]) -> Any:
        """Replace each tensor: by the input that is given back, or by a new and unknown one."""
        if isinstance(meta, tuple | list):
            return type(meta)([self._stand_in(each, meta2real) for each in meta])
        if not isinstance(meta, torch.Tensor):
            return meta
        if id(meta) in meta2real:
            return meta2real[id(meta)]
        storage = self._allocate(meta.untyped_storage().nbytes()).untyped_storage()
        tensor = torch.empty(0, dtype=meta.dtype, device=storage.device)
        tensor.set_(storage, meta.storage_offset(), meta.shape, meta.stride())
        forget_values(tensor)
        return tensor


def _tensors(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return [tensor for each in value for tensor in _tensors(each)]
    return [value] if isinstance(value, torch.Tensor) else []


def _outline(value: Any, tensors: list[Any]) -> tuple[type, Any]:
    """Return an argument's type and a hashable form with no data. Add its tensors to the list."""
    if isinstance(value, torch.Tensor):
        tensors.append(value)
        return torch.Tensor, (value.shape, value.stride(), value.dtype)
    if isinstance(value, tuple | list):
        return list, tuple([_outline(each, tensors) for each in value])
    return type(value), value


def _meta_argument(outline: tuple[type, Any], tensors: list[Any]) -> Any:
    """Return an argument that has the outline. Add its tensors, which are "meta", to the list."""
    kind, value = outline
    if kind is torch.Tensor:
        shape, strides, dtype = value
        tensors.append(torch.empty_strided(shape, strides, dtype=dtype, device="meta"))
        return tensors[-1]
    return [_meta_argument(each, tensors) for each in value] if kind is list else value


class _Shapes(NamedTuple):
    """An operation's result on "meta" tensors, those inputs, and the results that are no input."""

    result: Any
    inputs: list[Any]
    made: list[Any]


@lru_cache(maxsize=2**12)  # torch works out most shapes in Python, which is slow.
def _on_meta(
    func: Any, args: Any, keywords: tuple[str, ...], values: Any, default_dtype: Any
) -> _Shapes:
    """Run an operation on tensors with no data, given the outlines of its arguments."""
    inputs: list[Any] = []
    positional = _meta_argument(args, inputs)
    kwargs = dict(zip(keywords, _meta_argument(values, inputs), strict=True))
    if any(each.name == "device" and each.kwarg_only for each in func._schema.arguments):
        kwargs["device"] = torch.device("meta")
    result = func(*positional, **kwargs)
    made = [each for each in _tensors(result) if all(each is not given for given in inputs)]
    return _Shapes(result, inputs, made)
