"""Lay out Python code as ruff's formatter does, so that the written files pass it."""

import ast
import json
import keyword
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

WIDTH = 88  # ruff's default. Under a larger limit, a trailing comma keeps these lines as they are.
INDENT = "    "

Import = tuple[str, str]  # A module, and a name to import from it. "" imports the module itself.


class Brackets(NamedTuple):
    """A call or a container. It takes one line if it fits, and else a line for each item."""

    opening: str
    items: "Sequence[Code]"
    closing: str
    is_tuple: bool = False


Code = str | Brackets


def prefixed(prefix: str, code: Code) -> Code:
    return prefix + code if isinstance(code, str) else code._replace(opening=prefix + code.opening)


def from_plain(code: Any) -> Code:
    """Return the code that has become plain tuples on its way from another process."""
    if isinstance(code, str):
        return code
    opening, items, *rest = code
    return Brackets(opening, list(map(from_plain, items)), *rest)


def call(function: str, items: Sequence[Code]) -> Brackets:
    return Brackets(f"{function}(", items, ")")


def tuple_of(items: Sequence[Code]) -> Brackets:
    return Brackets("(", items, ")", is_tuple=True)


def flat(code: Code) -> str:
    if isinstance(code, str):
        return code
    comma = "," if code.is_tuple and len(code.items) == 1 else ""
    return f"{code.opening}{', '.join(map(flat, code.items))}{comma}{code.closing}"


def lines(code: Code, indent: str = INDENT, end: str = "") -> Iterator[str]:
    line = f"{indent}{flat(code)}{end}"
    if isinstance(code, str) or len(line) <= WIDTH or not code.items:
        yield line
        return
    yield indent + code.opening
    for item in code.items:
        yield from lines(item, indent + INDENT, ",")
    yield f"{indent}{code.closing}{end}"


def string(text: str) -> str:
    """Return a literal in ASCII, in double quotes unless those need more escapes."""
    quote = "'" if text.count('"') > text.count("'") else '"'
    escaped = text.encode("unicode_escape").decode().replace(quote, f"\\{quote}")
    return f"{quote}{escaped}{quote}"


def number(value: float) -> str:
    text = repr(value)
    return f'float("{text}")' if text in ("inf", "-inf", "nan") else text.replace("e+", "e")


def comment(text: str) -> str:
    """Return a comment of one line, whatever characters the text has."""
    line = f"{INDENT}# {json.dumps(text)[1:-1].replace('#', '')}"
    return line.rstrip() if len(line) <= WIDTH else f"{line[: WIDTH - 3]}..."


def is_name(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def new_name(wanted: str, taken: Collection[str]) -> str:
    """Return a variable's name that is like `wanted`, and not yet taken."""
    base = re.sub(r"\W+", "_", wanted, flags=re.ASCII).strip("_") or "value"
    if base[0].isdigit():
        base = f"value_{base}"
    if keyword.iskeyword(base) or base in ("l", "I", "O"):  # Linters take these for digits.
        base += "_"
    candidates = [base, *(f"{base}_{n}" for n in range(2, len(taken) + 3))]
    return next(each for each in candidates if each not in taken)


def import_block(imports: Iterable[Import], packages: Collection[str]) -> str:
    """Return the statements for these imports: Python's own, other libraries', then `packages`'."""
    roots = {each.partition(".")[0] for each in packages}
    section2imports = defaultdict(set)
    for module, name in imports:
        root = module.partition(".")[0]
        section = 0 if root in sys.stdlib_module_names else 2 if root in roots else 1
        section2imports[section].add((module, name))
    # The package is imported whole only so that it registers its operators.
    notes = "", "", "  # noqa: F401"
    parts = [_statements(section2imports[section], note) for section, note in enumerate(notes)]
    # A sorter may take the package for the project's own or for a library. This suits both.
    rest = "\n# isort: split\n".join(filter(None, parts[1:]))
    return "\n".join(filter(None, [parts[0], rest]))


def _statements(imports: Collection[Import], note: str) -> str:
    found = [f"import {module}{note}" for module, name in sorted(imports) if not name]
    for module in sorted({module for module, name in imports if name}, key=_natural):
        names = [name for source, name in imports if source == module and name]
        # isort's order: constants, classes, and then functions.
        names.sort(key=lambda name: (not name.isupper(), not name[0].isupper(), _natural(name)))
        line = f"from {module} import {', '.join(names)}"
        broken = Brackets(f"from {module} import (", names, ")")
        found += [line] if len(line) <= WIDTH else lines(broken, "")
    return "".join(f"{line}\n" for line in found)


def _natural(name: str) -> str:
    """Return a key that sorts names with no regard to case, and numbers by their value."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.lower())


def imports_of(statements: Iterable[ast.stmt]) -> set[Import]:
    """Return what these statements import under its own name."""
    return {
        (each.module or "", alias.name) if isinstance(each, ast.ImportFrom) else (alias.name, "")
        for each in statements
        if isinstance(each, ast.Import | ast.ImportFrom)
        for alias in each.names
        if not alias.asname
    }
