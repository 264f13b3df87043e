"""Keep the file of --gpu-report true to this run, from its start until its end."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from ...exceptions import InputError

if TYPE_CHECKING:
    from ...report.record import RunRecord

_PAUSE_PER_SAVE = 100  # After a save, wait this many times as long: saving takes 1% of a run.


class ProgressFile:
    """Saves a run's results so far, so that a run which is killed leaves them behind."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._next_save = 0.0

    def save_if_due(self, make_record: "Callable[[], RunRecord]") -> None:
        from ...report.files import write_record
        from ...report.writing import descriptor_of

        began, path = time.monotonic(), self._path
        if began < self._next_save:
            return
        # A pipe or the standard output can take only one record, which is the last.
        if descriptor_of(path) is None and (path.is_file() or not path.exists()):
            with suppress(InputError):  # The last write reports what is wrong.
                write_record(path, make_record())
        self._next_save = began + _PAUSE_PER_SAVE * (time.monotonic() - began)


def outdate_record(path: Path) -> None:
    """Mark an earlier run's record as superseded, so that it cannot pass for this run's.

    This run may never write its own: its conftest.py may be broken, or it may be killed. The
    results stay in the file, so that a mistyped option does not cost an hour's measurements.
    """
    from ...report.files import read_record, write_record

    with suppress(InputError):  # `check_destination` explains what is wrong with the path.
        if path.is_file():
            write_record(path, replace(read_record(path), complete=False, superseded=time.time()))


def check_destination(path: Path) -> None:
    """Refuse a path that cannot take the record now, rather than after an hour of tests."""
    from ...report.files import is_record

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK):
            raise PermissionError(f"{path.parent} is not writable")
        # `--gpu-report tests/test_a.py` must not cost the user that file.
        if path.is_dir() or (path.exists() and path.stat().st_size and not is_record(path)):
            raise FileExistsError(f"{path} exists and is not a run record")
    except OSError as error:
        raise pytest.UsageError(f"--gpu-report: {error}; name another file") from None
