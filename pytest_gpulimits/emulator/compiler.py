"""Build shared libraries with the system's C++ compiler, and cache them between runs."""

import ctypes
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..exceptions import KernelError, MissingToolError, is_explained

__tracebackhide__ = is_explained

# -fwrapv makes signed overflow wrap. Without it, the optimizer could widen a 32-bit offset and hide
# the bug that a test is looking for.
_OPTIONS = ("-std=c++17", "-O2", "-fwrapv", "-fno-strict-aliasing", "-fPIC", "-shared")


def find_compiler() -> list[str]:
    """Return the command that runs the C++ compiler: $CXX, or else the first found on PATH."""
    if sys.platform == "win32":
        raise MissingToolError("the host emulator does not run on Windows; use WSL, or a GPU")
    try:
        chosen = shlex.split(os.environ.get("CXX", ""))
    except ValueError:  # An unbalanced quote, so take the whole value as a path.
        chosen = [os.environ["CXX"]]
    for program, *options in [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if path := shutil.which(program):
            return [str(Path(path).absolute()), *options]
    problem = f"CXX names {chosen[0]!r}, which was not found" if chosen else "none is on PATH"
    raise MissingToolError(
        f"the host emulator needs a C++17 compiler, and {problem}; "
        "install g++ or clang++, or set CXX to one"
    )


def predefined_macros() -> dict[str, str]:
    """Return the macros that the compiler defines, which tell its make and its version."""
    output = _compile([*find_compiler(), "-dM", "-E", "-x", "c++", os.devnull], None)
    return dict(re.findall(r"^#define (\w+) (.*)", output, re.M))


@cache
def own_sources() -> dict[str, str]:
    """Return the text of the emulator's C++ files, by file name."""
    files = sorted(
        path for path in Path(__file__).parent.iterdir() if path.suffix in (".h", ".cpp")
    )
    return {path.name: path.read_text(encoding="utf-8") for path in files}


def _cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pytest-gpulimits")


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:32]


def build(main: str, files: Mapping[str, str], options: Sequence[str]) -> ctypes.CDLL:
    """Compile `main` into a shared library, or find it in the cache, and load it.

    `files` maps the name of each source and header, `main` included, to its text.
    """
    command = [*find_compiler(), *_OPTIONS, main, *options]
    compiler = Path(command[0]).stat()
    key = repr((command, files, compiler.st_size, compiler.st_mtime_ns, platform.machine()))
    entry = _digest(key.encode())
    with suppress(OSError, RuntimeError):  # Not built yet, or there is no home directory.
        for cached in (_cache_directory() / entry).glob("*.so"):
            # Loading a truncated library crashes the process. Each file is named after the hash of
            # its contents, so that damage is detected first.
            if cached.stem == _digest(cached.read_bytes()):
                return ctypes.CDLL(str(cached))
    name = f"{entry}.so"
    with tempfile.TemporaryDirectory(prefix="gpulimits-") as directory:
        for relative, text in files.items():
            Path(directory, relative).parent.mkdir(exist_ok=True)
            Path(directory, relative).write_text(text, encoding="utf-8")
        _compile([*command, "-o", name], directory)
        built = Path(directory, name)
        with suppress(OSError, RuntimeError):  # A cache that cannot be written only costs time.
            return ctypes.CDLL(str(_add_to_cache(built, entry)))
        try:
            return ctypes.CDLL(str(built))
        except OSError as error:
            raise KernelError(str(error).removeprefix(f"{built}: ")) from None


def _compile(command: Sequence[str], directory: str | None) -> str:
    """Run the compiler, and return what it prints."""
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
    return compiled.stdout


def _add_to_cache(built: Path, entry: str) -> Path:
    """Copy a library into the cache, atomically as others may be loading it. Return its path."""
    _cache_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
    directory = _cache_directory() / entry
    directory.mkdir(exist_ok=True)
    cached = directory / f"{_digest(built.read_bytes())}.so"
    with tempfile.TemporaryDirectory(dir=directory) as staging:
        return Path(shutil.copy(built, staging)).replace(cached)
