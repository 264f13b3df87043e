"""What a run puts in its record, and what the gate then makes of it."""

import re

import pytest

# An in-process run unloads what it imported, so load this once for all runs.
import pytest_gpulimits.hooks.reporting.selection  # noqa: F401
from pytest_gpulimits.cli import main
from pytest_gpulimits.report.files import read_record
from pytest_gpulimits.report.health import health_of
from pytest_gpulimits.report.matrix import merge
from pytest_gpulimits.report.record import TrialRecord

WORKERS = pytest.param(["-p", "xdist", "-n2", "--gpu-emulate=sm_90"], marks=pytest.mark.slow)


@pytest.fixture
def record(run, install, pytester):
    """Run `source` on an H100, and return the record. `record.result` is pytest's result."""

    def record(source, *args):
        install("H100")
        record.result = run(source, "--gpu-report=run.json", *args)
        return read_record(pytester.path / "run.json")

    return record


def gate():
    return main(["report", "run.json", "--fail-never-ran"])


def name(test):
    return test.id.rpartition("::")[2]


def test_a_test_has_run_only_if_its_body_did(record):
    source = """
        import unittest

        @pytest.fixture
        def broken(): raise KeyError
        @pytest.fixture
        def ends_badly(): yield; raise KeyError

        def test_passes(): pass
        def test_fails(): assert False
        def test_teardown_fails(ends_badly): pass
        @mark.xfail
        def test_xfails(): assert False
        @mark.xfail(strict=True)
        def test_xpasses(): pass

        def test_no_setup_fails(broken): pass
        @mark.xfail
        def test_no_setup_xfails(broken): pass
        @mark.xfail(run=False)
        def test_no_not_tried(): pass
        def test_no_skips(): pytest.skip("later")
        def test_no_gives_up(): pytest.xfail("hangs")

        class TestBadSetUp(unittest.TestCase):
            def setUp(self): raise KeyError
            def test_no_unittest(self): pass

        class TestGoodSetUp(unittest.TestCase):
            def test_unittest(self): self.fail()
    """
    made = record(source, "--gpu-all-tests")
    assert len(made.tests) == 12
    expected = {name(test) for test in made.tests if name(test).startswith("test_no_")}
    assert set(map(name, merge({"run": made}).never_ran)) == expected
    assert gate() == 1


@pytest.mark.parametrize(("option", "status"), [("-q", 0), ("--setup-only", 1), ("-knone", 1)])
def test_the_gate_passes_only_a_run_that_ran(record, option, status):
    record("@mark.vram('1 MiB')\ndef test_it(): pass", option)
    assert gate() == status


def test_a_run_with_no_gpu_test_fails_the_gate(record):
    assert record("def test_it(): pass").complete
    assert gate() == 1


@pytest.mark.parametrize("options", [[], WORKERS])
@pytest.mark.parametrize("source", ["", "@mark.vram('1 MiB')\ndef test_it(): pass"])
def test_modules_skipped_at_collection_are_recorded(record, pytester, options, source):
    """xdist itself passes on only one of two skips that come from the same line."""
    helper = "import pytest\ndef need(): pytest.importorskip('absent_package')"
    skips = "import helper; helper.need()"
    pytester.makepyfile(helper=helper, test_a=skips, test_b=skips)
    missed = record(source, *options).missed
    assert [(each.id, each.kind) for each in missed] == [
        ("test_a.py", "skipped at collection"),
        ("test_b.py", "skipped at collection"),
    ]
    assert "could not import 'absent_package'" in missed[0].reason
    assert gate() == 1


def test_a_module_that_cannot_be_imported_is_a_failure(record, pytester):
    pytester.makepyfile(test_a="import absent_package")
    made = record("def test_it(gpu_device): pass", "--continue-on-collection-errors")
    assert made.missed[0].reason == "ModuleNotFoundError: No module named 'absent_package'"
    assert (made.complete, health_of(merge({"run": made})).failed) == (False, 1)


@pytest.mark.parametrize(
    ("ending", "options"),
    [
        ("assert False", "-x"),
        ("pytest.exit('done', returncode=0)", ""),
        pytest.param("os._exit(1)", "-p xdist -n1 --max-worker-restart=0", marks=pytest.mark.slow),
    ],
)
def test_selected_tests_that_were_never_reached_are_recorded(record, ending, options):
    source = f"""
        import os
        def test_first(): {ending}
        def test_plain(): pass
        def test_fixture(gpu_device): pass
        @mark.vram("1 MiB")
        def test_marker(): pass
        def test_deselected(gpu_device): pass
    """
    made = record(source, "-k", "not deselected", *options.split())
    assert [(name(each), each.kind) for each in made.missed] == [
        ("test_fixture", "not reached"),
        ("test_marker", "not reached"),
    ]
    assert not made.complete
    assert [machine.name for machine in made.machines] == ["H100"]


@pytest.mark.slow
def test_a_worker_that_dies_leaves_a_failure(record):
    source = """
        import os
        pytestmark = mark.vram("1 MiB")
        @pytest.fixture
        def dies(): os._exit(1)
        def test_in_setup(dies): pass
        def test_in_call(): os._exit(1)
    """
    made = record(source, "-p", "xdist", "-n1", "--gpu-emulate=sm_90")
    assert [(name(each), each.kind) for each in made.missed] == [
        ("test_in_setup", "crashed in set-up")
    ]
    assert [(name(t), t.outcome, t.ran) for t in made.tests] == [("test_in_call", "failed", True)]
    assert health_of(merge({"run": made})).failed == 2


@pytest.mark.parametrize("options", [[], WORKERS])
@pytest.mark.parametrize("bad", [("gemm-tf32", "fast"), ("gemm", "tf32-fast")])
def test_two_cases_that_share_an_id_both_stay(record, options, bad):
    source = f"""
        @mark.parametrize("variant", ["fast", "tf32-fast"])
        @mark.parametrize("op", ["gemm-tf32", "gemm"])
        def test_a(op, variant): assert (op, variant) != {bad}
    """
    matrix = merge({"run": record(source, "--gpu-all-tests", *options)})
    assert len(matrix.rows) == 4
    case = 1 if bad[0] == "gemm-tf32" else 2
    assert [row.label for row in matrix.failed] == [
        f"test_it.py::test_a[gemm-tf32-fast] (case {case})"
    ]


@pytest.mark.slow
def test_an_xdist_group_is_no_part_of_an_id(record):
    source = "@mark.xdist_group('g')\ndef test_it(gpu_device): pass"
    made = record(source, "-p", "xdist", "-n1", "--dist=loadgroup", "--gpu-emulate=sm_90")
    assert ([test.id for test in made.tests], made.missed) == (["test_it.py::test_it"], [])


def test_making_a_claim_is_not_waiting(record):
    made = record("@mark.vram('1 GiB')\n@mark.parametrize('n', range(3))\ndef test_it(n): pass")
    assert [test.wait for test in made.tests] == [0, 0, 0]


def test_a_message_that_starts_with_a_newline_gives_a_reason(record):
    source = "import numpy\ndef test_it(): numpy.testing.assert_allclose(1, 2)"
    (test,) = record(source, "--gpu-all-tests").tests
    assert test.reason.startswith("AssertionError: Not equal to tolerance rtol=1e-07, atol=0; Mis")


def test_a_failure_keeps_its_point_and_its_whole_message(record, pytester):
    pytester.makepyfile(test_a="raise ImportError('no libcuda:\\ninstall the driver')")
    source = """
        @pytest.fixture
        def ends_badly(): yield; raise KeyError("in teardown")
        def test_twice(gpu_device, ends_badly): raise ValueError("title\\npoint\\n3\\nlast line")
        def test_fixture(gpu_device, absent): pass
        def test_plain(): assert [1] == [2]
    """
    made = record(source, "--continue-on-collection-errors", "--color=yes", "-vv")
    twice, fixture = made.tests
    assert twice.reason == "ValueError: title; point; 3"
    assert re.search(r"E +last line\n.*E +KeyError: 'in teardown'", twice.message, re.S)
    assert fixture.reason == "fixture 'absent' not found"
    assert made.missed[0].reason == "ImportError: no libcuda: install the driver"
    assert "test_a.py:1" in made.missed[0].message
    (plain,) = made.failed_outside
    assert name(plain) == "test_plain"
    assert "At index 0 diff" in plain.message
    assert "\x1b" not in plain.reason + plain.message


def test_a_claim_of_the_whole_card_and_one_in_mid_test_are_recorded(record):
    source = """
        from pytest_gpulimits.launch.current import reserving

        @mark.vram("all")
        def test_whole():
            with reserving(2**20): pass
        def test_more(gpu_device):
            with reserving(2**20): pass
            with reserving(2**50): pass
    """
    whole, more = record(source).tests
    assert (whole.whole, whole.reservations, more.whole) == (True, (), False)
    (reservation,) = more.reservations
    assert (reservation.need, reservation.wait) == (2**20, 0)
    assert more.start <= reservation.start <= reservation.stop <= more.stop


def test_the_file_holds_the_results_so_far_while_the_run_goes_on(record, pytester, monkeypatch):
    monkeypatch.setattr("pytest_gpulimits.hooks.reporting.saving._PAUSE_PER_SAVE", 0)
    source = """
        import shutil
        pytestmark = mark.vram("1 MiB")
        def test_a(): shutil.copy("run.json", "a.json"); assert False
        def test_b(gpu_check): shutil.copy("run.json", "b.json")
    """
    assert record(source).complete
    first, second = (read_record(pytester.path / f"{letter}.json") for letter in "ab")
    assert (first.tests, len(first.missed), first.machines[0].name) == ([], 2, "H100")
    assert [(name(test), test.outcome) for test in second.tests] == [("test_a", "failed")]
    assert [(name(m), m.kind, m.uses_gpu_check) for m in second.missed] == [
        ("test_b", "no result", True)
    ]
    assert not second.complete


def test_after_running_out_of_memory_the_claim_is_not_given_as_enough(record):
    source = """
        @mark.vram("1 MiB", oom="skip")
        def test_it(gpu_device): gpu_device.raw_alloc(2**40)
    """
    record(source, "--gpu-emulate=sm_90", "--gpu-memory=1G")
    record.result.stdout.fnmatch_lines(["  1 skipped after running out of memory; how much *"])
    record.result.stdout.no_fnmatch_line("*would run it*")


def test_a_file_that_only_names_the_format_is_not_overwritten(run, pytester):
    path = pytester.makefile(".json", settings='{"accepts": ["pytest-gpulimits run"]}')
    result = run("def test_it(): pass", "--gpu-report=settings.json")
    result.stderr.fnmatch_lines(["*settings.json exists and is not a run record*"])
    assert "accepts" in path.read_text()


def test_trials_reach_the_record_and_the_summary(record):
    source = """
        from pytest_gpulimits.checks.trials import Trial

        def test_it(request, tries=[]):
            request.config.pluginmanager.get_plugin("gpulimits-lifecycle")._test.trials += [
                Trial("axes", "axis 0", "passed", None, 2**32),
                Trial("empty", "no rows", "refused", "ValueError: no\\nrows", op="scan"),
                Trial("empty", "no columns", "refused", "ValueError: no\\nrows", op="scan"),
                Trial("empty", "no rows", "refused", "ValueError: no\\nrows", check=1),
                Trial("axes", "axis 1", "not checked", "needs 9 GiB"),
            ]
            tries.append(1)
            assert len(tries) == 2
    """
    (test,) = record(source, "--gpu-all-tests", "-p", "rerunfailures", "--reruns=1").tests
    assert test.trials[0] == TrialRecord("axes", "axis 0", "passed", None, 2**32)
    record.result.stdout.fnmatch_lines(
        [
            "  gpu_check's trials: 1 passed, 3 refused, 1 not checked",
            "    2 refused by scan: ValueError: no rows",
            "    1 refused by test_it.py::test_it: ValueError: no rows",
            "    1 not checked: needs 9 GiB",
        ]
    )


def test_a_check_that_skips_keeps_its_trials_and_has_not_run(record, capsys):
    source = """
        from pytest_gpulimits.exceptions import UnsupportedError
        from pytest_gpulimits.launch.current import check_log
        from pytest_gpulimits.checks.trials import Trial

        def test_it(gpu_device):
            check_log().trials.append(Trial("axes", "axis 0", "passed", None, 70_000))
            raise UnsupportedError("no axis got past 2^31 elements")
    """
    (test,) = record(source).tests
    assert (test.outcome, len(test.trials), gate()) == ("skipped", 1, 1)
    assert "passed up to 70,000 elements on real hardware" in capsys.readouterr().out


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="needs pytest's own subtests")
def test_a_test_whose_subtests_all_skip_has_not_run(record):
    source = """
        @mark.parametrize("skipped", ["ab", "a"])
        def test_it(subtests, skipped):
            for letter in "ab":
                with subtests.test(letter):
                    if letter in skipped: pytest.skip("not on this card")
    """
    made = record(source, "--gpu-all-tests")
    assert [(t.ran, t.outcome) for t in made.tests] == [(False, "skipped"), (True, "passed")]
    assert gate() == 1


def test_a_failure_outside_the_gpu_tests_is_not_healthy(record):
    made = record("@mark.vram('1 MiB')\ndef test_gpu(): pass\ndef test_plain(): assert False")
    assert health_of(merge({"run": made})).problems == ["1 failure outside GPU tests"]


@pytest.mark.parametrize(
    ("conftest", "option", "status"),
    [("raise ImportError", "-q", 1), ("", "--gpu-timeout=abc", 1), ("", "--collect-only", 0)],
)
def test_an_earlier_record_does_not_pass_for_a_run_that_could_not_start(
    record, pytester, conftest, option, status
):
    source = "@mark.vram('1 MiB')\ndef test_it(): pass"
    earlier = record(source)
    pytester.makeconftest(conftest)
    assert (record(source, option).tests, gate()) == (earlier.tests, status)
    shown = merge({"run": read_record(pytester.path / "run.json")}).rows
    assert len(shown) == (0 if status else 1)


def test_under_the_fence_every_test_that_is_not_reached_is_named(record):
    source = "def test_a(): assert False\ndef test_b(): pass"
    made = record(source, "--gpu-fence", "--gpu-emulate=sm_90", "-x")
    assert [(name(each), each.kind) for each in made.missed] == [("test_b", "not reached")]
