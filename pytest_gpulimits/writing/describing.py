"""Write a call down: the code that builds its arguments, and the arrays that this code loads."""

import base64
import builtins
import dataclasses
import enum
import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..frameworks import named
from ..frameworks.protocol import Framework
from ..frameworks.toolkits import toolkit_for
from . import source
from .choosing import option_of, size_of
from .data import archive
from .data.taking import CannotWrite, array_framework, strides_of, take
from .records import SAVED, ExampleCall, OpName
from .source import Brackets, Code, Import

_MOST_ELEMENTS = 2**28  # Of all the arrays of a call.
_MOST_ITEMS = 256  # Of a list.
_MOST_DEPTH = 8
_PLAIN = bool | int | float | str | None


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


def is_module(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def plain_attributes(module: Any) -> dict[str, object]:
    """Return a torch module's settings, and the type of each module in it, by their paths."""
    found: dict[str, object] = {}
    for path, each in module.named_modules():
        found[path] = type(each)
        for key, value in vars(each).items():
            if isinstance(value, _PLAIN) and source.is_name(key) and not key.startswith("_"):
                found[f"{path}.{key}"] = value
    return found


def _state(module: Any) -> dict[str, Any]:
    return dict([*module.named_parameters(), *module.named_buffers()])


def _named(target: Any, args: Sequence[Any]) -> list[tuple[str, Any]]:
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
        children = {**plain_attributes(value), **made.kwargs, **_state(value)}
    elif isinstance(value, Mapping):
        children = value
    elif isinstance(value, tuple | list):
        children = dict(enumerate(value[:_MOST_ITEMS]))
    elif isinstance(value, SimpleNamespace) or _is_dataclass(value):
        children = _fields(value)
    if children is None or depth > _MOST_DEPTH:
        yield name, value
        return
    for key, item in children.items():
        # The items of a list are alike, and its length is a size.
        path = f"{name}[]" if isinstance(value, list) else f"{name}.{key}"
        yield from _leaves(path, item, seen, depth + 1)


def _is_dataclass(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _fields(value: Any) -> dict[str, Any]:
    if _is_dataclass(value):
        return {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value) if f.init}
    return dict(getattr(value, "__dict__", {}))


def _autocast() -> str:
    torch = sys.modules.get("torch")
    if torch and torch.is_autocast_enabled("cuda"):
        return f'torch.autocast("cuda", dtype={torch.get_autocast_dtype("cuda")})'
    return ""


def _tracks_gradients() -> bool:
    return "torch" in sys.modules and bool(sys.modules["torch"].is_grad_enabled())


def outline(call: SeenCall, seen: Surroundings) -> tuple[tuple[str, ...], int] | None:
    """Return the call's options and its size. None if it is given no array on the device."""
    given = {**_defaults(call.target), **dict(_named(call.target, call.args)), **call.kwargs}
    leaves = [leaf for name, value in given.items() for leaf in _leaves(name, value, seen)]
    frameworks = (array_framework(value) for _, value in leaves)
    if not any(each and each.on_host == seen.emulated for each in frameworks):
        return None
    if is_module(call.target):
        leaves += _leaves("self", call.target, seen)
    options, size = {_autocast()} - {""}, 0
    for name, value in leaves:
        if framework := array_framework(value):
            options |= {f"{name}: {framework.label(value.dtype)}", f"{name}: {value.ndim} axes"}
            if getattr(value, "requires_grad", False) and _tracks_gradients():
                options.add(f"{name}: requires_grad")
            size += size_of(value.shape)
        else:
            options.add(f"{name}={option_of(value)}")
    return tuple(sorted(options)), size


class Description:
    """The code of one call. It is made before the call, which may change its arrays.

    Attributes:
        is_faithful: Whether each array's values will be like its own.
        _arguments: What `gpu_check.limits` is given.
        _setup: The statements that come first.
        _id2variable: The variable of each array and module, so that one given twice stays one.
        _taken: The names that a new variable may not have.
        _intermediates: The torch tensors that are no leaves, by variable, each with its version.
    """

    def __init__(self, call: SeenCall, seen: Surroundings) -> None:
        self._op, self._seen = call.op, seen
        self.is_faithful = True
        self._imports: set[Import] = set()
        self._setup: list[Code] = []
        self._name2array: dict[str, archive.SavedArray] = {}
        self._id2variable: dict[int, str] = {}
        self._intermediates: dict[str, tuple[Any, int]] = {}
        self._taken = {SAVED, "gpu_check", "torch", "numpy", "float", *call.op.source}
        self._context = _autocast()
        if self._context or call.op.expression.startswith("torch."):
            self._imports.add(("torch", ""))
        if is_module(call.target):
            self._arguments = [self._code("module", call.target)]
        else:
            self._arguments = [call.op.expression]
            self._imports.add(call.op.source)
        self._arguments += [self._positional(*each) for each in _named(call.target, call.args)]
        if call.kwargs:
            self._arguments.append(source.prefixed("kwargs=", self._code("", dict(call.kwargs))))

    def finish(
        self, test: str, options: tuple[str, ...], rank: tuple[int, ...], *, has_kernels: bool
    ) -> ExampleCall:
        """Return the example, once the call has been made."""
        setup = [line for each in self._setup for line in source.lines(each)]
        for variable, (tensor, version) in self._intermediates.items():
            if tensor._version != version:  # autograd forbids such a change to a leaf.
                setup += source.lines(f"{variable} = {variable}.clone()")
        return ExampleCall(
            self._op,
            test,
            options,
            rank,
            has_kernels,
            tuple(sorted(self._imports)),
            tuple(setup),
            tuple(self._arguments),
            self._context,
            base64.b64encode(archive.pack(self._name2array)).decode(),
        )

    def _variable(self, name: str) -> str:
        self._taken.add(variable := source.new_name(name, self._taken))
        return variable

    def _assign(self, variable: str, code: Code) -> str:
        self._setup.append(source.prefixed(f"{variable} = ", code))
        return variable

    def _positional(self, name: str, value: Any) -> Code:
        """Give each argument a variable, whose name tells the reader what it is."""
        code = self._code(name, value)
        return code if id(value) in self._id2variable else self._assign(self._variable(name), code)

    def _code(self, name: str, value: Any, depth: int = 0) -> Code:
        """Return an expression for the value. `name` is for its variable, and for messages."""
        if id(value) in self._id2variable:
            return self._id2variable[id(value)]
        if framework := array_framework(value):
            return self._array(name, value, framework)
        if is_module(value):
            return self._module(name, value)
        if (constant := self._constant(value)) is not None:
            return constant
        if depth > _MOST_DEPTH:
            raise CannotWrite(f"{name} is nested too deeply, or refers to itself")
        if isinstance(value, tuple | list | Mapping) and len(value) > _MOST_ITEMS:
            raise CannotWrite(f"{name} has over {_MOST_ITEMS} items")
        if isinstance(value, Mapping):
            return Brackets("{", [self._item(name, *each, depth) for each in value.items()], "}")
        if isinstance(value, tuple | list) and not hasattr(value, "_fields"):
            items = [self._code(f"{name}[{n}]", each, depth + 1) for n, each in enumerate(value)]
            return Brackets("[", items, "]") if isinstance(value, list) else source.tuple_of(items)
        return self._object(name, value, depth + 1)

    def _item(self, name: str, key: object, value: object, depth: int) -> Code:
        if (key_code := self._constant(key)) is None:
            raise CannotWrite(f"{name} has a key that is a {type(key).__name__}")
        path = f"{name}[{key_code}]" if name else str(key)
        return source.prefixed(f"{key_code}: ", self._code(path, value, depth + 1))

    def _constant(self, value: Any) -> str | None:
        """Return the code for a value that has no parts. None for any other."""
        torch = sys.modules.get("torch")
        if isinstance(value, enum.Enum):
            owner = self._imported(type(value))
            return f"{owner}.{value.name}" if owner and source.is_name(str(value.name)) else None
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            self._imports.add(("numpy", ""))
            return f"numpy.{type(value).__name__}({self._constant(value.item())})"
        if isinstance(value, _PLAIN):
            if isinstance(value, str):
                return source.string(value)
            return source.number(value) if isinstance(value, float) else repr(value)
        if isinstance(value, np.dtype) and value.kind in "biufc":
            self._imports.add(("numpy", ""))
            return f'numpy.dtype("{value.name}")'
        if torch and isinstance(value, torch.dtype | torch.memory_format | torch.device):
            self._imports.add(("torch", ""))
            is_device = isinstance(value, torch.device)
            return f'torch.device("{value.type}")' if is_device else str(value)
        return self._imported(value) if callable(value) else None

    def _imported(self, value: Any) -> str | None:
        """Import a class or a function, and return its name. None if a check cannot import it."""
        if (found := self._seen.import_of(value)) is None:
            return None
        module, name = found
        if module == "builtins":
            return name if hasattr(builtins, name) else None
        if name in self._taken and found not in {*self._imports, self._op.source}:
            return None
        self._imports.add(found)
        self._taken.add(name)
        return name

    def _constructor(
        self, function: str, name: str, args: Sequence[Any], kwargs: Mapping[str, Any], depth: int
    ) -> Code:
        if not all(map(source.is_name, kwargs)):
            raise CannotWrite(f"{name} has a field whose name is no identifier")
        items = [self._code(f"{name}[{n}]", each, depth) for n, each in enumerate(args)]
        for key, each in kwargs.items():
            items.append(source.prefixed(f"{key}=", self._code(f"{name}.{key}", each, depth)))
        return source.call(function, items)

    def _object(self, name: str, value: Any, depth: int) -> Code:
        """Return a call that builds an object from its fields."""
        kind: Any = type(value)
        if isinstance(value, functools.partial) and (partial := self._imported(kind)):
            return self._constructor(
                partial, name, [value.func, *value.args], value.keywords, depth
            )
        fields = value._asdict() if hasattr(value, "_asdict") else _fields(value)
        if self._seen.import_of(kind):
            arguments = _constructor_arguments(value, fields)
        elif callable(value) or isinstance(value, tuple) or _has_methods(kind):
            arguments = None
        else:  # A test's own class, which only holds settings.
            shared = {key: getattr(value, key) for key in dir(kind) if not key.startswith("_")}
            kind, arguments = SimpleNamespace, shared | fields
        if arguments is None or not (function := self._imported(kind)):
            raise CannotWrite(f"{name} is a {type(value).__name__}, which a check cannot build")
        return self._constructor(function, name, (), arguments, depth)

    def _save(self, name: str, array: Any, framework: Framework) -> archive.SavedArray:
        elements = sum(math.prod(each.shape) for each in [array, *self._name2array.values()])
        if elements > _MOST_ELEMENTS:
            raise CannotWrite("its arrays have over 2^28 elements, and an example must be small")
        emulated, is_known = self._seen.emulated, self._seen.is_known
        saved, is_faithful = take(name, array, framework, emulated=emulated, is_known=is_known)
        if not is_faithful:
            self.is_faithful = False
            self._setup.append(f"# {name} gets random values, which may be unlike the test's.")
        saved = saved._replace(requires_grad=saved.requires_grad and _tracks_gradients())
        self._name2array[name] = saved
        return saved

    def _array(self, name: str, array: Any, framework: Framework) -> str:
        variable = self._id2variable[id(array)] = self._variable(name)
        saved = self._save(variable, array, framework)
        items: list[Code] = [f'"{variable}"', str(saved.shape), f'"{saved.dtype}"']
        if strides := strides_of(array, framework):
            items.append(f"strides={strides}")
        if saved.requires_grad:
            items.append("requires_grad=True")
            if not array.is_leaf:
                self._intermediates[variable] = array, array._version
        return self._assign(variable, source.call(f"{SAVED}.array", items))

    def _module(self, name: str, module: Any) -> str:
        made, kind = self._seen.construction_of(module), type(module).__name__
        if made is None or not (function := self._imported(type(module))):
            raise CannotWrite(f"{name} is a {kind}, and how it was made is not known")
        variable = self._variable(name)
        self._assign(variable, self._constructor(function, name, made.args, made.kwargs, 0))
        self._id2variable[id(module)] = variable
        if not module.training:
            self._setup.append(f"{variable}.eval()")
        for path, value in plain_attributes(module).items():
            owner, _, key = path.rpartition(".")
            if key == "training" or repr(made.attributes.get(path, ...)) == repr(value):
                continue
            if isinstance(value, type):
                raise CannotWrite(f"the test has replaced {path} in its {kind}")
            holder = f"{variable}.get_submodule({source.string(owner)})" if owner else variable
            self._assign(f"{holder}.{key}", self._code(key, value))
        for path, tensor in (state := _state(module)).items():
            framework: Any = array_framework(tensor)
            self._save(f"{variable}.{source.string(path)[1:-1]}", tensor, framework)
        if state:
            self._setup.append(source.call(f"{SAVED}.load_state", [f'"{variable}"', variable]))
        return variable


def _has_methods(kind: type) -> bool:
    return any(callable(getattr(kind, key)) for key in dir(kind) if not key.startswith("_"))


def _constructor_arguments(value: Any, fields: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the keywords from which an object's class makes it again. None if it does not."""
    if isinstance(value, SimpleNamespace):
        return dict(fields)
    try:
        parameters = inspect.signature(type(value)).parameters
        given = {
            key: item
            for key, item in fields.items()
            if key in parameters
            and not (isinstance(item, _PLAIN) and repr(item) == repr(parameters[key].default))
        }
        if isinstance(value, tuple) or _is_dataclass(value):
            return given
        return given if vars(type(value)(**given)) == vars(value) else None
    except Exception:  # The class is the user's, and may refuse in any way.
        return None
