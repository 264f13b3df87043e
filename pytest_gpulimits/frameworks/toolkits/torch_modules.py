"""Call `nn.Module`s with other parameters and buffers than their own, and leave them unchanged."""

from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

from ..protocol import Array


class TorchModules:
    """The state of some modules. See `ModuleState` for the methods.

    Attributes:
        _holder: A module that has them all as children, so that a shared tensor is listed once.
        _name2path: Where each array lies in `_holder`, as in "0.norm.weight".
    """

    def __init__(self, torch: Any, name2module: Mapping[str, Any]) -> None:
        self._torch = torch
        methods = {"forward": lambda holder, function: function()}
        self._holder = type("Holder", (torch.nn.ModuleList,), methods)(name2module.values())
        self._name2path: dict[str, str] = {}
        self.name2array: dict[str, Array] = {}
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

    def source(self, name: str, variable: str, variable_of: Callable[[object], str]) -> list[str]:
        number, *inner, attribute = self._name2path[name].split(".")
        owner = variable_of(self._holder[int(number)])
        if inner:
            owner += f".get_submodule({'.'.join(inner)!r})"
        return [f"delattr({owner}, {attribute!r})", f"setattr({owner}, {attribute!r}, {variable})"]
