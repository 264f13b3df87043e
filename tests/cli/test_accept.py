"""Known findings, and `gpulimits rules --accept`."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import pytest_gpulimits.hooks.reporting.findings  # noqa: F401 (a run unloads what it imports)
from pytest_gpulimits.cli import main
from pytest_gpulimits.hooks.rulefile.parse import read_rules
from pytest_gpulimits.report.files import read_record, write_record
from pytest_gpulimits.report.record import FindingRecord
from pytest_gpulimits.rulefile.accepting.accepted import accepted_rules
from pytest_gpulimits.rulefile.document import rule_tables

from ..report.fleet import EMULATED, H100, HOSTILE, SMALL, result, run, trial

FILE = Path("gpulimits.toml")
RTX = replace(H100, name="NVIDIA GeForce RTX 4090", arch="sm_89")
H200 = replace(H100, name="NVIDIA H200")

SOURCE = """
import numpy as np, pytest

def op(x, w):
    if "empty" in BUGS and not len(x):
        return x.missing
    if "strides" in BUGS:
        w = np.lib.stride_tricks.as_strided(w, strides=(4,))
    return x * w

{mark}
def test_op(gpu_check):
    x, w = np.ones(({width}, {width}), "float32"), np.arange({width}, dtype="float32")
    gpu_check.limits(op, x, w, only=["strides", "empty"], axes=["b _", "_"])
    assert "assertion" not in BUGS

def test_wave(gpu_device):
    assert "wave" not in BUGS or gpu_device.wave_size == 32
"""


@pytest.fixture(autouse=True)
def check(pytester, monkeypatch):
    """Run the tests above, with those bugs. The record goes to CARD.json."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    pytester.makeini("[pytest]")

    def check(bugs, *options, card="sm_90", width=4, mark=""):
        moved = "\n" * width  # As by an edit above.
        pytester.makepyfile(
            test_it=f"BUGS = {bugs!r}{moved}" + SOURCE.format(width=width, mark=mark)
        )
        emulated = f"--gpu-emulate={card}", f"--gpu-report={card}.json"
        return pytester.runpytest_inprocess("-p", "gpulimits", "-rx", *emulated, *options)

    return check


def accept(*records):
    assert main(["rules", *map(str, records), "--accept", "--update", str(FILE)]) == 0
    read_rules(FILE, "")
    return rule_tables(FILE.read_text(), "")


def accept_runs(*runs):
    for number, each in enumerate(runs):
        write_record(Path(f"{number}.json"), each)
    return accept(*(f"{number}.json" for number in range(len(runs))))


def finding(finding_id, known=None, **facts):
    return FindingRecord(finding_id, "wrong values", known=known, **facts)


def failing(test_id, *finding_ids, **facts):
    return result(test_id, "failed", findings=tuple(map(finding, finding_ids)), **facts)


def test_accepted_findings_pass_a_new_one_fails_and_a_mended_one_is_removed(check):
    check("strides").assert_outcomes(failed=1, passed=1)
    rule = {"known_findings": ["op:strided-w"], "reason": "accepted"}
    assert accept("sm_90.json") == [{**rule, "ids": ["test_it.py::test_op"]}]
    assert "version = 3" in FILE.read_text()

    elsewhere = check("strides", "--gpu-memory=1GiB", card="gfx942", width=7)
    elsewhere.assert_outcomes(xfailed=1, passed=1)
    elsewhere.stdout.fnmatch_lines(
        ["  1 known finding occurred; *", "XFAIL *test_op - known findings: op:strided-w"]
    )
    assert read_record(Path("gfx942.json")).tests[0].ran
    before = FILE.read_text()
    accept("gfx942.json")
    assert FILE.read_text() == before

    planted = check("strides empty")
    planted.assert_outcomes(failed=1, passed=1)
    planted.stdout.fnmatch_lines(
        [
            "E*2 findings, 1 of them new:",
            "E*op:strided-w (known): wrong values, *",
            "E*op@*: an exception at test_it.py:*",
        ]
    )
    (both,) = accept("sm_90.json")
    assert len(both["known_findings"]) == 2

    half = check("strides", width=5)
    half.assert_outcomes(xfailed=1, passed=1)
    half.stdout.fnmatch_lines(["*no longer occur here*", "    test_it.py::test_op: op@*"])
    assert accept("sm_90.json")[0]["known_findings"] == ["op:strided-w"]

    check("").assert_outcomes(passed=2)
    assert accept("sm_90.json") == []


def test_a_record_of_no_test_is_refused(check, capsys):
    check("strides", "no_such_folder")
    capsys.readouterr()
    assert main(["rules", "sm_90.json", "--accept", "--update", str(FILE)]) != 0
    assert "the records hold no GPU test" in capsys.readouterr().err
    assert not FILE.exists()


def test_a_known_finding_hides_nothing_else(check, capsys):
    mark = '@pytest.mark.known_findings("op:strided-w", reason="see the tracker")'
    check("strides assertion", mark=mark).assert_outcomes(failed=1, passed=1)
    capsys.readouterr()
    assert accept("sm_90.json") == []
    assert "1 test will still fail" in capsys.readouterr().err
    shown = check("strides", "--runxfail", mark=mark)
    shown.stdout.fnmatch_lines(["E*finding op:strided-w; *", "*1 failed, 1 passed*"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("", "it names no finding"), ('"strides"', "'strides' is not a finding's id"), ("3", "3 is")],
)
def test_a_wrong_marker_is_a_clear_error(check, arguments, message):
    outcome = check("", mark=f"@pytest.mark.known_findings({arguments})")
    outcome.assert_outcomes(errors=1, passed=1)
    assert message in outcome.stdout.str()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ("findings=[]", "it names no finding"),
        ("findings='strides'", "'strides' is not a finding's id"),
        ("findings='op:large', strict=False", "strict has no effect beside findings"),
    ],
)
def test_wrong_findings_of_a_card_are_a_clear_error(check, keywords, message):
    outcome = check("", mark=f"@pytest.mark.xfail_hardware('sm_90', {keywords})")
    outcome.assert_outcomes(errors=1, passed=1)
    assert message in outcome.stdout.str()


def test_a_failure_on_one_card_is_expected_there_until_it_passes(check):
    only = "-k", "wave"
    check("wave", *only).assert_outcomes(passed=1)
    check("wave", *only, card="gfx942").assert_outcomes(failed=1)
    (rule,) = accept("sm_90.json", "gfx942.json")
    assert (rule["xfail_hardware"], rule["ids"]) == (["gfx942"], ["test_it.py::test_wave"])
    assert rule["reason"].startswith("accepted: AssertionError: assert ('wave' not in")
    check("wave", *only, card="gfx942").assert_outcomes(xfailed=1)
    assert accept("sm_90.json", "gfx942.json") == accept("sm_90.json") == [rule]
    check("", *only, card="gfx942").assert_outcomes(xpassed=1)
    assert accept("gfx942.json") == []


def test_a_finding_of_one_card_hides_no_other_there_and_is_new_elsewhere(check, capsys):
    check("").assert_outcomes(passed=2)
    check("strides", card="gfx942").assert_outcomes(failed=1, passed=1)
    (rule,) = accept("sm_90.json", "gfx942.json")
    assert (rule["xfail_hardware"], rule["findings"]) == (["gfx942"], ["op:strided-w"])
    known = check("strides", card="gfx942")
    known.stdout.fnmatch_lines(["XFAIL *op:strided-w; xfail_hardware(gfx942) *: accepted: *"])
    assert accept("gfx942.json") == [rule]
    check("strides").assert_outcomes(failed=1, passed=1)

    check("strides assertion", card="gfx942").assert_outcomes(failed=1, passed=1)
    capsys.readouterr()
    assert accept("gfx942.json") == [rule]
    assert "1 test will still fail" in capsys.readouterr().err

    check("strides empty", card="gfx942").assert_outcomes(failed=1, passed=1)
    assert len(accept("gfx942.json")[0]["findings"]) == 2
    check("strides", card="gfx942").assert_outcomes(xfailed=1, passed=1)
    assert accept("gfx942.json") == [rule]
    check("", card="gfx942").assert_outcomes(passed=2)
    assert accept("gfx942.json") == []


def test_without_update_it_says_that_nothing_is_saved(check, capsys):
    check("strides").stdout.fnmatch_lines(["*rules run.json --accept --update gpulimits.toml`."])
    assert main(["rules", "sm_90.json", "--accept"]) == 0
    assert "no file was changed; to save these, add --update" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fails", "passes", "names"),
    [
        ([RTX, EMULATED], [H100], [["gfx942", "sm_89"]]),
        ([H100], [H200, RTX], [["H100"]]),
        ([replace(RTX, dry_run=True)], [replace(H100, dry_run=True)], [["sm_89"]]),
        ([H100], [SMALL], []),
        ([H100, RTX], [], []),
        ([H100], [replace(RTX, dry_run=True), EMULATED], []),
        ([replace(H100, fenced=True)], [RTX], []),
    ],
    ids=["archs", "a product", "dry runs", "one kind", "everywhere", "weaker runs", "the fence"],
)
def test_a_card_is_named_only_if_it_explains_the_failure(fails, passes, names):
    runs = [run(each, result("t", "failed", reason=HOSTILE)) for each in fails]
    rules = accept_runs(*runs, *(run(each, result("t")) for each in passes))
    assert [each["xfail_hardware"] for each in rules] == names


def test_a_fault_is_not_run_and_an_unexpected_pass_is_not_hidden():
    faulted = result("a", "failed", fault="illegal address")
    unexpected = result("b", "failed", reason="[XPASS(strict)] wave64")
    (rule,) = accept_runs(run(RTX, faulted, unexpected), run(H100, result("a"), result("b")))
    assert (rule["ids"], rule["run"]) == (["a"], False)


def test_a_card_that_did_not_reach_a_finding_does_not_make_it_the_other_card_s():
    large = failing("t", "op:large", trials=(trial("failed"),))
    unreached = result("t", trials=(trial("passed", 2**20), trial("not checked")))
    (rule,) = accept_runs(run(H100, large), run(RTX, unreached))
    assert rule["known_findings"] == ["op:large"]


def test_a_finding_stays_while_any_machine_has_it():
    rules = accept_runs(run(H100, failing("t", "op:large"), failing("other", "op:far-x")))
    known = result("t", "xfailed", ran=True, findings=(finding("op:large", "rule"),))
    assert accept_runs(run(H100, known), run(RTX, result("t", gone=("op:large",)))) == rules


def test_the_user_s_own_rules_and_comments_stay(capsys):
    own = 'version = 2\n\n[[rule]]  # Ours.\ntests = "t*"\nknown_findings = ["op:a", "op:b"]\n'
    FILE.write_text(own)
    findings = finding("op:a", "rule"), finding("op:c", other_ids=("op:d",))
    _, added = accept_runs(run(H100, result("t", "failed", findings=findings, gone=("op:b",))))
    assert added["known_findings"] == ["op:c", "op:d"]
    assert FILE.read_text().startswith(own.replace("= 2", "= 3"))
    assert "own marker or rule:\n  t: op:b\n" in capsys.readouterr().err


def test_the_files_of_the_release_before_are_taken(capsys):
    shutil.copy(Path(__file__).with_name("samples") / "aa71c58.toml", FILE)
    before = FILE.read_text()
    accept(Path(__file__).parents[1] / "report" / "samples" / "aa71c58.json")
    assert FILE.read_text() == before
    assert "will still fail, with no new finding in the records" in capsys.readouterr().err


states = st.dictionaries(
    st.sampled_from(["a", "b[*]", "c"]), st.sets(st.sampled_from("xyz")), min_size=1
)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(states, min_size=1, max_size=4))
def test_after_any_runs_each_test_lists_what_it_last_had(sequence):
    FILE.unlink(missing_ok=True)
    id2known = {}
    for state in sequence:
        state = {test: {f"op:{name}" for name in names} for test, names in state.items()}
        tests = [
            failing(test, *now, gone=tuple(id2known.get(test, set()) - now))
            for test, now in state.items()
        ]
        id2known |= state
        listed = accepted_rules(accept_runs(run(H100, *tests)))
        assert {test: rule["known_findings"] for test, (rule,) in listed.items()} == {
            test: sorted(known) for test, known in id2known.items() if known
        }
