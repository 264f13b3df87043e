"""What the plugin costs a project, beside the same run with -p no:gpulimits."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from pytest_gpulimits import Device

_MANY = (
    "import pytest\n{mark}\n@pytest.mark.parametrize('n', range({count}))\ndef test_it(n): pass\n"
)


def _cpu_seconds(directory: str, options: Sequence[str]) -> float:
    """Steadier than the wall clock, on a machine that has other work."""
    before = os.times()
    command = [sys.executable, "-m", "pytest", "-qq", "-p", "no:cacheprovider", *options]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run(command, cwd=directory, env=environment, capture_output=True, check=True)
    return sum(os.times()[2:4]) - sum(before[2:4])


def _compare(
    files: Mapping[str, str], options: Sequence[str], rounds: int
) -> tuple[float, list[float]]:
    """The median time without the plugin, and what it added in each round."""
    with tempfile.TemporaryDirectory() as directory:
        for name, text in files.items():
            Path(directory, name).write_text(text)
        sides: tuple[list[str], ...] = [], ["-p", "gpulimits"]
        pairs = [
            [_cpu_seconds(directory, [*side, *options]) for side in sides]
            for _ in range(1 + rounds)
        ][1:]
    return statistics.median(off for off, _ in pairs), [on - off for off, on in pairs]


def _row(what: str, target: str, added: Sequence[float], unit: str) -> str:
    low, median, high = statistics.quantiles(added, n=4)
    return f"| {what} | {target} | {median:.2f}{unit} | {low:.2f} to {high:.2f} |"


def table(device: Device) -> str:
    lines = ["| What | Target | Median added | Quartiles |\n|---|---|---|---|"]
    _, added = _compare({"test_it.py": "def test_it(): pass"}, [], 41)
    lines.append(_row("Start-up, with no GPU test", "30 ms", [1e3 * s for s in added], " ms"))

    base, added = _compare({"test_it.py": _MANY.format(mark="", count=10_000)}, [], 5)
    lines.append(
        _row("10,000 tests that are no GPU tests", "2%", [100 * s / base for s in added], "%")
    )

    mark = "@pytest.mark.emulate_without_gpu\n@pytest.mark.vram('1 MiB')"
    _, added = _compare({"test_it.py": _MANY.format(mark=mark, count=4000)}, ["-Wignore"], 3)
    lines.append(_row("Each of 4,000 GPU tests", "1 ms", [s / 4 for s in added], " ms"))

    files = {f"test_{n}.py": _MANY.format(mark="", count=100) for n in range(1000)}
    rules = (f"[[rule]]\ntests = 'test_{n}.py::test_it[1*'\nvram = '1 GiB'\n" for n in range(1000))
    files["gpulimits.toml"] = "version = 1\n" + "".join(rules)
    base, added = _compare(files, ["--collect-only"], 2)
    what = "Collecting 100,000 tests under 1,000 rules"
    lines.append(_row(what, "10%", [100 * s / base for s in added], "%"))
    return "\n".join(lines)
