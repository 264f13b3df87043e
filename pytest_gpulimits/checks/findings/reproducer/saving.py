"""Save a reproducer, and beside it the values that it loads."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .script import Script, shown

SAVED_AS = "the reproducer is saved as"


class Reproducer(NamedTuple):
    """A script that runs from the working directory, and a line that says where a copy of it is."""

    text: str = ""
    notes: tuple[str, ...] = ()


def save(script: Script, body: list[str], folder: Callable[[], Path], name: str) -> Reproducer:
    """The saved copy finds its values beside itself, so the two files can be moved together."""
    stem = re.sub(r"\W+", "_", name).strip("_")
    values = Path(f"{stem}.npz")
    try:
        values = folder() / values
        path = values.with_suffix(".py")
        if script.name2saved:
            np.savez(values, **script.name2saved)  # type: ignore[arg-type]
        beside = '__file__.removesuffix(".py") + ".npz"'
        path.write_text(script.text(body, beside) + "\n", encoding="utf-8")
        note = f"{SAVED_AS} {shown(path)}"
    except OSError as error:
        note = f"the reproducer could not be saved ({error}); choose a folder with -o cache_dir="
    return Reproducer(script.text(body, repr(shown(values))), (note,))
