"""The format of a check's data file: NumPy's .npz, with no pickle in it.

Its member "index" is JSON, with the format's version and an entry for each array. The member
named by an entry's position holds that array's numbers.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...exceptions import InputError
from .values import SavedValues, Shape

VERSION = 1


class SavedArray(NamedTuple):
    """One array of a call.

    framework: the name of its framework. "xp" is CuPy on a GPU, and NumPy on the emulator.
    on_host: whether it stays on the host, though the op runs on a GPU.
    """

    framework: str
    on_host: bool
    shape: Shape
    dtype: str
    requires_grad: bool
    values: SavedValues


def pack(name2array: Mapping[str, SavedArray]) -> bytes:
    entries = [
        {**each._asdict(), "name": name, "values": each.values.kind, "rows": each.values.rows}
        for name, each in name2array.items()
    ]
    index = json.dumps({"version": VERSION, "arrays": entries}).encode()
    members = {str(n): each.values.numbers for n, each in enumerate(name2array.values())}
    np.savez_compressed(file := io.BytesIO(), index=np.frombuffer(index, np.uint8), **members)
    return file.getvalue()


def read(path: Path) -> dict[str, SavedArray]:
    try:
        with path.open("rb") as file:
            members = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        index = json.loads(members["index"].tobytes())
        if (version := index["version"]) == VERSION:
            return {
                each["name"]: SavedArray(
                    each["framework"],
                    each["on_host"],
                    tuple(each["shape"]),
                    each["dtype"],
                    each["requires_grad"],
                    SavedValues(each["values"], members[str(number)], each["rows"]),
                )
                for number, each in enumerate(index["arrays"])
            }
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"cannot read {path}: {error}; commit the data folder with the checks, as binary files"
        ) from None
    raise InputError(
        f"{path} has format version {version!r}, and this release reads version {VERSION}; "
        "upgrade pytest-gpulimits"
    )
