"""Run kernels on the CPU: compile the user's source with the emulator's headers, and launch it."""

import ctypes
import itertools
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import NamedTuple

from ..diagnostics import SOURCE_NAME, relocate
from ..exceptions import (
    KernelError,
    KernelFaultError,
    LaunchLimitError,
    MissingToolError,
    UnsupportedError,
    is_explained,
)
from ..hardware.cores import cores
from ..hardware.specs.records import Dim3
from ..sources import Site
from . import races
from .arguments import Parameter, pack
from .compiler import build, own_sources
from .faults import Fault, access_line, describe
from .races import LaunchRaces, RaceWriter

__tracebackhide__ = is_explained

# CUDA's default limit on a block's dynamic shared memory.
_DYNAMIC_SHARED_BYTES = 48 * 1024

# As under NVRTC, system headers are unavailable. These may be included, but are empty: the
# emulator's own headers already declare what it supports.
_EMPTY_HEADERS = ("cuda_runtime.h", "cuda_fp16.h", "hip/hip_runtime.h", "hip/hip_fp16.h")

_MAIN = f"""\
#define EMULATOR_DYNAMIC_SHARED_BYTES {_DYNAMIC_SHARED_BYTES}
#include "entry.h"
#include "functions.h"
#if defined(EMULATOR_FINDS_RACES)
#include "accesses.h"
#elif defined(EMULATOR_INSTRUMENTED)
#include "overflow.h"
#endif
#ifndef EMULATOR_FINDS_RACES
#include "turns.h"
#endif
#include "{SOURCE_NAME}"
EMULATOR_EXPORT({{name}})
"""

# An instrumented build links no sanitizer's library: overflow.h or accesses.h stands in for it.
_INSTRUMENTED = "-DEMULATOR_INSTRUMENTED", "-nodefaultlibs", "-lstdc++", "-lm", "-lc"
# The further options of the build that explains a fault.
_FINDS_OVERFLOWS = "-O1", "-fno-wrapv", "-fsanitize=signed-integer-overflow"

# Each `extern __shared__ T name[];` is rewritten as a pointer to the emulator's one buffer.
_DYNAMIC_SHARED = re.compile(
    r"extern[ \t]+(?:__align__\(.*?\)[ \t]*)?__shared__[ \t]+(?:__align__\(.*?\)[ \t]*)?"
    r"(?P<type>[^;\n]+?)\b(?P<name>\w+)[ \t]*\[[ \t]*\](?P<rows>(?:\[[^;\n]+?\])*)[ \t]*;"
)
_AS_POINTER = (
    r"thread_local \g<type> (*const \g<name>)\g<rows> = "
    r"(\g<type> (*)\g<rows>)emulator::dynamic_shared;"
)

_LIMITATIONS = (
    "(Compiled by the host emulator, which has no system headers, inline PTX, textures, "
    "cooperative groups or tensor cores. If the kernel needs them, mark the test needs_real_gpu.)"
)

# The scheduler reuses its workers and their stacks, so only one launch may run at a time.
_launch_lock = threading.Lock()


class _NativeLaunch(ctypes.Structure):
    """Mirrors `Launch` in abi.h."""

    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("wave_size", ctypes.c_int),
        ("args", ctypes.POINTER(ctypes.c_void_p)),
        ("observer", ctypes.c_void_p),
    )


class _Exports(ctypes.Structure):
    """Mirrors `Exports` in entry.h."""

    _fields_ = (
        ("parameters", ctypes.POINTER(ctypes.c_uint * 2)),
        ("run_threads", ctypes.c_void_p),
    )


class KernelLaunch(NamedTuple):
    """One launch of a kernel. `ranges` hold the linear numbers of the blocks to run."""

    grid: Dim3
    block: Dim3
    args: Sequence[object]
    shared_mem: int
    ranges: list[range]
    wave_size: int


class Emulator:
    """Compiles kernels that run on the CPU, on NumPy arrays."""

    @cached_property
    def _scheduler(self) -> ctypes.CDLL:
        """The library built from scheduler.cpp, which all kernels share."""
        try:
            return build("scheduler.cpp", own_sources(), ["-pthread", "-ldl"])
        except KernelError as error:
            raise MissingToolError(
                "the C++ compiler cannot build the host emulator; set CXX to a g++ or clang++ "
                f"that has C++17. It said: {' '.join(str(error).split())[:300]}"
            ) from None

    def compile(self, source: str, name: str) -> "EmulatedKernel":
        return EmulatedKernel(self._scheduler, source, name)


class EmulatedKernel:
    """The kernel `name` in `source`. Its instrumented builds are made when they are needed."""

    def __init__(self, scheduler: ctypes.CDLL, source: str, name: str) -> None:
        self._scheduler, self._source, self._name = scheduler, source, name
        self._library = _build_kernel(source, name)
        self._parameters = [
            Parameter(chr(kind), size)
            for kind, size in itertools.takewhile(any, _exports(self._library).parameters)
        ]

    def run(self, launch: KernelLaunch) -> None:
        with self._native(launch) as native:
            self._run(self._library, native, launch, cores())

    def run_finding_races(self, launch: KernelLaunch) -> LaunchRaces:
        """Run the launch under the race detector, as far as that follows it, and then the rest."""
        library = self._race_library
        if isinstance(library, str):
            self.run(launch)
            return LaunchRaces(self._name, gap=library)
        with (
            self._native(launch) as native,
            races.detecting(native, library, _DYNAMIC_SHARED_BYTES) as findings,
        ):
            self._run(library, native, launch, cores=1)
        if findings.is_stuck:
            raise UnsupportedError(
                f"a thread of {self._name} waits for a later block, and the race detector runs "
                "one block at a time; check it on a GPU"
            )
        if rest := _after(launch.ranges, findings.blocks_run):
            self.run(launch._replace(ranges=rest))
        writer = RaceWriter(self._name, self._source, library._name, launch.grid, launch.wave_size)
        return writer.report(findings, launch.args, sum(map(len, launch.ranges)))

    @cached_property
    def _race_library(self) -> ctypes.CDLL | str:
        """The build for the race detector, or else why there is none."""
        try:
            return _build_kernel(self._source, self._name, [*_INSTRUMENTED, *races.build_options()])
        except KernelError as error:
            said = " ".join(str(error).removesuffix(_LIMITATIONS).split())[:200]
            return f"{self._name} does not build with -fsanitize=thread, to find races: {said}"

    @contextmanager
    def _native(self, launch: KernelLaunch) -> Iterator[_NativeLaunch]:
        """Check the launch. Its arguments' bytes stay alive within the block."""
        if launch.shared_mem > _DYNAMIC_SHARED_BYTES:
            raise LaunchLimitError(
                f"shared_mem={launch.shared_mem:,} is past the limit, "
                f"{_DYNAMIC_SHARED_BYTES:,} bytes",
                "shared-memory",
            )
        values = pack(self._name, self._parameters, launch.args)
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        yield _NativeLaunch(launch.grid, launch.block, launch.wave_size, pointers)

    def _run(
        self, library: ctypes.CDLL, native: _NativeLaunch, launch: KernelLaunch, cores: int
    ) -> None:
        ends = [end for each in (*launch.ranges, range(0)) for end in (each.start, each.stop)]
        message, fault = ctypes.create_string_buffer(512), Fault()
        with _launch_lock:
            began = time.monotonic()
            failed = self._scheduler.emulator_launch(
                ctypes.byref(native),
                ctypes.c_void_p(_exports(library).run_threads),
                (ctypes.c_ulonglong * len(ends))(*ends),
                ctypes.c_ulonglong(sum(map(len, launch.ranges))),
                cores,
                message,
                len(message),
                ctypes.byref(fault),
            )
        if fault.happened:
            seconds = 10 + int(10 * (time.monotonic() - began))
            replay = partial(self._replay, launch, fault, seconds)
            text = describe(fault, replay, library._name, self._source, launch.args)
            site = None
            if line := access_line(fault, library._name, self._source):
                site = Site(self._name, relocate(line[0], self._source), line[1], is_portable=False)
            raise KernelFaultError(f"{self._name}: {relocate(text, self._source)}", site)
        if failed:
            raise KernelError(f"{self._name}, {message.value.decode(errors='replace')}")

    def _replay(
        self, launch: KernelLaunch, fault: Fault, seconds: int, signed: bool
    ) -> Fault | None:
        """Run the faulting block in an instrumented build, to learn its thread and overflows.

        `signed` makes blockIdx and its kin signed. Returns None unless it faults near the same
        address: another build may make a statement's accesses in another order.
        """
        options = [*_INSTRUMENTED, *_FINDS_OVERFLOWS]
        if signed:
            options.append("-DEMULATOR_SIGNED_INDICES")
        try:
            exports = _exports(_build_kernel(self._source, self._name, options))
        except KernelError:
            return None
        again = Fault(block=fault.block)
        with self._native(launch) as native, _launch_lock:
            self._scheduler.emulator_replay(
                ctypes.byref(native),
                ctypes.c_void_p(exports.run_threads),
                seconds,
                ctypes.byref(again),
            )
        return again if again.happened and abs(again.address - fault.address) < 2**20 else None


def _exports(library: ctypes.CDLL) -> _Exports:
    return _Exports.in_dll(library, "emulator_exports")


def _after(ranges: Sequence[range], count: int) -> list[range]:
    """Return the ranges without their first `count` numbers."""
    rest = []
    for each in ranges:
        if each[count:]:
            rest.append(each[count:])
        count = max(0, count - len(each))
    return rest


def _build_kernel(source: str, name: str, extra: Sequence[str] = ()) -> ctypes.CDLL:
    files = {
        **own_sources(),
        **dict.fromkeys(_EMPTY_HEADERS, ""),
        SOURCE_NAME: _DYNAMIC_SHARED.sub(_AS_POINTER, source) + "\n",
        "main.cpp": _MAIN.format(name=" ".join(name.split())),
    }
    # -g1 adds only the table of lines, with which a fault is located. With DWARF 5, the default,
    # addr2line 2.40 gives some lines the wrong file.
    options = ["-nostdinc", "-I.", "-fvisibility=hidden", "-w", "-gdwarf-4", "-g1", *extra]
    try:
        return build("main.cpp", files, options)
    except KernelError as error:
        raise KernelError(_user_errors(str(error))) from None


def _user_errors(output: str) -> str:
    """Return the part of the compiler's output that concerns the user's source, with advice."""
    output = re.sub(r"^(?:In file included| +) from .*\n", "", output, flags=re.M)
    errors = list(re.finditer(r"^(?:\./)?(\S+?):\d+:\d+: (?:fatal )?error: (.*)", output, re.M))
    # An error in our own files means that the kernel's name is unknown. If it follows an error in
    # the user's source, it is only a consequence of that one, and is dropped.
    ours = next((error for error in errors if error[1] in ("main.cpp", "entry.h")), None)
    if ours is not None and ours is errors[0]:
        return (
            f"the source has no kernel of that name, or a brace is left open: {ours[2]}\n"
            "Name one __global__ void function, with any template arguments, as in 'scale<float>'"
        )
    return f"{output[: ours.start() if ours else None].rstrip()}\n{_LIMITATIONS}"
