"""Measure the plugin's overhead, compared with the same run under -p no:gpulimits.

Each figure comes from pairs of runs, with .pyc files present and no other plugin:

- Start-up is the wall time of whole processes, which take turns. pytest lists the plugin's files
  even under -p no:gpulimits, so that time is taken off the run without it. Install a wheel to
  measure this, as an editable install lists few files.
- Plain tests and collection are the CPU time of whole processes. Both runs of a pair share one core
  at the same time, so that noise affects them equally. Pairs run in parallel on spare cores.
  Without the plugin the GPU test is a plain one, so all of finding the device counts as added.
- A GPU test is wall time measured inside processes that take turns, from the second test to the end
  of the summary. The first also finds the device, which is given apart.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib.metadata import distribution, entry_points
from pathlib import Path
from typing import Any, NoReturn

import psutil

from pytest_gpulimits import Device

from .table import Row, Timing

# The options with and without the plugin. The first only sets a default, so that pytest fails if
# the plugin has not loaded.
_SIDES = ["--gpu-wait=60"], ["-pno:gpulimits"]
_NO_OTHERS = [
    f"-pno:{name}" for name in sorted(entry_points(group="pytest11").names - {"gpulimits"})
]
_GPU_TESTS, _TURNS = 1000, 20

Pair = Sequence[float]  # Seconds with the plugin, and without.

# A script that runs pytest in turns: it waits for a line on stdin, runs a share of the tests, and
# prints the seconds that they took. The first turn is the first test alone.
_TAKING_TURNS = f"""
import os, sys, time, pytest

go, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
os.dup2(os.open(f"{{os.getpid()}}.log", os.O_WRONLY | os.O_CREAT), 1)

class Turns:
    done, began = 0, None

    def pytest_collection_finish(self, session):
        if session.items:
            print(sys.modules["test_it"].WHERE, file=replies, flush=True)
            self.wait()

    def wait(self):
        if not go.readline():
            os._exit(1)
        self.began = time.perf_counter()

    def end_turn(self):
        print(time.perf_counter() - self.began, file=replies, flush=True)

    def pytest_runtest_logfinish(self):
        if self.done % {_GPU_TESTS // _TURNS} == 0 and self.done < {_GPU_TESTS}:
            self.end_turn()
            self.wait()
        self.done += 1

    def pytest_unconfigure(self):
        if self.began:
            self.end_turn()
            go.readline()

sys.exit(pytest.main(sys.argv[1:], [Turns()]))
"""

_GPU_MODULE = f"""
import pytest

try:
    import torch
except ImportError:
    torch, WHERE = None, "without torch"
else:
    kept = torch.ones(8, device="cuda" if torch.cuda.is_available() else "cpu")
    WHERE = "with torch loaded" + ("" if kept.is_cuda else " on the CPU")
ran = []

@pytest.mark.emulate_without_gpu
@pytest.mark.vram("1 GiB")
@pytest.mark.parametrize("n", range({1 + _GPU_TESTS}))
def test_it(n):
    ran.append(n)
    if torch:
        torch.empty(256, device=kept.device)

def teardown_module():
    assert len(ran) == {1 + _GPU_TESTS}, "some were skipped"
"""

# The patterns of the 1,000 rules, in turn. Over a quarter of the tests match.
_PATTERNS = (
    "tests/group{group}/test_file{file}.py::test_op{op}_*",
    "*::test_op{op}_forward",
    "*test_op{op}_*[*float16*",
    "tests/*/test_file{file}.py::*[{size}-*",
    "*/test_file{file}.py::test_op{op}_forward[{size}-bfloat16]",
)
_MARKERS = 'vram = "1 GiB"', 'skip_hardware = "gfx1151"\nreason = "why"', "nightly = true"


@contextmanager
def _project(files: Mapping[str, str]) -> Iterator[str]:
    markers = "[pytest]\nmarkers =\n vram\n emulate_without_gpu\n"
    with tempfile.TemporaryDirectory() as directory:
        for name, text in {"pytest.ini": markers, **files}.items():
            Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
            Path(directory, name).write_text(text)
        yield directory


def _start(
    directory: str, *args: str, program: Sequence[str] = ("-m", "pytest"), **options: Any
) -> "subprocess.Popen[str]":
    environment = {
        name: value
        for name, value in {**os.environ, **options.pop("env", {})}.items()
        if not name.startswith(("PYTEST_", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED"))
    }
    command = [sys.executable, *program, "-qq", "-pno:cacheprovider", *_NO_OTHERS, *args]
    options = {"stdout": subprocess.DEVNULL, **options}
    return subprocess.Popen(command, cwd=directory, env=environment, text=True, **options)


def _finish(process: "subprocess.Popen[str]") -> float:
    """Wait for the process to exit successfully, and return its CPU time in seconds."""
    if sys.platform == "win32":
        raise NotImplementedError
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise SystemExit(f"pytest failed in the overhead benchmark: {process.args!r}")
    return usage.ru_utime + usage.ru_stime


def _row(what: str, pairs: Sequence[Pair], most: float | None, unit: str, note: str = "") -> Row:
    ours, peer = map(Timing.of, zip(*pairs, strict=True))
    added = statistics.median(
        100 * (on / off - 1) if unit == "%" else 1e3 * (on - off) for on, off in pairs
    )
    result, target = f"{added:+.3g}{unit}{note}", "" if most is None else f"{most:g}{unit} more"
    met = most is None or added <= most
    return Row(what, ours, f"without the plugin: {peer}", result, target, met)


def _listing_seconds() -> float:
    """Return how long pytest takes to list our files, as it looks for packages to rewrite."""
    ours = distribution("pytest-gpulimits")
    times = timeit.repeat(lambda: list(map(str, ours.files or ())), "gc.enable()", number=1)
    return statistics.median(times)


def _start_up(parallel: int) -> Row:
    listing = _listing_seconds()
    with _project({"test_it.py": "def test_it(): pass"}) as directory:

        def pair(number: int) -> Pair:
            seconds = [0.0, 0.0]
            for side in (number % 2, 1 - number % 2):
                began = time.perf_counter()
                _finish(_start(directory, *_SIDES[side]))
                seconds[side] = time.perf_counter() - began
            return seconds[0], seconds[1] - listing

        pair(0)
        with ThreadPoolExecutor(parallel) as pool:
            pairs = list(pool.map(pair, range(25)))
    note = f", of which pytest takes {1e3 * listing:.1f} ms to list our files"
    return _row("Start-up in a project with no GPU test", pairs, 30, " ms", note)


def _on_one_core(directory: str, options: Sequence[str], cores: Sequence[int]) -> list[Pair]:
    """Return the CPU times of at least three pairs of runs, with each pair pinned to one core."""
    _finish(_start(directory, *_SIDES[0], *options, env={"CASES": "1"}))  # Writes .pyc files.
    pairs: list[Pair] = []
    while len(pairs) < 3:
        started = [[_start(directory, *side, *options) for side in _SIDES] for _ in cores]
        for core, processes in zip(cores, started, strict=True):
            for process in processes:
                psutil.Process(process.pid).cpu_affinity([core])
        pairs += [list(map(_finish, processes)) for processes in started]
    return pairs


def _plain_tests(cores: Sequence[int]) -> Row:
    source = (
        "import os, pytest\n"
        "@pytest.mark.emulate_without_gpu\n"
        "@pytest.mark.vram('1 GiB')\n"
        "def test_on_the_gpu(): pass\n"
        "@pytest.mark.parametrize('n', range(int(os.environ.get('CASES', 10_000))))\n"
        "def test_it(n): pass"
    )
    with _project({"test_it.py": source}) as directory:
        pairs = _on_one_core(directory, [], cores)
    return _row("10,000 plain tests, after one GPU test", pairs, 5, "%")


def _large_suite() -> dict[str, str]:
    """Return a project's files: 1,000 rules, and 200 modules of 25 tests with 20 cases each."""
    head = (
        "import os, pytest\n"
        "DTYPES = 'float16', 'bfloat16', 'float32', 'int8'\n"
        "ALL = [(2**n, d) for n in range(10, 15) for d in DTYPES]\n"
        "cases = pytest.mark.parametrize('size, dtype', ALL[: int(os.environ.get('CASES', 20))])\n"
    )
    files = {
        f"tests/group{file % 10}/test_file{file}.py": head
        + "".join(
            f"@cases\ndef test_op{op}_forward(size, dtype): pass\n"
            for op in range(25 * file, 25 * file + 25)
        )
        for file in range(200)
    }
    rules = []
    for number in range(1000):
        op = 5 * number
        words = {"op": op, "file": op // 25, "group": op // 25 % 10, "size": 1024 << number % 4}
        pattern = _PATTERNS[number % len(_PATTERNS)].format(**words)
        rules.append(f"[[rule]]\ntests = '{pattern}'\n{_MARKERS[number % len(_MARKERS)]}\n")
    return {**files, "gpulimits.toml": "version = 1\n" + "".join(rules)}


def _collection(cores: Sequence[int]) -> Row:
    with _project(_large_suite()) as directory:
        pairs = _on_one_core(directory, ["--collect-only"], cores)
    return _row("Collecting 100,000 tests under 1,000 rules", pairs, None, "%")


def _gpu_tests(device: Device, count: int) -> Row:
    def fail(process: "subprocess.Popen[str]") -> NoReturn:
        log = Path(directory, f"{process.pid}.log").read_text()
        raise SystemExit(f"the overhead benchmark's GPU tests failed:\n{log[-2000:]}")

    def read_line(process: "subprocess.Popen[str]") -> str:
        assert process.stdout
        return process.stdout.readline().strip() or fail(process)

    def turn(process: "subprocess.Popen[str]") -> float:
        print(file=process.stdin, flush=True)
        return float(read_line(process))

    with _project({"test_it.py": _GPU_MODULE}) as directory, ExitStack() as stack:
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        processes = [
            stack.enter_context(_start(directory, *side, program=["-c", _TAKING_TURNS], **pipes))
            for number in range(count)
            for side in ([*_SIDES[0], f"--gpu-ledger=ledger{number}"], _SIDES[1])
        ]
        (where,) = set(map(read_line, processes))
        firsts = list(map(turn, processes))
        turns = [list(map(turn, processes)) for _ in range(_TURNS)]
        stack.close()
        for process in processes:
            if process.returncode:
                fail(process)
    each = [sum(seconds) / _GPU_TESTS for seconds in zip(*turns, strict=True)]
    once = statistics.median(firsts[::2]) - statistics.median(firsts[1::2])
    what = f"Each GPU test, {where}{', on the emulator' if device.emulated else ''}"
    pairs = list(zip(each[::2], each[1::2], strict=True))
    return _row(what, pairs, 3, " ms", f", and {once:.1f} s to find the device")


def rows(device: Device) -> Iterator[Row]:
    if sys.platform != "linux":
        raise SystemExit("the overhead benchmark needs Linux, to choose cores")
    cores = psutil.Process().cpu_affinity()[:14]
    yield _start_up(parallel=max(1, len(cores) // 4))
    half = len(cores) // 2
    with ThreadPoolExecutor(2) as pool:
        plain = pool.submit(_plain_tests, cores[:half] or cores)
        collection = pool.submit(_collection, cores[half:])
    yield plain.result()
    yield _gpu_tests(device, count=3)
    yield collection.result()
