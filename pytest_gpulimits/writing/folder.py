"""Add checks to their folder. What is there already belongs to the user, and is never changed.

`written.json` lists the checks that have been written, so that none is written twice, and one
that the user has deleted from its file stays deleted.
"""

import ast
import base64
import itertools
import json
import pkgutil
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..exceptions import InputError
from ..report.writing import write_whole
from . import choosing, source
from .records import SAVED, ExampleCall
from .source import Import

INDEX, VERSION = "written.json", 1
_DOCSTRING = (
    '"""Checks of {}.\n\n--gpu-write-checks adds to this file, and keeps your edits.\n"""\n'
)
_NO_KERNELS = "it launches no kernel of the library's own"
_INNER = "It is not exported, so it may rely on its callers for contiguous arrays."


class WrittenCheck(NamedTuple):
    """An entry of the index. `op` and `options` are those of its `ExampleCall`."""

    op: str
    options: Sequence[str]
    file: str
    test: str


class FolderUpdate(NamedTuple):
    """What a run has done to the folder.

    kept: the checks that had been written before.
    op2reason: why each op that the tests called has no check.
    gone: the ops that have a check, and that their module no longer has.
    has_failed: whether a file could not be added to.
    """

    added: list[WrittenCheck]
    kept: list[WrittenCheck]
    op2reason: dict[str, str]
    gone: list[str]
    has_failed: bool


def read_index(folder: Path) -> list[WrittenCheck]:
    """Return the checks that have been written, but for those whose whole file is deleted."""
    path = folder / INDEX
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a directory; name another with --gpu-checks-dir")
    if not path.exists():
        return []
    try:
        index = json.loads(path.read_bytes())
        if (version := index["version"]) == VERSION:
            checks = [WrittenCheck(**each) for each in index["checks"]]
            return [each for each in checks if (folder / each.file).exists()]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"cannot read {path}: {error!r}; restore it, or write to another --gpu-checks-dir"
        ) from None
    raise InputError(
        f"{path} has format version {version!r}, and this release reads version {VERSION}; "
        "upgrade pytest-gpulimits"
    )


def update(
    folder: Path,
    packages: Collection[str],
    calls: Collection[ExampleCall],
    op2reason: Mapping[str, str],
) -> FolderUpdate:
    """Write checks for the best of these calls. `op2reason` has the ops that could not be."""
    kept, usable = read_index(folder), choosing.with_kernels(calls)
    reasons = {each.op.id: _NO_KERNELS for each in calls} | dict(op2reason)
    op2options, file2calls = defaultdict(list), defaultdict(list)
    for check in kept:
        op2options[check.op].append(check.options)
    for each in choosing.choose_examples(usable, op2options):
        file2calls[f"test_{source.new_name(each.op.module, ())}.py"].append(each)
    exporting, added = choosing.exporting_packages(usable), list[WrittenCheck]()
    op2error: dict[str, str] = {}
    for name, chosen in file2calls.items():
        try:
            added += _add_to_file(folder / name, chosen, kept, packages, exporting)
        except InputError as error:
            op2error |= {each.op.id: str(error) for each in chosen}
    checked = {each.op for each in [*kept, *added]}
    left_out = {op: why for op, why in sorted(reasons.items()) if op not in checked}
    left_out |= op2error
    if kept or added or left_out:
        checks = [each._asdict() for each in sorted([*kept, *added], key=lambda each: each[2:])]
        index = {"version": VERSION, "not_written": left_out, "checks": checks}
        write_whole(folder / INDEX, json.dumps(index, indent=1) + "\n")
    unseen = {each.op for each in kept if _is_still_there(folder, each)} - set(reasons)
    return FolderUpdate(added, kept, left_out, sorted(filter(_is_gone, unseen)), bool(op2error))


def _is_still_there(folder: Path, check: WrittenCheck) -> bool:
    return f"def {check.test}(".encode() in (folder / check.file).read_bytes()


def _is_gone(op: str) -> bool:
    module, _, name = op.partition(":")
    try:
        pkgutil.resolve_name(f"{module}:")
        pkgutil.resolve_name(name.replace(".", ":", 1) if name.startswith("torch.ops.") else op)
    except ModuleNotFoundError as error:  # It may only lack a package that it needs.
        return f"{module}.".startswith(f"{error.name}.")
    except Exception as error:
        return isinstance(error, AttributeError)
    return False


def _add_to_file(
    path: Path,
    calls: Sequence[ExampleCall],
    kept: Sequence[WrittenCheck],
    packages: Collection[str],
    exporting: Collection[str],
) -> list[WrittenCheck]:
    try:
        is_new = not path.exists()
        text = _DOCSTRING.format(calls[0].op.module) if is_new else path.read_bytes().decode()
        tree = ast.parse(text)
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot add to {path.name}: {error}; mend it, and write again") from None
    newline = "\r\n" if "\r\n" in text else "\n"
    imports = {("pytest_gpulimits", "SavedArrays"), *(i for each in calls for i in each.imports)}
    text = _with_imports(text.replace(newline, "\n"), tree, imports, packages)
    taken = {*re.findall(r"\w+", text), *(each.test for each in kept if each.file == path.name)}
    checks = []
    for call in calls:
        op = call.op.expression.removeprefix("torch.ops.").removesuffix(".apply")
        stem = source.new_name(op.lower(), ())
        test = next(name for n in itertools.count(1) if (name := f"test_{stem}_{n}") not in taken)
        taken.add(test)
        data = _write_data(path.parent, test.removeprefix("test_"), base64.b64decode(call.data))
        is_inner = choosing.is_inner(call, exporting)
        text = f"{text.rstrip()}\n\n\n{_test_function(test, call, data, is_inner=is_inner)}"
        checks.append(WrittenCheck(call.op.id, call.options, path.name, test))
    write_whole(path, text.replace("\n", newline))
    return checks


def _write_data(folder: Path, stem: str, content: bytes) -> str:
    """Write a data file under a name that no other has, and return its path from `folder`."""
    names = (f"data/{stem}{f'-{n}' if n > 1 else ''}.npz" for n in itertools.count(1))
    name = next(
        n for n in names if not (folder / n).exists() or (folder / n).read_bytes() == content
    )
    write_whole(folder / name, content.decode("latin-1"), "latin-1")
    return name


def _test_function(name: str, call: ExampleCall, data: str, *, is_inner: bool) -> str:
    arguments = list(map(source.from_plain, call.arguments))
    lines = [f"def {name}(gpu_check):", source.comment(f"From {call.test}")]
    if len(lines[0]) > source.WIDTH:
        lines[:1] = source.lines(source.Brackets(f"def {name}(", ["gpu_check"], "):"), "")
    lines += source.lines(source.call(f"{SAVED} = SavedArrays", ["__file__", source.string(data)]))
    lines += call.setup
    if is_inner:
        lines.append(source.comment(_INNER))
        arguments.append('skip="strides"')
    indent = source.INDENT
    if call.context:
        lines.append(f"{indent}with {call.context}:")
        indent += source.INDENT
    lines += source.lines(source.call("gpu_check.limits", arguments), indent)
    return "".join(f"{line}\n" for line in lines)


def _is_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _with_imports(
    text: str, tree: ast.Module, wanted: Collection[Import], packages: Collection[str]
) -> str:
    """Return the file's text with these imports too. Those that the user has edited stay as is."""
    name2module = {name: module for module, name in source.imports_of(tree.body) if name}
    missing = set(wanted) - source.imports_of(tree.body)
    for module, name in sorted(missing):
        if name and name2module.setdefault(name, module) != module:
            raise InputError(f"its file already imports another {name}, from {name2module[name]}")
    if not missing:
        return text
    first = 0 if ast.get_docstring(tree) is None else 1
    leading = list(itertools.takewhile(_is_import, tree.body[first:]))
    head = tree.body[: first + len(leading)]
    lines = [f"{line}\n" for line in text.split("\n")]
    end = (head[-1].end_lineno or 0) if head else 0
    start, present = leading[0].lineno - 1 if leading else end, source.imports_of(leading)
    if not leading:
        block = f"\n{source.import_block(missing, packages)}"
    elif "".join(lines[start:end]) == source.import_block(present, packages):
        block = source.import_block(present | missing, packages)
    else:
        start, block = end, f"\n# isort: split\n{source.import_block(missing, packages)}"
    return "".join([*lines[:start], block, *lines[end:]])
