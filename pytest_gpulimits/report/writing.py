"""Write a file whole or not at all."""

import os
from pathlib import Path

from ..exceptions import InputError


def write_whole(path: Path, text: str) -> None:
    """Make the parent directories too. A failure or an interruption leaves the old file."""
    data = text.encode()
    try:
        if path.exists() and not path.is_file():  # A pipe, or /dev/stdout, must not be replaced.
            path.write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}; name a file in a directory that you can write"
        ) from None


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".gpulimits-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
