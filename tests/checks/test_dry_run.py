"""`--gpu-dry-run` as a user meets it. The tests in dry_run/ run in a few shared processes."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

pytestmark = [pytest.mark.triton, pytest.mark.slow]

SAMPLES = Path(__file__).with_name("dry_run")

CONFTEST = """
import torch, triton

target = triton.runtime.driver.active.get_current_target()
assert torch.cuda.is_available()
assert (target.backend == "hip") == bool(torch.version.hip)
assert torch.cuda.get_device_capability() == ((9, 4) if torch.version.hip else (9, 0))
"""


def dry_run(directory, sample, *options):
    """Run a sample. `tests` gives each test's outcome and message, by its name without test_."""
    shutil.copy(SAMPLES / sample, directory / f"test_{sample}")
    (directory / "conftest.py").write_text(CONFTEST, encoding="utf-8")
    command = [sys.executable, "-m", "pytest", "--gpu-dry-run", "--junitxml=junit.xml"]
    output = subprocess.run(
        [*command, "--gpu-report=run.json", *options], cwd=directory, capture_output=True, text=True
    )
    assert output.returncode in (0, 1), output.stdout + output.stderr
    tests = {}
    for case in ElementTree.parse(directory / "junit.xml").iter("testcase"):
        ends = [(each.tag, each.text) for each in case if each.get("message")]
        tests[case.get("name").removeprefix("test_")] = (ends or [("passed", "")])[0]
    record = json.loads((directory / "run.json").read_text(encoding="utf-8"))
    return SimpleNamespace(tests=tests, output=output.stdout, record=record)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return dry_run(tmp_path_factory.mktemp("dry"), "ops.py")


def place(comment):
    lines = (SAMPLES / "ops.py").read_text(encoding="utf-8").splitlines()
    return f"test_ops.py:{next(n for n, line in enumerate(lines, 1) if line.endswith(comment))}, in"


@pytest.mark.parametrize(
    "name", ["sound", "sound_tables", "short_rows", "all_but_bounds", "examples_on_cuda"]
)
def test_a_sound_op_passes(run, name):
    assert run.tests[name] == ("passed", "")


@pytest.mark.parametrize("name", ["axes", "grid"])
def test_a_broken_limit_is_not_put_down_to_a_wrong_guess(run, name):
    outcome, message = run.tests[name]
    assert outcome == "failure"
    assert "cannot grow by repeating it" not in message


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("axes", place("# the row's start")),
        ("backward", place("# the row's start")),
        ("custom_op", place("# the row's start")),
        ("temporary", "past 2^31 elements of a temporary"),
        ("below_any_limit", place("# far below any limit")),
        ("strides", place("# the row's start")),
        ("tables", place("# the table's row")),
        ("bounds", f"{place('# the load')} copy_rows: the load reaches element 3,000 of x"),
        ("routed", place("# the table's row")),
        ("race", "add_rows has a race, at element 0 of y"),
        ("grid", "grid.y is past the limit of 65,535"),
        ("no_compile", "range must be a power of 2"),
        ("an_amd_option", "waves_per_eu was specified but unrecognised"),
    ],
)
def test_a_bug_fails_with_its_line(run, name, expected):
    outcome, message = run.tests[name]
    assert outcome == "failure"
    assert expected in message


def test_the_reproducer_is_for_a_gpu(run):
    (test,) = (each for each in run.record["tests"] if each["id"].endswith("::test_axes"))
    assert 'device="cuda"' in test["findings"][0]["reproducer"]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("an_axis_that_is_tied_to_a_closure", "the axis may be tied to another size"),
        ("an_unrolled_kernel", "unrolled is unrolled further at each length"),
        ("no_kernel", "the op launches no Triton kernel"),
        ("item", "values that a dry run does not compute, in item()"),
        ("own_error", "raises ValueError: rows must be short and contiguous"),
        ("a_probe_that_needs_a_gpu", "a dry run cannot show this"),
        ("a_launch_outside_a_check", "runs no Triton kernel"),
        ("a_cuda_tensor", 'its tensors on "cuda" were on the CPU'),
        ("an_unreadable_triton", f"cannot read Triton {triton.__version__}"),
    ],
)
def test_what_cannot_be_checked_says_why_and_does_not_pass(run, name, reason):
    outcome, message = run.tests[name]
    assert outcome == "skipped"
    assert reason in message


def test_the_summary_and_the_record_say_that_it_was_a_dry_run(run):
    assert "gpulimits: this was a dry run" in run.output
    assert [machine["dry_run"] for machine in run.record["machines"]] == [True]


def test_as_an_amd_gpu_and_strictly(tmp_path):
    options = "--gpu-emulate=gfx942", "--gpu-strict", "-k", "short_rows or no_kernel"
    tests = dry_run(tmp_path, "ops.py", *options).tests
    assert [outcome for outcome, _ in tests.values()] == ["failure", "failure"]
    assert "past ROCm's limit" in tests["short_rows"][1]


@pytest.mark.emulate_without_gpu
def test_without_the_option_nothing_is_patched(gpu_device):
    patched = triton.JITFunction.run, triton.runtime.Autotuner.run, torch.cuda.is_available
    assert not any("gpulimits" in each.__module__ for each in patched)
    assert torch.zeros(1, device=gpu_device.torch_device).is_cuda != gpu_device.emulated


@pytest.mark.skipif(not find_spec("liger_kernel"), reason="needs liger-kernel 0.8.7")
def test_real_ops(tmp_path):
    tests = dry_run(tmp_path, "liger.py", "--gpu-strict").tests
    assert "group_norm.py:56, in _group_norm_forward_kernel" in tests["group_norm"][1]
    assert "embedding.py:29, in embedding_forward_kernel" in tests["embedding"][1]
    assert tests["rms_norm"] == tests["swiglu"] == ("passed", "")
