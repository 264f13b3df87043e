"""Write a file atomically."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from ..exceptions import InputError


def write_whole(path: Path, text: str, encoding: str = "utf-8") -> None:
    """Write `text` to `path`, creating its parent directories, or raise InputError.

    If the write fails or is interrupted, the old file is left as it was. A file that is replaced
    keeps its mode and, where this user may set them, its owner and group.
    """
    data = text.encode(encoding)
    try:
        if (descriptor := descriptor_of(path)) is not None:
            with os.fdopen(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        elif path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
            path.write_bytes(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}; name a file in a directory that you can write"
        ) from None


def descriptor_of(path: Path) -> int | None:
    """Return the open file that `path` names, as /dev/stdout and /dev/fd/3 do, or None.

    Opening such a path again would erase a file that the shell had opened with `>>`.
    """
    if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
        return int(path.name)
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".gpulimits-{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            _copy_permissions(path, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _copy_permissions(old: Path, new: Path) -> None:
    if not old.exists():
        return
    if hasattr(os, "chown"):  # Windows lacks it.
        status = old.stat()
        with suppress(OSError):  # Any member may set the group, but only root the owner.
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)
    shutil.copymode(old, new)
