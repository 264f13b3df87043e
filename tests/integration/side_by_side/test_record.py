"""--gpu-report, JUnit's properties, and what the summary says of skips and claims."""

import os
import signal
import sys
import xml.etree.ElementTree as ET

import pytest

from pytest_gpulimits.report.files import read_record

from .conftest import REAL

MIB = 2**20
ALL_KINDS = """
    @pytest.mark.vram("8 MiB")
    def test_passes(gpu_device): gpu_device.raw_alloc(6 * 2**20)

    @pytest.mark.needs_real_gpu
    def test_faults(): fault()

    @pytest.mark.needs_real_gpu
    def test_fails(): assert 1 == 2

    @pytest.mark.vram("1 TiB")
    def test_small(): pass

    @needs(50)
    def test_busy(): pass

    @pytest.mark.skip_hardware("nvidia", reason="why")
    def test_rule(): pass

    @pytest.mark.needs_real_gpu(count=2)
    def test_no_gpu(): pass

    @pytest.mark.skip(reason="mine")
    @pytest.mark.vram("1 TiB")
    def test_other(): pass

    @pytest.mark.xfail_hardware("nvidia", run=False)
    def test_not_tried(): pass

    def test_unmarked(): pass
"""


def by_name(card):
    record = read_record(card.path / "run.json")
    return record, {test.id.partition("::")[2]: test for test in record.tests}


@pytest.mark.parametrize("options", [[], ["-n2"], ["--gpu-isolate"]])
def test_every_kind_of_outcome(card, options):
    card.start("-c", "import card; x = card.take(80, 'raw'); card.meet('holding', 'never')")
    card.wait_for("holding")
    reports = "--gpu-report=run.json", "--junitxml=junit.xml", "--gpu-wait=0.2"
    result = card.run(ALL_KINDS, *reports, *options)
    record, tests = by_name(card)
    assert record.complete
    assert {(m.name, m.arch, m.emulated, m.driver) for m in record.machines} == {
        ("NVIDIA H200", "sm_90", False, "12.4")
    }
    assert {name: test.skip or test.outcome for name, test in tests.items()} == {
        "test_passes": "passed",
        "test_faults": "failed",
        "test_fails": "failed",
        "test_small": "too small",
        "test_busy": "busy",
        "test_rule": "rule",
        "test_no_gpu": "no GPU",
        "test_other": "other",
        "test_not_tried": "xfailed",
    }
    assert (tests["test_passes"].need, tests["test_passes"].peak) == (8 * MIB, 6 * MIB)
    assert tests["test_busy"].wait >= 0.2
    assert tests["test_faults"].fault == "CUDA_ERROR_ILLEGAL_ADDRESS (700)"
    assert tests["test_fails"].reason == "assert 1 == 2"
    assert tests["test_not_tried"].reason.startswith("[NOTRUN]")

    def properties(name):
        found = ET.parse(card.path / "junit.xml").findall(f".//testcase[@name='{name}']//property")
        assert len({each.get("name") for each in found}) == len(found)
        return {each.get("name"): each.get("value") for each in found}

    assert (
        properties("test_passes").items() >= {"gpu_arch": "sm_90", "gpu_peak": str(6 * MIB)}.items()
    )
    assert properties("test_busy")["gpu_skip"] == "busy"
    assert properties("test_unmarked") == {}
    result.stdout.fnmatch_lines(
        [
            "gpulimits: NVIDIA H200*",
            "  1 skipped for lack of a GPU",
            "  1 skipped as too large; 1 TiB of usable VRAM would run it",
            "  1 skipped as other programs held the memory; see --gpu-wait",
            "  1 skipped: skip_hardware(nvidia) matches NVIDIA H200 (sm_90): why",
            "gpulimits: wrote *run.json",
        ]
    )


def test_one_run_may_span_machines(card):
    places = [f"--tx=popen//env:GPULIMITS_EMULATE={arch}" for arch in ("gfx942", "gfx1151", "")]
    source = "@pytest.mark.skip_hardware('gfx1151')\ndef test_it(): pass"
    card.run(source, "--dist=each", *places, "--gpu-report=run.json")
    record, _ = by_name(card)
    seen = {
        (record.machines[t.machine].arch, record.machines[t.machine].emulated, t.outcome)
        for t in record.tests
    }
    assert seen == {
        ("gfx942", True, "passed"),
        ("gfx1151", True, "skipped"),
        ("sm_90", False, "passed"),
    }


# An xdist worker starts the next test before the controller has heard of the last one.
NOTE_THE_FIRST_REPORT = """
import pathlib

class Listener:
    def pytest_runtest_logfinish(self):
        pathlib.Path("heard").touch()

def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Listener())
"""


@pytest.mark.parametrize("options", [[], ["-n1"], ["--gpu-isolate"]])
def test_after_ctrl_c(card, options):
    card.write("pytestmark = needs(1)\ndef test_a(): pass\ndef test_b(): meet('inside', 'never')")
    (card.path / "conftest.py").write_text(NOTE_THE_FIRST_REPORT)
    run = card.start_run("--gpu-report=run.json", *options)
    card.wait_for("inside")
    card.wait_for("heard")
    os.killpg(run.pid, signal.SIGINT)
    run.wait(60)
    record, tests = by_name(card)
    assert not record.complete
    assert [test.outcome for test in tests.values()] == ["passed", "not run"]


def test_an_abort_and_a_rerun(card):
    source = """
        pytestmark = needs(1)

        def test_dies(): os._exit(3)
        def test_flaky(tries=[]): tries.append(1); assert len(tries) == 2
    """
    card.run(source, "--gpu-isolate", "-p", "rerunfailures", "--reruns=1", "--gpu-report=run.json")
    _, tests = by_name(card)
    assert (tests["test_dies"].outcome, tests["test_flaky"].outcome) == ("failed", "passed")
    assert tests["test_dies"].fault == "the process ended with exit status 3"


def test_no_file_but_a_record_is_overwritten(card):
    result = card.run("def test_it(): pass", "--gpu-report", "test_it.py")
    result.stderr.fnmatch_lines(["*test_it.py exists and is not a run record; name another file"])
    for _ in range(2):
        assert card.run(None, "--gpu-report=out/run.json").ret == 0


def test_a_run_that_selects_nothing_is_incomplete(card):
    card.run("def test_it(): pass", "-m", "nightli", "--gpu-report=run.json")
    assert not by_name(card)[0].complete


@pytest.mark.parametrize(
    ("card", "take", "options"),
    [
        ("fake", "gpu_device.raw_alloc(n << 20)", ""),
        ("fake", "gpu_arrays.poisoned(n << 20, 'int8')", "--gpu-emulate=sm_90"),
        pytest.param("real", "gpu_device.xp.empty(n << 20, 'int8')", "", marks=REAL.marks),
        pytest.param(
            "real", "__import__('torch').empty(n << 18, device='cuda')", "", marks=REAL.marks
        ),
    ],
    indirect=["card"],
)
def test_claims_that_are_off_are_named_with_the_marker_to_paste(card, take, options):
    source = f"""
        kept = []

        @pytest.fixture
        def mib(gpu_device, gpu_arrays): return lambda n: {take}

        @pytest.mark.vram("100 MiB")
        def test_over(mib): mib(200)

        @pytest.mark.vram("1 GiB")
        def test_under(mib): mib(100)

        @pytest.mark.vram("120 MiB")
        def test_right(mib):
            cycle = [mib(100)]
            cycle.append(cycle)

        @pytest.mark.vram("120 MiB")
        def test_leaks(mib): kept.append(mib(100))
    """
    result = card.run(source, *options.split())
    result.stdout.fnmatch_lines(
        [
            "  went over the claim:",
            '    *::test_over claims 100 MiB and used 200 MiB: @pytest.mark.vram("22? MiB")',
            "  claimed more than twice what was used:",
            '    *::test_under claims 1 GiB and used 100 MiB: @pytest.mark.vram("11? MiB")',
            "  left memory allocated:",
            "    test_it.py::test_leaks: 100 MiB",
            "*4 passed*",
        ],
        consecutive=True,
    )


def test_devices_shows_what_rules_match_what_is_claimed_and_what_is_missing(
    card, pytester, monkeypatch
):
    card.write("@pytest.mark.vram('8 GiB')\ndef test_it(): meet('holding', 'never')")
    run = card.start_run()
    card.wait_for("holding")
    monkeypatch.setenv("CXX", "absent")
    pytester.run(sys.executable, "-m", "pytest_gpulimits.cli", "devices").stdout.fnmatch_lines(
        [
            "device 0: NVIDIA H200 (sm_90), GPU-a0a0*",
            "  memory: 139.5 GiB usable of 140 GiB, 140 GiB free now",
            "  versions: CUDA driver 12.4, runtime 12.2 (the system's)",
            "  rules match: sm_90, hopper, H200, nvidia, cuda, wave32",
            f"  test_it.py::test_it (pid {run.pid}) holds 8 GiB of GPU-a0a0*",
            "missing: the host emulator needs a C++17 compiler*",
            "missing: *CuPy*cuda12 extra*",
        ]
    )
