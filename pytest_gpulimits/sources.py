"""Find the user's line in a Python stack, and name a source file as its maintainer would."""

import ast
import linecache
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from types import FrameType
from typing import NamedTuple

FRAMEWORKS = {"pytest_gpulimits", "numpy", "torch", "triton", "cupy", "cupyx", "jax", "jaxlib"}
_INSTALL_FOLDERS = "site-packages", "dist-packages"
_TRITON_LAUNCHER = "triton.runtime."


class StackLine(NamedTuple):
    """One frame of a Python stack."""

    path: str
    line: int
    function: str
    module: str

    @classmethod
    def of(cls, frame: FrameType, line: int) -> "StackLine":
        code = frame.f_code
        return cls(code.co_filename, line, code.co_name, frame.f_globals.get("__name__", ""))


class Site(NamedTuple):
    """The line of a kernel or a function at which a run went wrong.

    - `function`: the name of that kernel or function.
    - `place`: the file and the line's number, as messages give them.
    - `text`: the line's source.
    - `is_portable`: whether every device would name this line. Only the emulator does for CUDA C++.
    - `statement`: in Python, the whole statement there, with no comment and in one standard layout.
    - `overflows`: whether an integer wraps there.
    """

    function: str
    place: str
    text: str
    is_portable: bool = True
    statement: str = ""
    overflows: bool = False

    @classmethod
    def in_python(cls, function: str, path: str, line: int) -> "Site":
        text = linecache.getline(path, line).strip()
        statement = _statement_at("".join(linecache.getlines(path)), line)
        return cls(function, f"{short_path(path)}:{line}", text, statement=statement)


@lru_cache(maxsize=64)
def _statement_at(source: str, line: int) -> str:
    """Return the simple statement that spans a line, or the head of a loop or a branch, or ""."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # The file has changed since it was imported.
        return ""
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt):
            head = getattr(node, "test", getattr(node, "iter", None))
            part = head if hasattr(node, "body") else node
            if part and part.lineno <= line <= (part.end_lineno or 0):
                return ast.unparse(part)
    return ""


def stack_from(innermost: FrameType | None) -> Iterator[StackLine]:
    """Yield the frame and its callers."""
    frame = innermost
    while frame:
        yield StackLine.of(frame, frame.f_lineno)
        frame = frame.f_back


def is_framework(module: str) -> bool:
    """Whether the module is of an array library, of Triton or of this plugin."""
    return module.partition(".")[0] in FRAMEWORKS


def is_plumbing(module: str) -> bool:
    """Whether the module is of a framework or of Python's own library."""
    return is_framework(module) or module.partition(".")[0] in sys.stdlib_module_names


def users_line(stack: Iterable[StackLine]) -> StackLine | None:
    """Return the innermost line that is not plumbing, of a stack that has its innermost first.

    Whatever Triton's launcher calls is plumbing too, such as a library's subclass of its autotuner.
    """
    found = None
    for each in stack:
        if each.module.startswith(_TRITON_LAUNCHER):
            found = None
        elif found is None and not is_plumbing(each.module):
            found = each
    return found


def is_installed(path: str) -> bool:
    """Whether the file is an installed package's, in this environment or one that it sees."""
    return any(part in _INSTALL_FOLDERS for part in Path(path).parts)


def module_at(path: str) -> str:
    """Return the name under which a file is imported."""
    return ".".join(_within_package(path).with_suffix("").parts)


def short_path(path: str) -> str:
    """Return a path relative to the working directory, or else to the top of its package."""
    file, here = Path(path), Path.cwd()
    if not file.is_absolute():
        return path
    if file.is_relative_to(here) and not is_installed(path):
        return str(file.relative_to(here))
    inside = _within_package(path)
    return str(inside) if is_installed(path) or len(inside.parts) > 1 else path


@lru_cache(maxsize=1024)
def _within_package(path: str) -> Path:
    file = Path(path)
    top = next((each for each in file.parents if each.name in _INSTALL_FOLDERS), None)
    if top is None:
        outside = (each for each in file.parents if not (each / "__init__.py").exists())
        top = next(outside, file.parent)
    return file.relative_to(top)
