"""The top of a reproducer: its imports, the helpers that it uses, and the values of its arrays."""

import builtins
import keyword
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...call.axis_sets import listed
from . import importing

# A larger array goes in the file of values. Integers get more room, as they are short.
_LITERAL_FLOATS, _LITERAL_INTEGERS = 32, 256
_RESERVED = {
    *("op", "reference", "result", "data", "got", "expected", "sound", "failing", "ends", "late"),
    *("graph", "stream", "zones", "check", "host", "check_slopes", "guarded", "poisoned"),
    *("steered", "Alias", "mock", "sys", "functools", "numpy", "torch", "cupy", "jnp", "triton"),
    *(
        "new_module",
        "new_object",
        "warm_up",
        "with_configurations",
        "fenced",
        "Fence",
        "Pages",
        "ctypes",
        "weakref",
    ),
    *("driver", "TorchDispatchMode", "tree_map_only", "zone", "value", "has_nan", "ALIGNMENT"),
}


def shown(path: Path) -> str:
    """Return a path from the working directory, if it lies in that."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


class Script:
    """Collects what the functions of a script refer to, as they are written.

    Attributes:
        name2saved: The arrays that are too large to write out, by their variables.
    """

    def __init__(self) -> None:
        self.name2saved: dict[str, NDArray[Any]] = {}
        self._imports = {"import numpy"}
        self._folders: list[str] = []
        self._own_imports: list[str] = []
        self._helpers: list[str] = []
        self._definitions: list[str] = []
        self._key2variable: dict[object, str] = {}
        self._id2object: dict[int, tuple[object, str]] = {}  # Holding one keeps its id its own.
        self._supplied: list[str] = []

    def variable(self, name: str, key: object = None) -> str:
        """Return a variable like `name`. It is the same for the same `key`, by default the name."""
        key = name if key is None else key
        if key not in self._key2variable:
            word = re.sub(r"\W+", "_", name).strip("_")
            word = word if word.isidentifier() else f"array_{word}"
            taken = {*self._key2variable.values(), *_RESERVED, *vars(builtins), *keyword.kwlist}
            self._key2variable[key] = next(
                each
                for each in [word, *(f"{word}_{n}" for n in range(2, len(taken)))]
                if each not in taken
            )
        return self._key2variable[key]

    def imports(self, statements: str) -> None:
        self._imports.update(statements.splitlines())

    def define(self, helper: str) -> None:
        """Add the source of a helper, unless the script has it."""
        if helper.strip() not in self._helpers:
            self._helpers.append(helper.strip())

    def variable_of(self, value: object) -> str | None:
        """Return the variable of an object that has been imported or assigned."""
        return self._id2object.get(id(value), (None, None))[1]

    def import_as(self, value: object, found: importing.Import, variable: str) -> str:
        """Import an object as that variable, and return the variable."""
        self._id2object[id(value)] = value, variable
        if found.folder and shown(found.folder) not in self._folders:
            self._folders.append(shown(found.folder))
        if not found.path:
            self._own_imports.append(f"import {found.module} as {variable}")
        elif "." in found.path:
            self._own_imports.append(f"import {found.module}")
            self._definitions.append(f"{variable} = {found.module}.{found.path}")
        else:
            renaming = "" if found.path == variable else f" as {variable}"
            self._own_imports.append(f"from {found.module} import {found.path}{renaming}")
        return variable

    def assign(self, value: object, variable: str, expression: str | None) -> str:
        """Define an object's variable, and return it. With no expression, the user is asked."""
        self._id2object[id(value)] = value, variable
        if expression is None:
            self._supplied.append(variable)
        else:
            self._definitions.append(f"{variable} = {expression}")
        return variable

    def values(self, name: str, values: NDArray[Any]) -> str:
        """Return the variable of a NumPy array with these values."""
        values = _compact(values)
        key = name, values.shape, values.tobytes()
        if key not in self._key2variable:
            variable = self.variable(name, key)
            self._definitions.append(f"{variable} = {self._expression(variable, values)}")
        return self._key2variable[key]

    def _expression(self, variable: str, values: NDArray[Any]) -> str:
        most = _LITERAL_FLOATS if values.dtype.kind in "fc" else _LITERAL_INTEGERS
        if not values.size:
            return f"numpy.zeros({values.shape})"
        if values.dtype.kind in "iu" and np.array_equal(values, np.arange(values.size)):
            return f"numpy.arange({values.size})"
        if values.size > most or not np.isfinite(values).all():
            self.name2saved[variable] = values
            return f"data[{variable!r}]"
        if values.dtype == np.float32:  # Its text has no more digits than it needs.
            values = values.astype(str).astype(np.float64)
        return f"numpy.array({values.tolist()!r})"

    def text(self, body: list[str], data_path: str) -> str:
        """Return the whole script. `data_path` is an expression for the file of values."""
        imports = {*self._imports, *(["import sys"] if self._folders else [])}
        top = sorted(imports, key=lambda each: (each.startswith("from"), each))
        top += [f"sys.path.insert(0, {each!r})" for each in self._folders]
        top += dict.fromkeys(self._own_imports)
        if self._supplied:
            top.append(f"# Supply {listed(self._supplied)}, as in the check.")
        loading = [f"data = dict(numpy.load({data_path}))"] if self.name2saved else []
        parts = "\n".join(top), *self._helpers, "\n".join([*loading, *self._definitions]), *body
        return "\n\n".join(filter(None, parts))


def _compact(values: NDArray[Any]) -> NDArray[Any]:
    """Return the values in row-major order, as float32 if that holds them exactly."""
    values = np.array(values, order="C")
    if values.dtype != np.float64:
        return values
    with np.errstate(all="ignore"):
        narrow = values.astype(np.float32)
    return narrow if np.array_equal(narrow, values, equal_nan=True) else values
