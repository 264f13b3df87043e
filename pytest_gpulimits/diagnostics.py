"""Point a compiler's message at the file and line where the user wrote the kernel."""

import inspect
import linecache
import re

from .sources import short_path

# The name under which compilers see the caller's source.
SOURCE_NAME = "kernel.cu"


def relocate(message: str, source: str) -> str:
    """Return a compiler's `message` with its locations changed to those in the user's file.

    This works if `source` is a string literal in a module on the call stack. Otherwise the message
    is returned unchanged.
    """
    wanted = _unindented(source)
    for caller in inspect.stack(context=0):
        text = _unindented("".join(linecache.getlines(caller.filename)))
        if wanted.strip() and wanted in text:
            break
    else:
        return message
    lines_above = text.count("\n", 0, text.index(wanted))
    # GCC and Clang write kernel.cu:3, and NVRTC writes kernel.cu(3).
    return re.sub(
        rf"(?<![\w/])(?:\./)?{re.escape(SOURCE_NAME)}(?::(\d+)|\((\d+)\))",
        lambda match: f"{short_path(caller.filename)}:{lines_above + int(match[1] or match[2])}",
        message,
    )


def _unindented(text: str) -> str:
    """Strip each line's indentation, so that a literal is found even after textwrap.dedent."""
    return re.sub(r"^[ \t]+", "", text, flags=re.M)
