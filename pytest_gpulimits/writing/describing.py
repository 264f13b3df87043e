"""Write a call down: the code that builds its arguments, and the arrays that this code loads."""

import base64
import builtins
import enum
import functools
import inspect
import math
import sys
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..frameworks.protocol import Framework
from . import source
from .calls import (
    MOST_DEPTH,
    MOST_ITEMS,
    PLAIN,
    CallOutline,
    SeenCall,
    Surroundings,
    autocast_code,
    fields_of,
    is_module,
    is_record,
    module_state,
    named_arguments,
    plain_attributes,
    tracks_gradients,
)
from .data import archive
from .data.taking import CannotWrite, array_framework, strides_of, take
from .records import SAVED, ExampleCall
from .source import Brackets, Code, Import

_MOST_ELEMENTS = 2**28  # Of all the arrays of a call.


class Description:
    """The code of one call. It is made before the call, which may change its arrays.

    Attributes:
        is_faithful: Whether each array's values will be like its own.
        _elements: How many its arrays have in all.
        _arguments: What `gpu_check.limits` is given.
        _setup: The statements that come first.
        _id2variable: The variable of each array and module, so that one given twice stays one.
        _taken: The names that a new variable may not have.
        _intermediates: The torch tensors that are no leaves, by variable, each with its version.
    """

    def __init__(self, call: SeenCall, outline: CallOutline, seen: Surroundings) -> None:
        self._op, self.outline, self._seen = call.op, outline, seen
        self.is_faithful, self._elements = True, 0
        self._imports: set[Import] = set()
        self._setup: list[Code] = []
        self._name2array: dict[str, archive.SavedArray] = {}
        self._id2variable: dict[int, str] = {}
        self._intermediates: dict[str, tuple[Any, int]] = {}
        self._taken = {SAVED, "gpu_check", "torch", "numpy", "float", *call.op.source}
        self._context = autocast_code()
        if self._context or call.op.expression.startswith("torch."):
            self._imports.add(("torch", ""))
        if is_module(call.target):
            self._arguments = [self._code("module", call.target)]
        else:
            self._arguments = [call.op.expression]
            self._imports.add(call.op.source)
        self._arguments += [
            self._positional(*each) for each in named_arguments(call.target, call.args)
        ]
        if call.kwargs:
            self._arguments.append(source.prefixed("kwargs=", self._code("", dict(call.kwargs))))

    def finish(self, test: str, rank: tuple[int, ...], *, has_kernels: bool) -> ExampleCall:
        """Return the example, once the call has been made."""
        setup = [line for each in self._setup for line in source.lines(each)]
        for variable, (tensor, version) in self._intermediates.items():
            if tensor._version != version:  # autograd forbids such a change to a leaf.
                setup += source.lines(f"{variable} = {variable}.clone()")
        return ExampleCall(
            self._op,
            test,
            self.outline.options,
            rank,
            has_kernels,
            tuple(sorted(self._imports)),
            tuple(setup),
            tuple(self._arguments),
            self._context,
            base64.b64encode(archive.pack(self._name2array)).decode(),
            self._elements,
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
        if depth > MOST_DEPTH:
            raise CannotWrite(f"{name} is nested too deeply, or refers to itself")
        if isinstance(value, tuple | list | Mapping) and len(value) > MOST_ITEMS:
            raise CannotWrite(f"{name} has over {MOST_ITEMS} items")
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
        if isinstance(value, PLAIN):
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
        fields = value._asdict() if hasattr(value, "_asdict") else fields_of(value)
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
        """Keep the array for the data file, and note if its values will be unlike its own."""
        self._elements += math.prod(array.shape)
        if self._elements > _MOST_ELEMENTS:
            raise CannotWrite("its arrays have over 2^28 elements, and an example must be small")
        emulated, is_known = self._seen.emulated, self._seen.is_known
        saved, is_faithful = take(name, array, framework, emulated=emulated, is_known=is_known)
        if not is_faithful:
            self.is_faithful = False
            variable, is_state, _ = name.partition(".")
            what = f"Some of {variable}'s state" if is_state else name
            comment = f"# {what} gets random values, which may be unlike the test's."
            if comment not in self._setup:
                self._setup.append(comment)
        saved = saved._replace(requires_grad=saved.requires_grad and tracks_gradients())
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
        for path, tensor in (state := module_state(module)).items():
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
            and not (isinstance(item, PLAIN) and repr(item) == repr(parameters[key].default))
        }
        if isinstance(value, tuple) or is_record(value):
            return given
        return given if _public(type(value)(**given)) == _public(value) else None
    except Exception:  # The class is the user's, and may refuse in any way.
        return None


def _public(value: object) -> dict[str, Any]:
    """Return an object's attributes, but for those in which it or its users keep notes."""
    return {key: item for key, item in vars(value).items() if not key.startswith("_")}
