"""The three commands on a library of Triton ops, with no GPU. All tests share one run of them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from pytest_gpulimits.writing.data import archive

pytest.importorskip("torch")
pytest.importorskip("triton")

pytestmark = [pytest.mark.triton, pytest.mark.slow]

SAMPLES = Path(__file__).with_name("samples")


def run_pytest(project, *options):
    """`tests` gives each test's outcome and message, by its name."""
    command = [sys.executable, "-m", "pytest", "-p", "no:randomly", "--junitxml=junit.xml"]
    result = subprocess.run([*command, *options], cwd=project, capture_output=True, text=True)
    tests = {}
    for case in ElementTree.parse(project / "junit.xml").iter("testcase"):
        ends = [(each.tag, each.text) for each in case if each.get("message")]
        tests[case.get("name")] = (ends or [("passed", "")])[0]
    return SimpleNamespace(status=result.returncode, output=result.stdout, tests=tests)


def make_project(directory):
    shutil.copytree(SAMPLES / "tinykernels", directory / "tinykernels")
    (directory / "tests").mkdir()
    shutil.copy(SAMPLES / "their_tests.py", directory / "tests/test_ops.py")
    return directory


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("library"))


@pytest.fixture(scope="module")
def writing(project):
    return run_pytest(project, "tests", "--gpu-dry-run", "--gpu-write-checks=tinykernels")


@pytest.fixture(scope="module")
def written(project, writing):
    return (project / "gpu_checks/test_tinykernels_ops.py").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def checking(project, writing):
    shutil.copy(SAMPLES / "stand_ins.py", project / "test_stand_ins.py")
    options = "--gpu-dry-run", "--gpu-report=run.json"
    return run_pytest(project, "gpu_checks", "test_stand_ins.py", *options)


def test_no_watched_test_passes_and_the_rest_are_counted(writing):
    assert writing.status == 0, writing.output
    assert {outcome for outcome, _ in writing.tests.values()} == {"skipped"}
    assert "6 skipped, 8 deselected" in writing.output
    assert "wrote 7 checks of 6 ops to gpu_checks" in writing.output


def test_a_reference_is_listed_and_gets_no_check(project, writing):
    index = json.loads((project / "gpu_checks/written.json").read_text(encoding="utf-8"))
    assert list(index["not_written"]) == ["tinykernels.ops:naive_double"]
    assert "tinykernels.ops.naive_double: it launches no kernel" in writing.output


@pytest.mark.parametrize(
    "text",
    [
        "from tinykernels import Scale, ScaleFunction, double, take_rows\n",
        'x = saved.array("x", (3, 100), "float32")\n    gpu_check.limits(double, x)',
        'x = saved.array("x", (3, 100), "float16")\n    gpu_check.limits(double, x)',
        'gpu_check.limits(take_rows, table, kwargs={"rows": rows})',
        "strides=(1, 3), requires_grad=True)\n    factor = 0.5\n",
        "gpu_check.limits(ScaleFunction.apply, x, factor)",
        "module = Scale(100)\n    module.eval()\n    module.factor = 4.0\n    saved.load_state(",
        'with torch.autocast("cuda", dtype=torch.bfloat16):\n        gpu_check.limits(module, x)',
        "gpu_check.limits(torch.ops.tinykernels.triple, x)",
        "# x gets random values",
        'gpu_check.limits(scale_dense, x, factor, skip="strides")',
    ],
)
def test_each_kind_of_call_is_written(written, text):
    assert text in written


def test_indices_keep_their_values(project, writing):
    saved = archive.read(project / "gpu_checks/data/take_rows_1.npz")
    assert saved["rows"].values.numbers.tolist() == [6, 0, 3]


def test_the_files_pass_ruff(project, writing, assert_passes_ruff):
    assert_passes_ruff(project / "gpu_checks")


def test_the_checks_find_the_bug_and_no_other(written, checking):
    checks = {name: end for name, end in checking.tests.items() if f"def {name}(" in written}
    outcome, message = checks.pop("test_take_rows_1")
    assert outcome == "failure"
    assert "start = tl.load(rows + place) * width" in message
    assert list(checks.values()) == [("passed", "")] * 6


def test_once_the_finding_is_accepted_the_checks_are_green(project, checking):
    rules = "rules", "run.json", "--accept", "--update", "gpulimits.toml"
    subprocess.run([sys.executable, "-m", "pytest_gpulimits.cli", *rules], cwd=project, check=True)
    assert "test_take_rows_1" in (project / "gpulimits.toml").read_text(encoding="utf-8")
    again = run_pytest(project, "gpu_checks", "--gpu-dry-run", "-k", "take_rows")
    assert (checking.status, again.status, len(again.tests)) == (1, 0, 1), again.output


@pytest.mark.parametrize(
    ("name", "outcome", "text"),
    [
        ("up_to_a_launch", "skipped", "the test ends at scale_kernel"),
        ("no_launch", "skipped", 'its tensors on "cuda" were on the CPU'),
        ("default_device", "skipped", 'its tensors on "cuda" were on the CPU'),
        ("on_the_cpu", "passed", ""),
        ("queries", "passed", ""),
        ("hooks", "passed", ""),
        ("a_kept_kernel", "failure", "start = tl.load(rows + place) * width"),
    ],
)
def test_code_for_a_gpu_in_a_dry_run(checking, name, outcome, text):
    found, message = checking.tests[f"test_{name}"]
    assert found == outcome, message
    assert text in message


@pytest.mark.needs_real_gpu
def test_on_a_gpu(tmp_path):
    writing = run_pytest(make_project(tmp_path), "tests", "--gpu-write-checks=tinykernels")
    assert "wrote 7 checks of 6 ops to gpu_checks" in writing.output
    options = "-k", "take_rows or scale_1", "--gpu-memory=1GiB"
    tests = run_pytest(tmp_path, "gpu_checks", *options).tests
    assert "start = tl.load(rows + place) * width" in tests["test_take_rows_1"][1]
    assert tests["test_scale_1"][0] != "failure", tests["test_scale_1"][1]
