"""Find the source of a lambda or a nested function, and the values of the names that it uses."""

import ast
import dis
import linecache
import textwrap
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import NamedTuple

from .importing import is_name

_Node = ast.Lambda | ast.FunctionDef


class Closure(NamedTuple):
    """`body` is that of a function which takes `name2value`, and returns the closure."""

    body: str
    name2value: dict[str, object]


def closure_of(function: FunctionType) -> Closure | None:
    """Return None if its source cannot be found, or it assigns to a global variable."""
    code, node = function.__code__, _node_of(function.__code__)
    if node is None or any(isinstance(each, ast.Global) for each in ast.walk(node)):
        return None
    names = [name for name in _global_names(code) if is_name(name)]
    name2value = {
        name: function.__globals__[name] for name in names if name in function.__globals__
    }
    try:
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            name2value[name] = cell.cell_contents
    except ValueError:  # A variable that has not been assigned.
        return None
    name2value |= _take_defaults(node.args, function)
    if isinstance(node, ast.Lambda):
        return Closure(f"    return {ast.unparse(node)}", name2value)
    node.decorator_list, node.returns = [], None
    return Closure(textwrap.indent(f"{ast.unparse(node)}\nreturn {node.name}", "    "), name2value)


def _node_of(code: CodeType) -> _Node | None:
    """Lambdas on one line are told apart by their parameters alone."""
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return None
    parameters = code.co_varnames[: code.co_argcount]
    found = [
        node
        for node in ast.walk(tree)
        if isinstance(node, _Node)
        and [*getattr(node, "decorator_list", []), node][0].lineno == code.co_firstlineno
        and getattr(node, "name", "<lambda>") == code.co_name
        and tuple(each.arg for each in [*node.args.posonlyargs, *node.args.args]) == parameters
    ]
    return found[0] if len(found) == 1 else None


def _global_names(code: CodeType) -> Iterator[str]:
    for each in dis.get_instructions(code):
        if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield each.argval
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_names(inner)


def _take_defaults(arguments: ast.arguments, function: FunctionType) -> dict[str, object]:
    """Drop the annotations, and put a name in the place of each default. Return their values."""
    for each in ast.walk(arguments):
        if isinstance(each, ast.arg):
            each.annotation = None
    name2value: dict[str, object] = {}

    def named(value: object) -> ast.expr:
        name2value[name := f"default_{len(name2value)}"] = value
        return ast.Name(name)

    given = function.__kwdefaults__ or {}
    arguments.defaults = [named(each) for each in function.__defaults__ or ()]
    arguments.kw_defaults = [
        named(given[each.arg]) if each.arg in given else None for each in arguments.kwonlyargs
    ]
    return name2value
