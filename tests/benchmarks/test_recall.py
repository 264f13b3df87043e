"""The recall benchmark's runner and scores, on a small library in wheels that the test builds."""

import zipfile

import pytest

from benchmarks.recall import wheels
from benchmarks.recall.case import Case, Release, load_case
from benchmarks.recall.running import Runner
from benchmarks.recall.scoring import CaseResult, Pair, WheelResult, recall, score, table

VERSION2SOURCE = {
    "1": "import numpy as np\n"
    "def double(x): return 2 * np.lib.stride_tricks.as_strided(x, strides=(x.itemsize,))",
    "2": "def double(x): return 2 * x",
    "3": "import a_package_that_is_not_installed",
    "4": "import time; time.sleep(600)",
}

CASES = """
import numpy as np
from benchmarks.recall.case import Call, case

def confirm(example):
    op, (x,), _ = example()
    return not np.array_equal(op(x[::2]), 2 * x[::2])

def call():
    from tiny_kernels.ops import double
    return Call(double, (np.arange(1, 9, dtype="float32"),))

facts = {"commit": "abc", "probe": "strides", "trigger": "A view"}

@case("tiny-kernels", buggy="1", fixed="2", confirm=confirm, **facts)
def ignores_strides(): return call()

@case("tiny-kernels", buggy="3", fixed="2", **facts)
def does_not_import(): return call()

@case("tiny-kernels", buggy="4", fixed="4", **facts)
def hangs(): return call()
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Holds the wheels and the cases, and a release that is already installed and must not run."""
    for version, source in VERSION2SOURCE.items():
        with zipfile.ZipFile(tmp_path / f"tiny_kernels-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("tiny_kernels/ops.py", source)
    (tmp_path / "tiny_kernels").mkdir()
    (tmp_path / "tiny_kernels/__init__.py").write_text("raise ImportError('the installed one')")
    (tmp_path / "tiny_cases.py").write_text(CASES)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return tmp_path


@pytest.mark.slow
def test_only_a_finding_on_the_buggy_wheel_alone_is_caught(folder):
    options = "-p", "gpulimits", "--gpu-emulate=sm_90", f"--gpu-ledger={folder / 'ledger'}"
    runner = Runner(folder, folder / "logs", 2, 300, confirms=True, pytest_options=options)
    names = "ignores_strides", "does_not_import"
    caught, broken = results = runner.run([load_case(f"tiny_cases:{name}") for name in names])
    assert (score(caught), score(broken)) == ("caught", "no verdict")
    assert caught.confirmations.separates
    assert [each.status for each in broken.checks] == ["error", "passed"]
    assert "with a step of 2" in (folder / "logs/ignores_strides-1.log").read_text()
    assert "| ignores_strides | strides | caught | failed, " in table(results)
    assert recall(results) == "Recall of tiny_cases: 1 of 2 (50%)"


def test_a_process_is_ended_at_the_time_limit(folder):
    options = "-p", "gpulimits", "--gpu-emulate=sm_90"
    runner = Runner(folder, folder / "logs", 2, 0.1, pytest_options=options)
    (result,) = runner.run([load_case("tiny_cases:hangs")])
    assert [each.status for each in result.checks] == ["timed out", "timed out"]


def test_missing_wheels_are_named(folder):
    releases = [Release("tiny-kernels", version) for version in ("1", "1.1", "1.1")]
    assert list(map(str, wheels.missing(releases, folder))) == ["tiny-kernels==1.1"]


def pair(statuses):
    return statuses and Pair(*(WheelResult(status, 1) for status in statuses.split("/")))


@pytest.mark.parametrize(
    ("checks", "confirmations", "expected"),
    [
        ("failed/passed", None, "caught"),
        ("passed/passed", "failed/passed", "missed"),
        ("skipped/passed", None, "missed"),
        ("passed/failed", None, "missed"),
        ("failed/failed", "failed/passed", "fails on the fixed wheel too"),
        ("failed/skipped", None, "no verdict"),
        ("failed/timed out", None, "no verdict"),
        ("error/passed", None, "no verdict"),
        ("passed/passed", "passed/passed", "not confirmed"),
        ("failed/failed", "failed/failed", "not confirmed"),
    ],
)
def test_score(checks, confirmations, expected):
    case = Case(print, Release("a", "1"), Release("a", "2"), "abc", "shapes", "A ragged width")
    assert score(CaseResult(case, pair(checks), pair(confirmations))) == expected


def test_a_finding_that_the_fix_removes_is_caught_beside_one_that_stays():
    both, one = (WheelResult("failed", 1, frozenset(ids)) for ids in (["a", "b"], ["b"]))
    assert score(CaseResult(None, Pair(both, one))) == "caught, beside another bug"
    assert score(CaseResult(None, Pair(one, one))) == "fails on the fixed wheel too"
