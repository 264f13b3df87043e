"""Write and read a run record's JSON file. docs/reports.md describes the format."""

import json
import os
import re
import reprlib
from pathlib import Path

from ..exceptions import InputError
from .record import RunRecord
from .schema import DamageError, parse_run
from .writing import write_whole

FORMAT = "pytest-gpulimits run"
VERSION = 4
MAX_BYTES = 512 * 2**20  # About a million tests.

_HINT = "name a file that `pytest --gpu-report=FILE` wrote"
_HINT_DAMAGED = "copy it again, or write it again with `pytest --gpu-report=FILE`"
# How every release begins a record. It identifies one that is cut short.
_OPENING = re.compile(rf'\s*\{{\s*"format"\s*:\s*"{FORMAT}"\s*,\s*"version"')
_OPENING_BYTES = 1024


class _TruncatedError(InputError):
    """A file begins as a record does, and is not valid JSON."""


def write_record(path: Path, record: RunRecord) -> None:
    """Write a run record atomically, creating its parent directories."""
    document = {"format": FORMAT, "version": VERSION, **vars(record)}
    write_whole(path, json.dumps(document, default=vars) + "\n")


def read_record(path: Path) -> RunRecord:
    """Read and validate a run record of any version so far, or raise InputError.

    Unknown keys are ignored, so that later releases can add some.
    """
    document = _load(path)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f'{path} is not a run\'s record: its "format" is not "{FORMAT}"; {_HINT}')
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise InputError(
            f"{path} is a record of version {reprlib.repr(version)}, and this release reads up to "
            f"{VERSION}; run `pip install --upgrade pytest-gpulimits`"
        )
    try:
        if type(version) is not int or version < 1:
            raise DamageError(f"version is {reprlib.repr(version)}, not a whole number from 1")
        return parse_run(document)
    except DamageError as error:
        raise InputError(f"{path} is damaged: {error}; {_HINT_DAMAGED}") from None


def is_record(path: Path) -> bool:
    """Return whether the file is one run record, even a truncated or a newer one."""
    try:
        document = _load(path) if path.is_file() else None
    except InputError as error:
        return isinstance(error, _TruncatedError)
    return (
        isinstance(document, dict)
        and document.get("format") == FORMAT
        and {"version", "tests"} <= document.keys()
    )


def resembles_record(path: Path) -> bool:
    """Return whether the file is a run record, or begins as one does."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return _opens_as_record(file.read(_OPENING_BYTES)) or is_record(path)


def _opens_as_record(data: bytes) -> bool:
    return bool(_OPENING.match(data[:_OPENING_BYTES].decode(json.detect_encoding(data), "replace")))


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            # A pipe or a device has no size, so the read is bounded too.
            if os.fstat(file.fileno()).st_size <= MAX_BYTES:
                data = file.read(MAX_BYTES + 1)
                if len(data) <= MAX_BYTES:
                    return data
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; {_HINT}") from None
    raise InputError(
        f"{path} is over {MAX_BYTES >> 20} MiB, the limit for a record; {_HINT}, or split the run"
    )


def _load(path: Path) -> object:
    data = _read(path)
    try:
        return json.loads(data)
    except (json.JSONDecodeError, UnicodeError) as error:
        if not data.strip():
            raise InputError(f"{path} is empty; {_HINT_DAMAGED}") from None
        if not _opens_as_record(data):
            cause = "it is not JSON"
        elif getattr(error, "msg", None) == "Extra data":
            cause = "more text follows the first record in it"
        else:
            message = f"{path} is truncated or damaged ({error}); {_HINT_DAMAGED}"
            raise _TruncatedError(message) from None
    except RecursionError:
        cause = "its brackets are nested too deeply"
    except ValueError:
        cause = "it holds a number with thousands of digits"
    raise InputError(f"{path} is not a run's record: {cause}; {_HINT}")
