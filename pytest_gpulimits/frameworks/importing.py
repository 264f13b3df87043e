"""Act as soon as a framework has been imported, before the importing code can use it."""

import importlib.util
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Finder:
    """Finds no module itself, but adds a call to the loader that the other finders give."""

    def __init__(self, names: Collection[str], imported: Callable[[str], None]) -> None:
        self._names, self._imported = set(names), imported

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._names:
            return None
        self._names.remove(name)  # So that the search below passes us by.
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._names.add(name)
        if spec and spec.loader:
            loader: Any = spec.loader
            usual = loader.exec_module

            def exec_module(module: ModuleType) -> None:
                vars(loader).pop("exec_module", None)  # Another finder may have removed it.
                usual(module)
                self._imported(name)

            loader.exec_module = exec_module
        return spec


@contextmanager
def on_import(names: Collection[str], imported: Callable[[str], None]) -> Iterator[None]:
    """Call `imported` with each name whose module is loaded, now or later within the block."""
    for name in names:
        if sys.modules.get(name):
            imported(name)
    finder = _Finder([name for name in names if name not in sys.modules], imported)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        if finder in sys.meta_path:
            sys.meta_path.remove(finder)
