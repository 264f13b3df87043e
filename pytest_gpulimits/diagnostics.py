"""Point a compiler's message at the file and line where the user wrote the kernel."""

import inspect
import itertools
import linecache
import re
from pathlib import PurePath

from .sources import short_path

# The name under which compilers see the caller's source.
SOURCE_NAME = "kernel.cu"


def relocate(message: str, source: str) -> str:
    """Return a compiler's `message` with its locations changed to those in the user's file.

    This works if `source` is a string literal in a module on the call stack, with or without some
    `#define` lines put before it. Otherwise the message is returned unchanged.
    """
    whole = _unindented(source)
    literal = re.sub(r"\A(?:#define .*\n)+", "", whole)
    for wanted, caller in itertools.product([whole, literal], inspect.stack(context=0)):
        text = _unindented("".join(linecache.getlines(caller.filename)))
        if wanted.strip() and wanted in text:
            break
    else:
        return message
    added = whole.count("\n") - wanted.count("\n")
    lines_above = text.count("\n", 0, text.index(wanted)) - added

    def moved(match: re.Match[str]) -> str:
        line = int(match[1] or match[2])
        return f"{short_path(caller.filename)}:{lines_above + line}" if line > added else match[0]

    # GCC and Clang write kernel.cu:3, and NVRTC writes kernel.cu(3).
    place = rf"(?<![\w/])(?:\./)?{re.escape(SOURCE_NAME)}(?::(\d+)|\((\d+)\))"
    return re.sub(place, moved, message)


def source_lines(source: str) -> dict[str, str]:
    """Return the text of each line by its "file:number", following `#line` directives."""
    texts, file, number = {}, SOURCE_NAME, 1
    for text in source.split("\n"):
        if directive := re.match(r'\s*#\s*line\s+(\d+)(?:\s+"(.*)")?', text):
            file, number = directive[2] or file, int(directive[1])
        else:
            texts[f"{PurePath(file)}:{number}"] = text.strip()
            number += 1
    return texts


def _unindented(text: str) -> str:
    """Strip each line's indentation, so that a literal is found even after textwrap.dedent."""
    return re.sub(r"^[ \t]+", "", text, flags=re.M)
