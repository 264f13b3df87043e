"""Write source that gives an object of the check again: its op, a module, a setting or a config.

An object is imported if it has a name of its own, and otherwise built from its parts. If some
part can be neither, as an open file cannot, the user is asked to supply the whole object.
"""

import dataclasses
import enum
import functools
import inspect
import math
import sys
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from ....frameworks import dtype_name, framework_of, to_host
from ....frameworks.protocol import Framework
from ....frameworks.toolkits import toolkit_for, torch_modules
from ...run.runner import Runner
from . import helpers, importing
from .closures import closure_of
from .script import Script

_LITERALS = type(None), type(...), bool, int, str, bytes, slice, range
_CONTAINERS = tuple, list, set, frozenset, dict, OrderedDict
_WIDTH = 100
_MOST_DEPTH = 16  # Of objects inside objects.
_MOST_ELEMENTS = 2**26  # Of an array that an object holds.
_TEST_TOOLS = "pytest_gpulimits", "_pytest"  # A script must run without these.


class _CannotRebuild(Exception):
    """A part of the object that is being written has no source."""


class Code(str):
    """Text that `repr` shows as it is."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def keywords(name2source: Mapping[str, str]) -> list[str]:
    """Return the keyword arguments of a call."""
    if all(importing.is_name(name) for name in name2source):
        return [f"{name}={source}" for name, source in name2source.items()]
    return [f"**{ {name: Code(source) for name, source in name2source.items()} }"]


def _call(function: str, arguments: Sequence[str]) -> str:
    """Return a call on one line if it is short, and otherwise with a line for each argument."""
    line = f"{function}({', '.join(arguments)})"
    if len(line) <= _WIDTH:
        return line
    return "\n".join([f"{function}(", *(f"    {each}," for each in arguments), ")"])


class Rebuilder:
    """Writes the objects of one script. After a fault it reads nothing from the GPU.

    Attributes:
        _open: The ids of the objects that are being written, each inside the one before.
    """

    def __init__(self, script: Script, runner: Runner) -> None:
        self._script, self._runner, self._example = script, runner, runner.example
        self._open: list[int] = []

    def source(self, value: Any, name: str) -> str:
        """Return an expression for the value. `name` is for any variable that it needs."""
        if (constant := self._constant(value)) is not None:
            return constant
        if _is_container(value) and self._open:
            with self._inside(value):
                return self._container(value, name)
        return self.variable(value, self._script.variable(name, ("object", id(value))))

    def variable(self, value: Any, variable: str) -> str:
        """Define that variable as the value, and return it, unless the value has one already."""
        script = self._script
        if known := script.variable_of(value):
            return known
        if framework_of(value) is None and (found := importing.find(value)):
            return script.import_as(value, found, variable)
        try:
            with self._inside(value):
                expression = self._built(value, variable)
                if expression is None:
                    raise _CannotRebuild
        except _CannotRebuild:
            if self._open:
                raise
            return script.assign(value, variable, None)
        return script.assign(value, variable, expression)

    @contextmanager
    def _inside(self, value: object) -> Iterator[None]:
        """An object that holds itself cannot be built by an expression."""
        if id(value) in self._open or len(self._open) > _MOST_DEPTH:
            raise _CannotRebuild
        self._open.append(id(value))
        try:
            yield
        finally:
            self._open.pop()

    def class_name(self, kind: type) -> str:
        return self.source(kind, kind.__name__)

    def with_fields(self, value: object, field2source: Mapping[str, str]) -> str:
        """Return a call of a namespace's or a dataclass's constructor."""
        if dataclasses.is_dataclass(value):
            given = (each.name for each in dataclasses.fields(value) if each.init)
            field2source = {name: field2source[name] for name in given}
        return f"{self.class_name(type(value))}({', '.join(keywords(field2source))})"

    def _constant(self, value: Any) -> str | None:
        """Return the source of a value that has no parts. None for any other."""
        if isinstance(value, np.number | np.bool_ | np.str_):
            value = value.item()
        if isinstance(value, enum.Enum):
            return f"{self.class_name(type(value))}({self.source(value.value, 'value')})"
        if isinstance(value, float | complex):
            is_finite = math.isfinite(abs(value))
            return repr(value) if is_finite else f"{type(value).__name__}('{value}')"
        if isinstance(value, _LITERALS):
            return repr(value)
        if isinstance(value, np.dtype):
            return f"numpy.dtype({value.name!r})"
        if (torch := sys.modules.get("torch")) and type(value).__module__ in ("torch", "torch._C"):
            self._script.imports("import torch")
            return self._torch_constant(torch, value)
        return None

    def _torch_constant(self, torch: Any, value: Any) -> str | None:
        if isinstance(value, torch.device):
            return f"torch.device({value.type!r})"
        if isinstance(value, torch.Generator):  # The check gives each call a new one.
            return f"torch.Generator({value.device.type!r}).manual_seed(0)"
        is_constant = isinstance(value, torch.dtype | torch.memory_format | torch.layout)
        return repr(value) if is_constant or isinstance(value, torch.Size) else None

    def _container(self, value: Any, name: str) -> str:
        kind = type(value)
        if kind in (dict, OrderedDict):
            pairs = (f"{self.source(k, name)}: {self.source(v, name)}" for k, v in value.items())
            text = f"{{{', '.join(pairs)}}}"
            return text if kind is dict else f"{self.class_name(kind)}({text})"
        items = [Code(self.source(each, name)) for each in value]
        if kind in (tuple, list):
            return repr(kind(items))
        if kind in (set, frozenset):
            return f"{kind.__name__}({sorted(items)})"
        return f"{self.class_name(kind)}({', '.join(items)})"

    def _built(self, value: Any, name: str) -> str | None:
        """Return an expression that builds an object. None if there is none."""
        if framework := framework_of(value):
            return self._array(value, framework, name)
        if _is_container(value):
            return self._container(value, name)
        if isinstance(value, functools.partial):
            self._script.imports("import functools")
            given = [self.source(value.func, "function")]
            given += [self.source(each, "bound") for each in value.args]
            return _call("functools.partial", [*given, *self._keywords(value.keywords)])
        if isinstance(value, FunctionType):
            return self._closure(value, name)
        if inspect.ismethod(value):
            if getattr(value.__self__, value.__name__, None) != value:
                return None
            return f"{self.source(value.__self__, 'owner')}.{value.__name__}"
        if type(value) is SimpleNamespace:
            return _call(self.class_name(SimpleNamespace), self._keywords(vars(value)))
        if type(value).__module__.startswith(_TEST_TOOLS) or importing.find(type(value)) is None:
            return None
        if (attributes := self._module_attributes(value)) is not None:
            return self._from_attributes("new_module", helpers.NEW_MODULE, value, attributes)
        if (attributes := _attributes(value)) is not None:
            return self._from_attributes("new_object", helpers.NEW_OBJECT, value, attributes)
        return None

    def _closure(self, function: FunctionType, name: str) -> str | None:
        """Define a function that makes it, so that its names do not clash with the script's."""
        if (closure := closure_of(function)) is None:
            return None
        given, maker = self._keywords(closure.name2value), self._script.variable(f"make {name}")
        self._script.define(f"def {maker}({', '.join(closure.name2value)}):\n{closure.body}")
        return _call(maker, given)

    def _keywords(self, name2value: Mapping[str, object]) -> list[str]:
        return keywords({name: self.source(each, name) for name, each in name2value.items()})

    def _from_attributes(
        self, function: str, helper: str, value: object, attributes: Mapping[str, object]
    ) -> str:
        self._script.define(helper)
        return _call(function, [self.class_name(type(value)), *self._keywords(attributes)])

    def _module_attributes(self, value: object) -> dict[str, object] | None:
        """Return those of a torch module, but for the arrays that each call gives it."""
        example = self._example
        if example.modules and (first := example.modules.first_contents(value)):
            fixed = {k: e for k, e in first.arrays.items() if example.number_of(e) is None}
            return {**first.attributes, **fixed}
        contents = torch_modules.contents_of(value)
        return None if contents is None else {**contents.attributes, **contents.arrays}

    def _array(self, array: Any, framework: Framework, name: str) -> str | None:
        """Return the source of an array that the check does not vary."""
        toolkit, usual = toolkit_for(framework), self._example.toolkit
        if (framework.name, framework.on_host) == (usual.framework.name, usual.framework.on_host):
            toolkit = usual  # In a dry run, only this one writes source for a GPU.
        is_readable = toolkit.is_ordinary(array) and not self._runner.lost
        if not is_readable or math.prod(array.shape) > _MOST_ELEMENTS:
            return None
        self._script.imports(toolkit.imports)
        values = self._script.values(f"{name} values", to_host(array))
        source = toolkit.values_source(values, dtype_name(array.dtype))
        return f"torch.nn.Parameter({source})" if toolkit.needs_gradient(array) else source


def _is_container(value: object) -> bool:
    return type(value) in _CONTAINERS or (isinstance(value, tuple) and hasattr(value, "_fields"))


def _attributes(value: Any) -> dict[str, object] | None:
    """Return all that an object of a plain Python class holds. None for any other object."""
    kind: Any = type(value)
    if kind.__new__ is not object.__new__:
        return None
    if hasattr(value, "__dict__"):
        return dict(vars(value))
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    return None
