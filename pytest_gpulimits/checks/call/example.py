"""The example call: an op and its arguments, as every probe sees them."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

import numpy as np

from ... import frameworks
from ...exceptions import InputError, is_explained
from ...frameworks import framework_of, to_host, wait_for
from ...frameworks.protocol import Array, Framework
from ...frameworks.toolkits import Toolkit, toolkit_for
from ...frameworks.toolkits.numpy import ModuleState
from . import nesting
from .argument import Argument

__tracebackhide__ = is_explained

RESULT = "result"  # What messages call the op's return value.
_SAMPLE_ELEMENTS = 2**20


class Call(NamedTuple):
    """A call as the user gave it. `reference` is a plain function of the same arguments."""

    op: Callable[..., Any]
    args: Sequence[object]
    kwargs: Mapping[str, object]
    reference: Callable[..., Any] | None = None

    @property
    def name(self) -> str:
        """The op's name. A method, such as `apply` or `forward`, goes by its class's."""
        op = getattr(self.op, "func", self.op)  # Of a `functools.partial`.
        owner = getattr(op, "__self__", None)
        if owner is not None and not inspect.ismodule(owner):
            op = owner
        return str(getattr(op, "__name__", type(op).__name__))

    def leaves(self) -> Iterator[tuple[str, Any]]:
        """Yield all in the arguments that is not a container, with its name."""
        names = _parameter_names(self.op, len(self.args))
        for name, value in [*zip(names, self.args, strict=True), *self.kwargs.items()]:
            yield from nesting.leaves(value, f"{name}_" if name == RESULT else name)

    def on_its_gpu(self, *, on_host: bool) -> AbstractContextManager[object]:
        """Within the block, the GPU of the first array is the current one."""
        for _, leaf in self.leaves():
            if framework := _framework_here(leaf, on_host):
                return toolkit_for(framework).on_device_of(leaf)
        where = "the host, as the device is emulated" if on_host else "the GPU"
        raise InputError(
            f"no argument of the op is an array on {where}; give the op and then its arrays, "
            "as in gpu_check.limits(op, x, weight)"
        )


class Example:
    """A call, with our own copies of its arrays.

    Attributes:
        arguments: The arrays on the device: the positional ones, the keywords, and then the state
            of any modules. One that is given twice is listed once.
        passed: Those that are not the state of a module.
        name2integer: The arguments that are plain integers, such as sizes.
        hidden: The names of the objects that hold arrays which we cannot vary.
        toolkit: That of the first.
        name2sample: A copy on the host of each one's first values, to be read after a GPU fault.
        modules: The state of the op, if it is a module, and of the modules among its arguments.
        state2number: The place in `arguments` of each array of that state.
    """

    def __init__(self, call: Call, *, on_host: bool) -> None:
        self.call, self._on_host = call, on_host
        self.arguments: list[Argument] = []
        self._id2number: dict[int, int] = {}
        name2leaf = dict(call.leaves())
        self._add_arrays(name2leaf)
        self.passed = list(self.arguments)
        self.name2integer = {name: leaf for name, leaf in name2leaf.items() if _is_integer(leaf)}
        self._leaf_names = [name for name, _ in call.leaves()]
        self.hidden = [name for name, leaf in name2leaf.items() if nesting.hides_array(leaf)]
        self.toolkit = self.arguments[0].toolkit
        self.modules = _module_state({"self": getattr(call.op, "__self__", call.op), **name2leaf})
        self.state2number = self._add_arrays(self.modules.name2array if self.modules else {})
        self.name2sample = {
            each.name: to_host(each.values.reshape(-1)[:_SAMPLE_ELEMENTS])
            for each in self.arguments
        }

    def _add_arrays(self, name2leaf: Mapping[str, Any]) -> dict[str, int]:
        """Add the arrays among these to `arguments`, and return the place of each."""
        name2number = {}
        for name, leaf in name2leaf.items():
            if framework := _framework_here(leaf, self._on_host):
                if id(leaf) not in self._id2number:
                    wait_for(leaf)
                    self._id2number[id(leaf)] = len(self.arguments)
                    self.arguments.append(Argument.of(name, framework, leaf))
                name2number[name] = self._id2number[id(leaf)]
        return name2number

    @property
    def toolkits(self) -> list[Toolkit]:
        """One toolkit for each framework that the arguments use."""
        return list({each.framework.name: each.toolkit for each in self.arguments}.values())

    @property
    def is_mutable(self) -> bool:
        """Whether every array can be laid out in memory of our choice, as JAX's cannot."""
        return all(each.framework.is_mutable for each in self.arguments)

    @property
    def is_torch(self) -> bool:
        return all(each.framework.name == "torch" for each in self.toolkits)

    def number_of(self, leaf: object) -> int | None:
        """Return the place in `arguments` of one of the user's arrays. None for anything else."""
        return self._id2number.get(id(leaf))

    def with_arrays(
        self, arrays: Sequence[Array], seed: int, name2integer: Mapping[str, int]
    ) -> Call:
        """Return the call, with `arrays` in the places of `arguments`, and some other integers.

        Any other array, such as a list of lengths on the host, is copied, as the op may change it.
        A random generator is replaced by one that starts from `seed`.
        """
        toolkits, names = _loaded_toolkits(), iter(self._leaf_names)

        def choose(leaf: Any) -> Any:
            if (name := next(names)) in name2integer:
                return type(leaf)(name2integer[name])
            if (number := self.number_of(leaf)) is not None:
                return arrays[number]
            framework = None if isinstance(leaf, np.generic) else framework_of(leaf)
            if framework:
                return toolkit_for(framework).snapshot(leaf) if framework.is_mutable else leaf
            return next(filter(None, (each.new_generator(leaf, seed) for each in toolkits)), leaf)

        args, kwargs = nesting.replaced([self.call.args, self.call.kwargs], choose)
        return self.call._replace(args=args, kwargs=kwargs)

    def with_state(self, arrays: Sequence[Array], function: Callable[[], Any]) -> Any:
        """Return `function()`, during which the modules hold their part of `arrays`."""
        if self.modules is None:
            return function()
        name2array = {name: arrays[number] for name, number in self.state2number.items()}
        return self.modules.call(name2array, function)


def _is_integer(value: object) -> bool:
    return type(value) is int or isinstance(value, np.integer)


def _framework_here(value: object, on_host: bool) -> Framework | None:
    """Return the framework of an array that is on the device, and that can be rebuilt."""
    framework = framework_of(value)
    if framework and framework.on_host == on_host and toolkit_for(framework).is_ordinary(value):
        return framework
    return None


def _loaded_toolkits() -> list[Toolkit]:
    return [toolkit_for(each) for each in frameworks.loaded()]


def _module_state(name2value: Mapping[str, object]) -> ModuleState | None:
    return next(filter(None, (each.module_state(name2value) for each in _loaded_toolkits())), None)


def _parameter_names(op: Callable[..., Any], count: int) -> list[str]:
    """Return the names of the op's first parameters, with "arg0" and so on where it shows none."""
    names = next(filter(None, (each.parameter_names(op) for each in _loaded_toolkits())), [])
    if not names:
        with suppress(TypeError, ValueError):  # A built-in function may have no signature.
            parameters = inspect.signature(getattr(op, "forward", op)).parameters.values()
            names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
            for each in parameters:  # `*args` is a wrapper's, and says no more than "arg0" does.
                if each.kind is each.VAR_POSITIONAL and each.name != "args":
                    names += [f"{each.name}[{number}]" for number in range(count)]
    return [*names[:count], *(f"arg{number}" for number in range(len(names), count))]
