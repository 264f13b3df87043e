"""Find the import that gives an object of the check, such as its op, in another process."""

import keyword
import sys
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


class Import(NamedTuple):
    """`path` leads from `module` to the object, as in "Linear.apply". "" is the module."""

    module: str
    path: str

    @property
    def folder(self) -> Path | None:
        """What must be on `sys.path` for the module to be found. None if it is installed."""
        top = self.module.partition(".")[0]
        file = getattr(sys.modules[self.module], "__file__", None)
        if not file or top in sys.stdlib_module_names or _INSTALL_FOLDERS & set(Path(file).parts):
            return None
        return Path(file).parents[self.module.count(".") + (Path(file).stem == "__init__")]


def is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def find(value: object) -> Import | None:
    """Return None for what has no name of its own, such as a function inside a test."""
    if isinstance(value, ModuleType):
        return Import(value.__name__, "") if sys.modules.get(value.__name__) is value else None
    owner = getattr(value, "__self__", None)
    if owner is not None and not isinstance(owner, ModuleType):
        found, name = find(owner), getattr(value, "__name__", "")
        return found._replace(path=f"{found.path}.{name}") if found and name else None
    return next((each for each in _guesses(value) if _gives(each, value)), None)


def _guesses(value: object) -> Iterator[Import]:
    """Yield the object's own names, and then those under which any loaded module holds it."""
    module = getattr(value, "__module__", None) or type(value).__module__
    for name in getattr(value, "__qualname__", None), getattr(value, "__name__", None):
        if isinstance(name, str):
            yield Import(module, name)
    if type(value).__module__ == "torch._ops":
        yield Import("torch", f"ops.{value}")
    holders = [
        Import(module_name, name)
        for module_name, each in list(sys.modules.items())
        if issubclass(type(each), ModuleType)
        for name, held in list(object.__getattribute__(each, "__dict__").items())
        if held is value
    ]
    yield from sorted(holders, key=lambda each: ("._" in f".{each.module}", len(each.module)))


def _gives(guess: Import, value: object) -> bool:
    module, names = sys.modules.get(guess.module), guess.path.split(".")
    if module is None or guess.module == "__main__":
        return False
    if not all(map(is_name, [*guess.module.split("."), *names])):
        return False
    return reduce(lambda owner, name: getattr(owner, name, None), names, module) is value  # type: ignore[arg-type,return-value]
