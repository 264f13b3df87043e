"""Kernels on the CPU: wrap the user's source in the emulator's headers, build it and launch it."""

import ctypes
import itertools
import math
import os
import re
import threading
from collections.abc import Sequence
from functools import cached_property
from types import ModuleType

import numpy as np

from ...exceptions import KernelError, LaunchLimitError, MissingToolError, is_explained
from ..backend import SOURCE_NAME, Compiled
from ..planner import Launch
from .arguments import Parameter, pack
from .compiler import build, own_sources

__tracebackhide__ = is_explained

# What CUDA gives a block that has not asked for more.
_DYNAMIC_SHARED_BYTES = 48 * 1024

# As under NVRTC there is no system header. These exist, and add nothing to what is always there.
_EMPTY_HEADERS = ("cuda_runtime.h", "cuda_fp16.h", "hip/hip_runtime.h", "hip/hip_fp16.h")

_MAIN = f"""\
#define EMULATOR_DYNAMIC_SHARED_BYTES {_DYNAMIC_SHARED_BYTES}
#include "functions.h"
#include "half.h"
#include "{SOURCE_NAME}"
#define EMULATOR_KERNEL {{name}}
#include "entry.h"
"""

_DYNAMIC_SHARED = re.compile(
    r"extern[ \t]+(?:__align__\(.*?\)[ \t]*)?__shared__[ \t]+(?:__align__\(.*?\)[ \t]*)?"
    r"(?P<type>[^;\n]+?)\b(?P<name>\w+)[ \t]*\[[ \t]*\][ \t]*;"
)
_AS_POINTER = r"thread_local \g<type>* const \g<name> = (\g<type>*)emulator::dynamic_shared;"

_COVERAGE = (
    "(Compiled by the host emulator, which has no system headers, inline PTX, textures, "
    "cooperative groups or tensor cores. If the kernel needs them, mark the test needs_real_gpu.)"
)

# The scheduler's workers and their stacks serve one launch at a time.
_launching = threading.Lock()


class _Launch(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("wave_size", ctypes.c_int),
        ("args", ctypes.POINTER(ctypes.c_void_p)),
    )


class EmulatorBackend:
    def __init__(self, wave_size: int) -> None:
        self._wave_size = wave_size

    @property
    def xp(self) -> ModuleType:
        return np

    @cached_property
    def _scheduler(self) -> ctypes.CDLL:
        try:
            return build("scheduler.cpp", own_sources(), ["-pthread"])
        except KernelError as error:
            raise MissingToolError(
                "the C++ compiler cannot build the host emulator; set CXX to a g++ or clang++ "
                f"that has C++17. It said: {' '.join(str(error).split())[:300]}"
            ) from None

    def compile(self, source: str, name: str) -> Compiled:
        scheduler = self._scheduler
        library = _build_kernel(source, name)
        parameters = _parameters(library)

        def run(launch: Launch, args: Sequence[object], shared_mem: int) -> None:
            if shared_mem > _DYNAMIC_SHARED_BYTES:
                raise LaunchLimitError(
                    f"shared_mem={shared_mem:,} is past the limit, {_DYNAMIC_SHARED_BYTES:,} bytes"
                )
            values = pack(name, parameters, args)
            pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            blocks = math.prod(launch.grid)
            message = ctypes.create_string_buffer(512)
            with _launching:
                failed = scheduler.emulator_launch(
                    ctypes.byref(_Launch(launch.grid, launch.block, self._wave_size, pointers)),
                    library.emulator_run_threads,
                    (ctypes.c_ulonglong * 4)(0, blocks, 0, 0),
                    ctypes.c_ulonglong(blocks),
                    _cores(),
                    message,
                    len(message),
                )
            if failed:
                raise KernelError(f"{name}, {message.value.decode(errors='replace')}")

        return run


def _build_kernel(source: str, name: str) -> ctypes.CDLL:
    files = {
        **own_sources(),
        **dict.fromkeys(_EMPTY_HEADERS, ""),
        SOURCE_NAME: _DYNAMIC_SHARED.sub(_AS_POINTER, source) + "\n",
        "main.cpp": _MAIN.format(name=" ".join(name.split())),
    }
    try:
        return build("main.cpp", files, ["-nostdinc", "-I.", "-fvisibility=hidden", "-w"])
    except KernelError as error:
        # An error in the source makes the kernel's name unknown too, which is only an echo.
        message = re.sub(r"^In file included from main\.cpp.*\n", "", str(error), flags=re.M)
        if "error" in (
            own := re.split(r"^(?:main\.cpp|(?:\./)?entry\.h):", message, flags=re.M)[0]
        ):
            message = own
        elif "EMULATOR_KERNEL" in message:
            first = re.search(r"error: (.*)", message)
            message = f"the source has no kernel of that name: {first[1] if first else message}\n"
        raise KernelError(message + _COVERAGE) from None


def _parameters(library: ctypes.CDLL) -> list[Parameter]:
    library.emulator_parameters.restype = ctypes.POINTER(ctypes.c_uint * 2)
    pairs = itertools.takewhile(any, library.emulator_parameters())
    return [Parameter(chr(kind), size) for kind, size in pairs]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
