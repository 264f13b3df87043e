"""The `resources` probe, ROCm's note and several cards in one command, from one dry run."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

pytest.importorskip("torch")
pytest.importorskip("triton")

pytestmark = [pytest.mark.triton, pytest.mark.slow]

SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cards")
    shutil.copy(SAMPLES / "kernels.py", directory)
    shutil.copy(SAMPLES / "dry.py", directory / "test_it.py")
    options = "--gpu-dry-run", "--gpu-emulate=RTX 4090,H100,gfx942", "--gpu-report=run.json"
    ended = subprocess.run(
        [sys.executable, "-m", "pytest", *options],
        cwd=directory,
        env={**os.environ, "TRITON_CACHE_DIR": str(directory / "cache")},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 1, ended.stdout + ended.stderr
    record = json.loads((directory / "run.json").read_text(encoding="utf-8"))
    tests = {
        (each["id"].partition("::test_")[2], record["machines"][each["machine"]]["arch"]): each
        for each in record["tests"]
    }
    return SimpleNamespace(tests=tests, output=pytest.LineMatcher(ended.stdout.splitlines()))


@pytest.mark.parametrize(
    ("name", "arch"),
    [
        ("many_stages", "sm_90"),
        ("new_instruction", "sm_90"),
        *(("one_configuration_fits", arch) for arch in ("sm_89", "sm_90", "gfx942")),
        *(("cached", arch) for arch in ("sm_89", "gfx942")),
    ],
)
def test_a_kernel_that_compiles_and_fits_passes(run, name, arch):
    assert run.tests[name, arch]["outcome"] == "passed"


@pytest.mark.parametrize(
    ("name", "arch", "lines"),
    [
        (
            "many_stages",
            "sm_89",
            [
                "*product does not fit emulated RTX 4090 (sm_89): it needs 131,072 bytes of shared "
                "memory, and the limit is 101,376",
                "*that is with BM=64, BK=128, num_warps=4, num_stages=5",
                "*num_stages=4 would fit, with 98,304 bytes*",
            ],
        ),
        ("many_stages", "gfx942", ["*the limit is 65,536", "*num_stages=? would fit*"]),
        ("no_configuration_fits", "sm_90", ["*stages=8, and none of its 2 autotune config*"]),
        ("new_instruction", "sm_89", ["*copy does not compile for *", "*requires .target sm_90*"]),
        ("compiler_crash", "sm_89", ["*copy does not compile*SIGABRT: Triton's compiler crashes"]),
        ("many_warps", "sm_89", ["*copy cannot launch on*64 warps*"]),
    ],
)
def test_one_that_does_not_fails_with_the_figures(run, name, arch, lines):
    test = run.tests[name, arch]
    assert (test["outcome"], test["fault"]) == ("failed", None)
    pytest.LineMatcher(test["message"].splitlines()).fnmatch_lines(lines)


def test_each_kernel_that_fails_is_a_finding_of_its_own(run):
    names = "many_stages", "new_instruction", "two_kernels"
    first, second, both = ({f["id"] for f in run.tests[n, "sm_89"]["findings"]} for n in names)
    assert (len(both), both) == (2, first | second)


def test_a_launch_that_rocm_would_refuse_passes_on_nvidia_with_a_note(run):
    nvidia, amd = (run.tests["many_programs", arch] for arch in ("sm_90", "gfx942"))
    assert (nvidia["outcome"], amd["outcome"], amd["note"]) == ("passed", "failed", None)
    assert "grid.x * block.x is 4,294,967,296" in nvidia["note"]
    assert run.tests["cached", "sm_90"]["note"] is None
    run.output.fnmatch_lines(
        ["  note on *many_programs: copy is launched *--gpu-launch-limits=rocm makes it a failure"]
    )


def test_the_summary_shows_each_op_against_each_card(run):
    run.output.fnmatch_lines(["gpulimits: one worker for each of RTX 4090, H100, MI300X"])
    run.output.re_match_lines(
        [
            r"  MI300X \(gfx942\) +H100 \(sm_90\) +RTX 4090 \(sm_89\)$",
            r"  failed +passed +failed +test_it.py::test_many_stages \(.*multiply.*\)$",
            r"  skipped +passed +failed +test_it.py::test_new_instruction",
        ]
    )
