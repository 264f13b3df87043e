"""Download the libraries' wheels to a folder, and unpack them there."""

import subprocess
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path

from .case import Release


def _stem(release: Release) -> str:
    return f"{release.library.replace('-', '_')}-{release.version}"


def missing(releases: Iterable[Release], folder: Path) -> list[Release]:
    return sorted({each for each in releases if not any(folder.glob(f"{_stem(each)}-*.whl"))})


def download(release: Release, folder: Path) -> None:
    options = "--quiet", "--no-deps", "--only-binary=:all:", f"--dest={folder}"
    subprocess.run([sys.executable, "-m", "pip", "download", *options, str(release)], check=True)


def unpack(release: Release, folder: Path) -> Path:
    """Return the folder to put on PYTHONPATH. It stays, as Triton's cache names files in it."""
    unpacked = folder.resolve() / _stem(release)
    with zipfile.ZipFile(min(folder.glob(f"{_stem(release)}-*.whl"))) as wheel:
        wheel.extractall(unpacked)
    # Early releases of liger-kernel are namespace packages, which lose to an installed release
    # wherever that is on the path.
    for package in unpacked.iterdir():
        if package.is_dir() and package.name.isidentifier():
            (package / "__init__.py").touch()
    return unpacked
