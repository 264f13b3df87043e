"""A call that a test makes: its arguments by name, and the options that they amount to."""

import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

from ..frameworks import named
from ..frameworks.toolkits import toolkit_for
from . import source
from .choosing import option_of, size_of
from .data.taking import array_framework
from .records import OpName
from .source import Import

MOST_ITEMS = 256  # Of a list.
MOST_DEPTH = 8
PLAIN = bool | int | float | str | None


class Construction(NamedTuple):
    """How a torch module was made, and its plain attributes just after that."""

    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    attributes: Mapping[str, object]


class Surroundings(NamedTuple):
    """What must be known of the run to write a call down.

    emulated: whether the device's arrays are on the host.
    is_known: whether a torch tensor's values were computed.
    import_of: the import that gives a class or a function, if a check can import it.
    construction_of: how a torch module was made, if that was seen.
    """

    emulated: bool
    is_known: Callable[[Any], bool]
    import_of: Callable[[Any], Import | None]
    construction_of: Callable[[Any], Construction | None]


class SeenCall(NamedTuple):
    """A call that is about to be made. `target` is the callable itself."""

    op: OpName
    target: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]


class CallOutline(NamedTuple):
    """What decides whether a call is kept: the `options` of its `ExampleCall`, and its size."""

    options: tuple[str, ...]
    size: int


def is_module(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def plain_attributes(module: Any) -> dict[str, object]:
    """Return a torch module's settings, and the type of each module in it, by their paths."""
    found: dict[str, object] = {}
    for path, each in module.named_modules():
        found[path] = type(each)
        for key, value in vars(each).items():
            if isinstance(value, PLAIN) and source.is_name(key) and not key.startswith("_"):
                found[f"{path}.{key}"] = value
    return found


def module_state(module: Any) -> dict[str, Any]:
    return dict([*module.named_parameters(), *module.named_buffers()])


def named_arguments(target: Any, args: Sequence[Any]) -> list[tuple[str, Any]]:
    """Return the positional arguments with their parameters' names, where those are known."""
    names = toolkit_for(named("torch")).parameter_names(target) if "torch" in sys.modules else None
    if not names:
        with suppress(TypeError, ValueError):
            found = inspect.signature(target.forward if is_module(target) else target).parameters
            names = [name for name, p in found.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    names = [*(names or []), *(f"arg{n}" for n in range(len(names or []), len(args)))]
    return list(zip(names, args, strict=False))


def _defaults(target: Any) -> dict[str, Any]:
    """Return the default of each parameter that has one."""
    owner = getattr(target, "__self__", target)  # An `autograd.Function` has them in `forward`.
    try:
        parameters = inspect.signature(getattr(owner, "forward", target)).parameters
    except (TypeError, ValueError):
        return {}
    return {
        name: each.default for name, each in parameters.items() if each.default is not each.empty
    }


def _leaves(name: str, value: Any, seen: Surroundings, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield the arrays and the settings in an argument, each with its path."""
    children: Mapping[Any, Any] | None = None
    if is_module(value):
        made = seen.construction_of(value) or Construction((), {}, {})
        children = {**plain_attributes(value), **made.kwargs, **module_state(value)}
    elif isinstance(value, Mapping):
        children = value
    elif isinstance(value, tuple | list):
        children = dict(enumerate(value[:MOST_ITEMS]))
    elif isinstance(value, SimpleNamespace) or _is_dataclass(value):
        children = fields_of(value)
    if children is None or depth > MOST_DEPTH:
        yield name, value
        return
    for key, item in children.items():
        # The items of a list are alike, and its length is a size.
        path = f"{name}[]" if isinstance(value, list) else f"{name}.{key}"
        yield from _leaves(path, item, seen, depth + 1)


def _is_dataclass(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def is_record(value: Any) -> bool:
    """Whether it is a dataclass that is made from its fields. A subclass may take others."""
    if not _is_dataclass(value):
        return False
    return set(inspect.signature(type(value)).parameters) <= set(value.__dataclass_fields__)


def fields_of(value: Any) -> dict[str, Any]:
    if is_record(value):
        return {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value) if f.init}
    return dict(getattr(value, "__dict__", {}))


def autocast_code() -> str:
    torch = sys.modules.get("torch")
    if torch and torch.is_autocast_enabled("cuda"):
        return f'torch.autocast("cuda", dtype={torch.get_autocast_dtype("cuda")})'
    return ""


def tracks_gradients() -> bool:
    return "torch" in sys.modules and bool(sys.modules["torch"].is_grad_enabled())


def outline(call: SeenCall, seen: Surroundings) -> CallOutline | None:
    """Return the call's options and its size. None if it is given no array on the device."""
    given = {
        **_defaults(call.target),
        **dict(named_arguments(call.target, call.args)),
        **call.kwargs,
    }
    leaves = [leaf for name, value in given.items() for leaf in _leaves(name, value, seen)]
    frameworks = (array_framework(value) for _, value in leaves)
    if not any(each and each.on_host == seen.emulated for each in frameworks):
        return None
    if is_module(call.target):
        leaves += _leaves("self", call.target, seen)
    options, size = {autocast_code()} - {""}, 0
    for name, value in leaves:
        if framework := array_framework(value):
            options |= {f"{name}: {framework.label(value.dtype)}", f"{name}: {value.ndim} axes"}
            if getattr(value, "requires_grad", False) and tracks_gradients():
                options.add(f"{name}: requires_grad")
            size += size_of(value.shape)
        else:
            options.add(f"{name}={option_of(value)}")
    return CallOutline(tuple(sorted(options)), size)
