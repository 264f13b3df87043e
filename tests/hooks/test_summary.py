"""The header and the terminal summary."""

import pytest

from pytest_gpulimits.cli import main

SOURCE = """
    @mark.vram("1 MiB")
    @mark.parametrize("n", range(4))
    def test_gpu(n): pass

    @mark.skip_hardware("amd")
    def test_skipped(): pass

    def test_plain(): pass
"""
EMULATED = "gpulimits: emulated MI300X (gfx942), 64 MiB usable, kernels run on the CPU"
OPTIONS = ("--gpu-emulate=gfx942", "--gpu-memory=64M")


def ours(result):
    return [line for line in result.outlines if line.startswith("gpulimits:")]


def test_without_an_option_only_the_summary_names_the_device(run, install):
    install("H100", driver_version="12.4")
    result = run(SOURCE)
    assert len(ours(result)) == 1
    result.stdout.fnmatch_lines(
        ["*100%*", "gpulimits: H100 (sm_90), 80 GiB usable, CUDA driver 12.4, runtime *"]
    )


def test_with_an_option_the_header_does_too(run):
    run(SOURCE, *OPTIONS).stdout.fnmatch_lines([EMULATED, "collected*", EMULATED])


def test_no_summary_unless_a_gpu_test_was_selected(run):
    assert ours(run(SOURCE, "-k", "plain")) == []
    assert ours(run(SOURCE, "-k", "plain", *OPTIONS)) == [EMULATED]


def test_no_gpu_is_said(run):
    (line,) = ours(run(SOURCE))
    assert line == "gpulimits: no GPU found"


def test_workers_report_one_line_and_the_same_skips(run):
    result = run(SOURCE, "-p", "xdist", "-n2", *OPTIONS)
    result.assert_outcomes(passed=5, skipped=1)
    assert ours(result) == [EMULATED] * 2
    result.stdout.fnmatch_lines(["SKIPPED ?1? test_it.py:6: skip_hardware(amd) matches*"])


def test_the_emulator_is_named_only_once_a_test_has_used_it(run):
    (line,) = ours(run(SOURCE + "    @mark.emulate_without_gpu\n    def test_z(): pass"))
    assert line.startswith("gpulimits: no GPU found; emulate_without_gpu tests use the host")


def test_a_larger_card_is_advised_by_the_guard_and_not_by_the_wording(run, pytester, install):
    install("H100")
    rule = 'tests = "*::test_card"\nvram = "200 GiB"\nreason = "spills to host memory"'
    (pytester.path / "gpulimits.toml").write_text(f"version = 1\n[[rule]]\n{rule}")
    source = """
        def test_card(): pass

        @mark.vram("1 GiB")
        @mark.host_memory("1 TiB")
        def test_host(): pass
    """
    said = "  2 skipped as too large; 200 GiB of usable VRAM would run the largest"
    run(source).stdout.fnmatch_lines([said])


@pytest.mark.parametrize(
    ("emulated", "vram", "reason", "is_advised"),
    [
        (False, "1 GiB", "measured peak", True),
        (False, "1 GiB", "a server starts too", False),
        (True, "1 GiB", "measured peak", False),
        (True, "1 MiB", "a server starts too", True),
    ],
)
def test_an_update_of_the_rules_is_advised_only_where_it_changes_the_claim(
    run, pytester, install, monkeypatch, emulated, vram, reason, is_advised
):
    def measure(test, report):
        test.peak = 100 * 2**20

    install("H100")
    monkeypatch.setattr("pytest_gpulimits.hooks.runtest.measure_memory.after_phase", measure)
    path = pytester.path / "gpulimits.toml"
    rules = f'version = 2\n[[rule]]\ntests = "*::test_it"\nvram = "{vram}"\nreason = "{reason}"\n'
    path.write_text(rules)
    options = ["--gpu-emulate=sm_90"] if emulated else []
    output = run("def test_it(): pass", "--gpu-report=run.json", *options).stdout.str()
    assert f"test_it claims {vram} and used 100 MiB" in output
    assert ("gpulimits rules run.json --update gpulimits.toml" in output) == is_advised
    assert main(["rules", "run.json", "--update", "gpulimits.toml"]) == 0
    assert (path.read_text() != rules) == is_advised
