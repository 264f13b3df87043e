"""Act as soon as a framework has been imported, before the importing code can use it."""

import importlib.util
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Finder:
    """Finds no module itself, but adds a call to the loader that the other finders give."""

    def __init__(self, wanted: Callable[[str], bool], imported: Callable[[str], None]) -> None:
        self._wanted, self._imported = wanted, imported
        self._searching: set[str] = set()

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name in self._searching or not self._wanted(name):
            return None
        self._searching.add(name)  # So that the search below passes us by.
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.remove(name)
        if spec and spec.loader:
            loader: Any = spec.loader
            usual = loader.exec_module

            def exec_module(module: ModuleType) -> None:
                vars(loader).pop("exec_module", None)  # Another finder may have removed it.
                usual(module)
                self._imported(name)

            loader.exec_module = exec_module
        return spec


def on_import(
    names: Collection[str], imported: Callable[[str], None]
) -> AbstractContextManager[None]:
    """Call `imported` with each name whose module is loaded, now or later within the block."""
    return on_imports(lambda name: name in names, imported)


@contextmanager
def on_imports(wanted: Callable[[str], bool], imported: Callable[[str], None]) -> Iterator[None]:
    """Do as `on_import` does, for each module whose name is `wanted`."""
    loaded = [name for name in list(sys.modules) if wanted(name)]
    for name in loaded:
        if sys.modules.get(name):
            imported(name)
    finder = _Finder(lambda name: wanted(name) and name not in loaded, imported)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        if finder in sys.meta_path:
            sys.meta_path.remove(finder)
