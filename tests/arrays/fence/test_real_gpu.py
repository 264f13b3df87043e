"""--gpu-fence with the real torch, Triton and CuPy, on the ordinary tests in on_gpu/."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.needs_real_gpu,
    pytest.mark.only_hardware("nvidia"),
    pytest.mark.vram("3 GiB"),
    pytest.mark.skipif(not all(map(find_spec, ["torch", "triton"])), reason="needs torch, Triton"),
]

FAULT = "the GPU faulted during this test's call: *ILLEGAL_ADDRESS*"
WRITE = "a write before the start of an allocation of 4,000 bytes, at byte offsets -8 to -1"


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    shutil.copytree(Path(__file__).with_name("on_gpu"), pytester.path, dirs_exist_ok=True)
    options = "-p", "gpulimits", "--gpu-memory=16GiB", "--tb=short"
    return lambda *args: pytester.runpytest_subprocess(*options, *args)


@pytest.mark.parametrize("test", ["test_triton", "test_autograd", "test_cupy"])
def test_planted_bugs_pass_plainly_and_fail_under_the_fence(run, test):
    run(f"planted.py::{test}").assert_outcomes(passed=5)
    result = run(f"planted.py::{test}", "--gpu-fence")
    result.assert_outcomes(passed=1, failed=4)
    if test == "test_cupy":
        launch = "doubled {} with grid (4, 1, 1) and block (256, 1, 1)"
        culprits = map(launch.format, ["faulted", "faulted", "made that write"])
        origin = "  launched at *planted.py:*: cupy.RawKernel(*"
    else:
        culprits = [
            "*triton_kernel.py:8, in doubled: the load reaches element 1,000 of x, *",
            "*triton_kernel.py:9, in doubled: the store reaches element 1,000 of y, *",
            "*triton_kernel.py:9, in doubled: the store reaches element -2 of y, *",
        ]
        origin = "  launched at *planted.py:*: doubled*"
    findings = zip([FAULT, FAULT, WRITE], culprits, strict=True)
    lines = [line for finding in findings for line in (*finding, origin)]
    result.stdout.fnmatch_lines([*lines, "*unwritten*", "Under the fence, memory that nothing*"])


def test_features_work_or_the_summary_names_the_test(run):
    result = run("features.py", "--gpu-fence")
    assert result.ret == 0
    unfenced = "".join(line for line in result.outlines if " fenced" in line)
    for name in "graph", "pool", "snapshot", "sharing", "out_of_memory", "compile[reduce":
        assert f"::test_{name}" in unfenced
    for name in "statistics", "record_stream", "threads", "data_loader", "autotuner", "compile[def":
        assert f"::test_{name}" not in unfenced


def test_libraries_get_the_alignment_that_they_need(run):
    """The summary, which -rP shows, names the tests that needed more than 16 bytes."""
    result = run("libraries.py", "--gpu-fence")
    result.assert_outcomes(passed=7)
    result.stdout.fnmatch_lines(["*it failed with arrays aligned to 16 bytes*needs_alignment*"])


def test_the_marker_works_once_torch_has_started(run, pytester):
    source = """
    import pytest, torch

    early = torch.ones(5, device="cuda")

    def is_fenced():
        torch.ones(7, device="cuda")
        return bool(torch.empty(7, device="cuda").isnan().all())

    @pytest.mark.parametrize("on", [False, pytest.param(True, marks=pytest.mark.fence)] * 2)
    def test_it(on):
        global early
        early = early + 1
        assert is_fenced() == on
    """
    run(pytester.makepyfile(source)).assert_outcomes(passed=4)
