"""Call `nn.Module`s with other parameters and buffers than their own, and leave them unchanged."""

import sys
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

from ..protocol import Array
from .numpy import ModuleContents

_REGISTRIES = "_parameters", "_buffers", "_modules", "_non_persistent_buffers_set"


def contents_of(module: Any) -> ModuleContents | None:
    """Return what a module holds beyond what a new `nn.Module` does. None if it is no module."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(module, torch.nn.Module):
        return None
    usual = vars(torch.nn.Module())
    attributes = {
        name: value
        for name, value in vars(module).items()
        if name not in _REGISTRIES and (name not in usual or value != usual[name])
    }
    return ModuleContents(attributes | module._modules, module._parameters | module._buffers)


class TorchModules:
    """The state of some modules. See `ModuleState` for the methods.

    Attributes:
        _holder: A module that has them all as children, so that a shared tensor is listed once.
        _name2path: Where each array lies in `_holder`, as in "0.norm.weight".
        _id2contents: What each module held at first. A call may change that, as with a cache.
    """

    def __init__(self, torch: Any, name2module: Mapping[str, Any]) -> None:
        self._torch = torch
        methods = {"forward": lambda holder, function: function()}
        self._holder = type("Holder", (torch.nn.ModuleList,), methods)(name2module.values())
        self._name2path: dict[str, str] = {}
        self.name2array: dict[str, Array] = {}
        self._id2contents = {id(each): contents_of(each) for each in self._holder.modules()}
        names = list(name2module)
        for path, array in chain(self._holder.named_parameters(), self._holder.named_buffers()):
            number, _, rest = path.partition(".")
            name = f"{names[int(number)]}.{rest}"
            self._name2path[name], self.name2array[name] = path, array

    @classmethod
    def among(cls, torch: Any, name2value: Mapping[str, object]) -> "TorchModules | None":
        """A scripted module is left out, as torch cannot swap its state."""
        name2module = {
            name: value
            for name, value in name2value.items()
            if isinstance(value, torch.nn.Module)
            and not any(isinstance(each, torch.jit.ScriptModule) for each in value.modules())
        }
        return cls(torch, name2module) if name2module else None

    def call(self, name2array: Mapping[str, Array], function: Callable[[], Any]) -> Any:
        path2array = {self._name2path[name]: array for name, array in name2array.items()}
        return self._torch.func.functional_call(self._holder, path2array, (function,))

    def first_contents(self, module: object) -> ModuleContents | None:
        return self._id2contents.get(id(module))

    def source(self, name: str, variable: str, variable_of: Callable[[object], str]) -> list[str]:
        """Like `call`, this keeps a parameter among `parameters()`, in each module that has it."""
        lines = []
        for path, module in self._holder.named_modules():
            number, _, inner = path.partition(".")
            for registry in "_parameters", "_buffers":
                for key, array in getattr(module, registry).items():
                    if array is self.name2array[name]:
                        owner = variable_of(self._holder[int(number)])
                        owner += f".get_submodule({inner!r})" if inner else ""
                        lines.append(f"{owner}.{registry}[{key!r}] = {variable}")
        return lines
