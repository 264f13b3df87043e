"""Wrap the ops of the watched packages as their modules load, and know each op's names."""

import functools
import inspect
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib.machinery import EXTENSION_SUFFIXES
from types import ModuleType
from typing import Any
from unittest import mock

from ...sources import FRAMEWORKS
from ..records import OpName
from ..source import Import, is_name

# Takes an op, its callable, a function that makes the call, and the arguments. Returns the result.
OnCall = Callable[["CatalogOp", Any, Callable[[], Any], Sequence[Any], Mapping[str, Any]], Any]

_FOREIGN = FRAMEWORKS | sys.stdlib_module_names
# The packages whose callable objects are ops, such as the result of `jax.jit`.
_OP_MAKERS = "jax", "jaxlib", "cupy", "functools"


@dataclass(eq=False)
class CatalogOp:
    """An op, with every name that it has.

    suffix: what follows a name to give the callable, as ".apply" does.
    is_native: whether it is compiled code, whose launches cannot be seen from Python.
    is_class: whether it is a torch module or an `autograd.Function`.
    alias2exported: whether each (module, name) exports it. The first is where it is defined.
    """

    suffix: str = ""
    is_native: bool = False
    is_class: bool = False
    alias2exported: dict[Import, bool] = field(default_factory=dict)

    @property
    def name(self) -> OpName:
        """Its names. A check uses one that is exported, public, its own, and short."""
        home, own = next(iter(self.alias2exported))

        def preference(alias: Import) -> tuple[object, ...]:
            module, name = alias
            is_exported = self.alias2exported[alias]
            is_near = f"{home}.".startswith(f"{module}.")
            return not is_exported, "._" in module, name != own, not is_near, len(module), alias

        best = min(self.alias2exported, key=preference)
        first = best[0], best[1].partition(".")[0]
        is_exported = self.alias2exported[best]
        return OpName(f"{home}:{own}", best[1] + self.suffix, first, is_exported, self.is_class)


class _CallableProxy:
    """Stands for a callable object, and passes on every use but a call."""

    def __init__(self, target: Any, call: Callable[..., Any]) -> None:
        vars(self).update(__wrapped__=target, _gpulimits_call=call)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._gpulimits_call(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("__wrapped__"), name)


def _root(value: object) -> str:
    return str(getattr(value, "__module__", None) or "").partition(".")[0]


def _is_test_module(name: str) -> bool:
    parts = name.split(".")
    return any(each in ("test", "tests", "conftest") or each.startswith("test_") for each in parts)


class Catalog:
    """The ops of some packages. Until `patches` is closed, each call of one goes to `on_call`.

    Attributes:
        _wrap_class: Has the calls of a class watched, and returns its op. None if it is no op.
        _id2entry: For each callable and for its wrapper: itself, the wrapper, and the op.
    """

    def __init__(
        self,
        packages: Collection[str],
        on_call: OnCall,
        wrap_class: Callable[[type], CatalogOp | None],
        patches: ExitStack,
    ) -> None:
        self._packages, self._on_call = packages, on_call
        self._wrap_class, self._patches = wrap_class, patches
        self._id2entry: dict[int, tuple[Any, Any, CatalogOp]] = {}

    def watches(self, module: str) -> bool:
        is_inside = any(f"{module}.".startswith(f"{each}.") for each in self._packages)
        return is_inside and all(map(is_name, module.split("."))) and not _is_test_module(module)

    def add_module(self, name: str) -> None:
        """Wrap the public ops of a module that has just been loaded."""
        module = sys.modules.get(name)
        if not isinstance(module, ModuleType):
            return
        listed = vars(module).get("__all__") or ()
        for key, value in list(vars(module).items()):
            if not is_name(key):
                continue
            if self._is_loose_extension(value):
                for inner in [each for each in vars(value) if not each.startswith("_")]:
                    self._add(value, inner, (name, f"{key}.{inner}"), is_exported=False)
            elif not key.startswith("_"):
                is_exported = hasattr(module, "__path__") or key in listed
                self._add(module, key, (name, key), is_exported=is_exported)

    def _is_loose_extension(self, value: object) -> bool:
        """Whether this is a compiled module outside any package, as `load_inline` makes."""
        if type(value) is not ModuleType:
            return False
        is_compiled = str(vars(value).get("__file__")).endswith(tuple(EXTENSION_SUFFIXES))
        return is_compiled and "." not in value.__name__ and value.__name__ not in _FOREIGN

    def _add(self, owner: ModuleType, key: str, alias: Import, *, is_exported: bool) -> None:
        value = vars(owner)[key]
        if id(value) not in self._id2entry and (wrapped := self._wrap(value)):
            wrapper, op = wrapped
            self._id2entry[id(value)] = self._id2entry[id(wrapper)] = value, wrapper, op
        if entry := self._id2entry.get(id(value)):
            _, wrapper, op = entry
            op.alias2exported[alias] = is_exported
            if wrapper is not value:
                self._patches.enter_context(mock.patch.object(owner, key, wrapper))

    def _wrap(self, value: Any) -> tuple[Any, CatalogOp] | None:
        """Return what to put in the place of a module's attribute, and its op, if it is one."""
        if inspect.isclass(value):
            found = self._wrap_class(value) if self.watches(str(value.__module__)) else None
            return (value, found) if found else None
        op = CatalogOp(is_native=inspect.isbuiltin(value))

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            return self._on_call(op, value, lambda: value(*args, **kwargs), args, kwargs)

        if inspect.isroutine(value) and _root(type(value)) == "builtins":
            # A method goes by its class, as in `op = MyFunction.apply`.
            home = getattr(value.__self__ if inspect.ismethod(value) else value, "__module__", "")
            is_extension = op.is_native and _root(value) and _root(value) not in _FOREIGN
            if is_extension or self.watches(str(home)):
                return functools.wraps(value)(wrapper), op
        elif callable(value) and _root(type(value)) in _OP_MAKERS:
            home = getattr(getattr(value, "func", value), "__module__", "")
            if self.watches(str(home)) or type(value).__name__.endswith("Kernel"):
                return _CallableProxy(value, wrapper), op
        return None

    def import_of(self, value: Any) -> Import | None:
        """Return the import that gives a class or a function. None if it is a test's own."""
        if entry := self._id2entry.get(id(value)):
            name = entry[2].name
            return None if "." in name.expression.removesuffix(entry[2].suffix) else name.source
        home, key = getattr(value, "__module__", None), getattr(value, "__name__", None)
        if not (isinstance(home, str) and isinstance(key, str)):
            return None
        if home == "__main__" or _is_test_module(home) or not is_name(key):
            return None
        parts = home.split(".")
        modules = [".".join(parts[:count]) for count in range(1, len(parts) + 1)]
        found = (each for each in modules if getattr(sys.modules.get(each), key, None) is value)
        return next(((each, key) for each in found), None)
