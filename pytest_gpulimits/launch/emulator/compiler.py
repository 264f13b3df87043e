"""Build shared libraries with the system's C++ compiler, and keep them between runs."""

import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from ...exceptions import KernelError, MissingToolError, is_explained

__tracebackhide__ = is_explained

# Signed overflow always wraps, so a 32-bit offset cannot be rescued by the optimiser.
_OPTIONS = ("-std=c++17", "-O2", "-fwrapv", "-fno-strict-aliasing", "-fPIC", "-shared")


def find_compiler() -> list[str]:
    if sys.platform == "win32":
        raise MissingToolError("the host emulator does not run on Windows; use WSL, or a GPU")
    try:
        chosen = shlex.split(os.environ.get("CXX", ""))
    except ValueError:  # An odd quote: it can only be part of a path.
        chosen = [os.environ["CXX"]]
    for program, *options in [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if path := shutil.which(program):
            return [str(Path(path).absolute()), *options]
    looked = f"CXX names {chosen[0]!r}, which was not found" if chosen else "none is on PATH"
    raise MissingToolError(
        f"the host emulator needs a C++17 compiler, and {looked}; "
        "install g++ or clang++, or set CXX to one"
    )


@cache
def own_sources() -> dict[str, str]:
    """The emulator's C++ files, by name."""
    files = sorted(
        path for path in Path(__file__).parent.iterdir() if path.suffix in (".h", ".cpp")
    )
    return {path.name: path.read_text(encoding="utf-8") for path in files}


def _cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pytest-gpulimits")


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:32]


def build(main: str, files: Mapping[str, str], options: Sequence[str]) -> ctypes.CDLL:
    """Compile `main`, one of `files`, and load the result."""
    command = [*find_compiler(), *_OPTIONS, *options, main]
    compiler = Path(command[0]).stat()
    key = repr((command, files, compiler.st_size, compiler.st_mtime_ns, platform.machine()))
    entry = _digest(key.encode())
    with suppress(OSError, RuntimeError):  # Not built yet, or there is no home directory.
        for kept in (_cache_directory() / entry).glob("*.so"):
            # Loading a truncated library kills the process, so each is named for its contents.
            if kept.stem == _digest(kept.read_bytes()):
                return ctypes.CDLL(str(kept))
    name = f"{entry}.so"
    with tempfile.TemporaryDirectory(prefix="gpulimits-") as directory:
        for relative, text in files.items():
            Path(directory, relative).parent.mkdir(exist_ok=True)
            Path(directory, relative).write_text(text, encoding="utf-8")
        _compile([*command, "-o", name], directory)
        built = Path(directory, name)
        with suppress(OSError, RuntimeError):  # A cache that cannot be written only costs time.
            return ctypes.CDLL(str(_keep(built, entry)))
        try:
            return ctypes.CDLL(str(built))
        except OSError as error:
            raise KernelError(str(error).removeprefix(f"{built}: ")) from None


def _compile(command: Sequence[str], directory: str) -> None:
    try:
        compiled = subprocess.run(
            command,
            cwd=directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
    except OSError as error:
        raise MissingToolError(
            f"the C++ compiler {command[0]} does not start ({error.strerror}); "
            "set CXX to a g++ or clang++ that does"
        ) from None
    if compiled.returncode:
        raise KernelError(compiled.stderr or f"{command[0]} gave status {compiled.returncode}")


def _keep(built: Path, entry: str) -> Path:
    """Copy into the cache whole or not at all, as other processes may be loading the same name."""
    _cache_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
    directory = _cache_directory() / entry
    directory.mkdir(exist_ok=True)
    kept = directory / f"{_digest(built.read_bytes())}.so"
    with tempfile.TemporaryDirectory(dir=directory) as staging:
        return Path(shutil.copy(built, staging)).replace(kept)
