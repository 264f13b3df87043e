"""`gpulimits rules`. Its files are read back as the plugin reads them."""

import os
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from pytest_gpulimits.cli import main
from pytest_gpulimits.hardware.specs.sizes import parse_size
from pytest_gpulimits.hooks.rulefile.parse import read_rules
from pytest_gpulimits.report.files import write_record
from pytest_gpulimits.rulefile.document import read_file, rule_tables
from pytest_gpulimits.rulefile.match import Matcher, read_patterns

from ..report.fleet import EMULATED, GIB, H100, NO_GPU, SMALL, result, run, trial
from ..report.test_files import SAMPLE

MIB = 2**20
FILE = Path("gpulimits.toml")


@pytest.fixture(autouse=True)
def _directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def update(*tests, machine=H100):
    write_record(Path("run.json"), run(machine, *tests))
    assert main(["rules", "run.json", "--update", str(FILE)]) == 0
    return read_file(FILE, "")[0]


def claim(test_id):
    tables = [table for table in rule_tables(read_file(FILE, "")[0], "") if "vram" in table]
    sizes = [t["vram"] for t in tables if Matcher(read_patterns(t)).find(test_id)]
    return parse_size(sizes[-1]) if sizes else None


def test_it_prints_few_rules_that_name_functions_and_parameters(capsys):
    tests = [
        result(f"t.py::test_loss[{dtype}-{rows}-{mode}]", peak=rows * width * MIB)
        for dtype, width in (("half", 2), ("single", 4))
        for rows in (1, 1000)
        for mode in ("sum", "mean")
    ]
    tests += [result(f"t.py::test_norm[{n}]", peak=n * MIB) for n in (3100, 3500, 4000)]
    tests += [result("t.py::test_cpu", peak=0), result("t.py::test_huge", peak=17 * GIB)]
    write_record(Path("run.json"), run(H100, *tests))
    assert main(["rules", "run.json"]) == 0
    assert [(t["vram"], t["tests"]) for t in rule_tables(capsys.readouterr().out, "")] == [
        ("20 GiB", ["t.py::test_huge"]),
        ("6 GiB", ["t.py::test_loss[single-1000-*]", "t.py::test_norm"]),
        ("3 GiB", ["t.py::test_loss[half-1000-*]"]),
    ]


parameters = st.lists(st.sampled_from([*"ab*?[]\"'\\#/ \x1bé", "-", "-", "::", "]["]), max_size=4)
ids = st.builds(
    lambda function, parts: f"{function}[{''.join(parts)}]" if parts else function,
    st.sampled_from(["t.py::f", "t.py::f", "t.py::f2", "t*.py::f", "a\\t.py::f"]),
    parameters,
)
peaks = st.sampled_from([0, MIB, GIB, 3 * GIB]) | st.integers(64 * MIB, 78 * GIB)
suites = st.dictionaries(ids, peaks, min_size=1, max_size=12)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(suites, st.lists(peaks, max_size=6))
@example({"t.py::f[*]": GIB, "t.py::f[?]": 9 * GIB, "t.py::f[a]": 0, "t.py::f[*][b]": 0}, [])
@example({"t.py::f[a-a]": GIB, "t.py::f[b-a]": GIB, "t.py::f[*-a]": 0}, [])
def test_every_claim_is_from_the_peak_to_twice_the_peak(first, changes):
    FILE.unlink(missing_ok=True)
    for id2peak in (first, first | dict(zip(first, changes, strict=False))):
        tests = [result(test_id, peak=peak) for test_id, peak in id2peak.items()]
        tests.append(result("u.py::uses_the_gpu", peak=MIB))
        text = update(*tests)
        for test_id, peak in id2peak.items():
            if first[test_id] < 64 * MIB and peak < 64 * MIB:
                assert claim(test_id) is None
            elif peak < 64 * MIB:  # An old pattern may still cover it.
                assert claim(test_id) is None or peak <= claim(test_id) <= 128 * MIB
            else:
                assert peak <= claim(test_id) <= min(2 * peak, H100.usable_memory)
        assert update(*tests) == text


def test_a_test_that_nearly_fills_its_card_still_fits_it():
    update(result("t.py::f", peak=73 * GIB + MIB))
    assert claim("t.py::f") == 74 * GIB


def test_peaks_that_mean_nothing_are_ignored(capsys):
    update(
        result("t.py::f[ok]", peak=GIB),
        result("t.py::f[faults]", "failed", peak=50 * GIB, fault="illegal address"),
        result("t.py::f[skipped]", "skipped"),
        result("t.py::f[checks]", peak=30 * GIB, trials=[trial("passed")]),
    )
    assert claim("t.py::f[ok]") == 1.5 * GIB
    assert {claim(f"t.py::f[{case}]") for case in ("faults", "skipped", "checks")} == {None}
    assert "1 test faulted" in capsys.readouterr().err


def test_the_highest_peak_of_all_records_counts():
    write_record(Path("a.json"), run(H100, result("t.py::f", peak=5 * GIB)))
    write_record(Path("b.json"), run(SMALL, result("t.py::f", peak=GIB)))
    write_record(Path("c.json"), run(replace(H100, dry_run=True), result("t.py::f", peak=70 * GIB)))
    assert (
        main(["rules", "a.json", "b.json", "c.json", str(SAMPLE), f"--update={FILE}", "--min=0"])
        == 0
    )
    assert (claim("t.py::f"), claim("test_a.py::test_faults")) == (6 * GIB, 3072)


OWN = """\
# Our rules.
version = 1  # Keep.

[[rule]]  # Hangs.
tests = 't.py::hangs'
skip_hardware = [ "gfx1151" ]

# A server starts too.
[[rule]]
tests = "t.py::serves"
vram = "40 GiB"

[[rule]]
tests = "t.py::grew"
vram = "1 GiB"
"""


@pytest.mark.parametrize(
    ("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
def test_the_users_rules_and_comments_stay(capsys, newline, encoding):
    own = OWN.replace("\n", newline)
    FILE.write_bytes(own.encode(encoding))
    text = update(*(result(f"t.py::{name}", peak=5 * GIB) for name in ("hangs", "serves", "grew")))
    assert FILE.read_bytes().startswith(own.encode(encoding))
    assert text.count("\n") == text.count(newline)
    assert [claim(f"t.py::{name}") / GIB for name in ("hangs", "serves", "grew")] == [6, 40, 6]
    notes = capsys.readouterr().err
    assert "now raises it:\n  t.py::grew" in notes
    assert "which was kept:\n  t.py::serves" in notes


@pytest.mark.parametrize("later", [(0, 0, 0), (20, 0, 1), (1, 1, 1), (0, 5, 30)])
def test_comments_in_measured_rules_outlive_the_rules(later):
    def measure(sizes):
        tests = [result(f"t.py::f{n}", peak=gib * GIB) for n, gib in enumerate(sizes)]
        return update(*tests, result("t.py::small", peak=MIB))

    lines = measure((9, 5, 1)).splitlines()
    noted = [f"# above {n}.\n{line}  # beside {n}." for n, line in enumerate(lines)]
    FILE.write_text("\n".join(noted))
    text = measure(later)
    assert all(text.count(f"{w} {n}.") == 1 for n in range(len(lines)) for w in ("above", "beside"))
    for n, gib in enumerate(later):
        assert gib * GIB <= (claim(f"t.py::f{n}") or 0) <= 2 * gib * GIB


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "entries",
    [
        'ids = [\n    "t.py::a",  # a: stays\n    "t.py::b",  # b: see ticket 12\n]',
        "ids = [\n    't.py::b'  # b: see ticket 12\n]",
        'tests = "t.py::b"  # b: see ticket 12',
        'ids = ["t.py::b"]  # b: see ticket 12',
    ],
)
@pytest.mark.parametrize("gib", [5, 17], ids=["to a rule that is there", "to a rule of its own"])
def test_a_comment_moves_with_its_id(entries, gib, newline):
    rule = '[[rule]]\nvram = "{}"\nreason = "measured peak"\n{}\n'
    other = rule.format("6 GiB", 'tests = ["t.py::c"]  # c: stays')
    first = "version = 2\n" + rule.format("1.5 GiB", entries) + other
    FILE.write_bytes(first.replace("\n", newline).encode())
    text = update(result("t.py::b", peak=gib * GIB))
    assert claim("t.py::b") == {5: 6, 17: 20}[gib] * GIB
    (line,) = [line for line in text.splitlines() if "t.py::b" in line or "ticket" in line]
    assert line.endswith("  # b: see ticket 12")
    assert "t.py::b" in line
    assert ('"t.py::a",  # a: stays' in text) == ("t.py::a" in entries)
    assert "# c: stays" in text


def test_a_partial_record_keeps_the_sizes_that_it_did_not_measure():
    update(
        *(
            result(name, peak=17 * GIB)
            for name in ("u.py::g", "t.py::f[a]", "t.py::f[b]", "t.py::f[c]")
        )
    )
    update(
        result("t.py::f[a]", peak=GIB),
        result("t.py::f[b]", "skipped"),
        result("t.py::f[c]", "failed", peak=GIB),
    )
    assert [
        claim(name) / GIB for name in ("u.py::g", "t.py::f[a]", "t.py::f[b]", "t.py::f[c]")
    ] == [20, 1.5, 20, 20]


@pytest.mark.parametrize(
    ("machine", "outcome", "peak"),
    [
        pytest.param(EMULATED, "passed", 0, id="NumPy arrays on the emulator"),
        pytest.param(EMULATED, "passed", GIB, id="some arrays seen on the emulator"),
        pytest.param(H100, "passed", 0, id="a GPU that no test used"),
        pytest.param(H100, "failed", GIB, id="a failure"),
    ],
)
def test_a_run_that_did_not_measure_a_test_keeps_its_rule(capsys, machine, outcome, peak):
    names = "t.py::f[a]", "t.py::f[b]", "t.py::g"
    before = update(*(result(name, peak=17 * GIB) for name in names))
    assert update(*(result(name, outcome, peak=peak) for name in names), machine=machine) == before
    assert "3 tests kept a larger size" in capsys.readouterr().err


def test_the_emulator_can_raise_a_size():
    update(result("t.py::f", peak=GIB))
    update(result("t.py::f", peak=5 * GIB), machine=EMULATED)
    assert claim("t.py::f") == 6 * GIB


def test_of_two_tests_with_one_id_both_must_be_measured():
    before = update(result("t.py::f", peak=17 * GIB))
    assert update(result("t.py::f", peak=GIB), result("t.py::f", "skipped", case=1)) == before


def test_cases_that_a_record_does_not_name_keep_their_size():
    update(result("t.py::g", peak=GIB))  # Its rule comes too early to override the pattern below.
    update(*(result(f"t.py::f[{case}]", peak=17 * GIB) for case in "abcd"))
    update(
        *(result(f"t.py::f[{case}]", peak=n) for case, n in [("a", GIB), ("b", GIB), ("c", MIB)])
    )
    sizes = [claim(f"t.py::f[{case}]") for case in "abcd"]
    assert sizes == [1.5 * GIB, 1.5 * GIB, 64 * MIB, 20 * GIB]


@pytest.mark.parametrize("own", ["t.py::f[huge]", "t.py::f[h*]", "*huge*", "*::f[*e]"])
def test_a_new_pattern_does_not_lower_the_users_rule_for_another_case(own):
    FILE.write_text(f'version = 2\n[[rule]]\ntests = "{own}"\nvram = "40 GiB"')
    update(result("t.py::f[a]", peak=GIB), result("t.py::f[b]", peak=GIB))
    assert (claim("t.py::f[a]"), claim("t.py::f[huge]")) == (1.5 * GIB, 40 * GIB)


def test_cases_that_grow_together_keep_their_pattern():
    FILE.write_text('version = 2\n[[rule]]\ntests = "*::g"\nvram = true\noom = "skip"')
    for half in (1, 3):
        sizes = {"half": half, "single": 17}
        text = update(
            *(result(f"t.py::f[{t}-{n}]", peak=sizes[t] * GIB) for t in sizes for n in "ab")
        )
    assert [(rule["vram"], rule["tests"]) for rule in rule_tables(text, "")[1:]] == [
        ("20 GiB", ["t.py::f[single-*]"]),
        ("4 GiB", ["t.py::f[half-*]"]),
    ]


def test_inline_rules_become_tables():
    FILE.write_text(
        """\
rule = [  # Ours.
  { tests = ["t.py::f[#,}]"], quick = true },  # Beside.
  # Above.
  { tests = "t.py::g", vram = "1 GiB", reason = "measured peak" }
]
version = 2
"""
    )
    assert (
        update(result("t.py::g", peak=5 * GIB))
        == """\
version = 2

# Ours.
[[rule]]
tests = ["t.py::f[#,}]"]
quick = true
# Beside.

# Above.
[[rule]]
tests = "t.py::g"
vram = "6 GiB"
reason = "measured peak"
""".replace('"t.py::g"', '[\n    "t.py::g",\n]')
    )


@pytest.mark.parametrize(
    "name", ["9a3da89.toml", "0ce463a.toml", "0ce463a-emptied.toml", "aa71c58.toml"]
)
def test_the_files_of_earlier_releases_can_be_updated(name):
    shutil.copy(Path(__file__).with_name("samples") / name, FILE)
    before = FILE.read_text()
    text = update(result("test_it.py::test_new[*]", peak=5 * GIB))
    *kept, added = rule_tables(text, "")
    assert kept == rule_tables(before, "")
    assert (added["vram"], added["ids"]) == ("6 GiB", ["test_it.py::test_new[*]"])
    assert len(read_rules(FILE, "")) == len(kept) + 1
    assert set(before.splitlines()) - set(text.splitlines()) <= {"version = 1", "rule = []"}
    assert "version = 2" in text


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_the_file_keeps_its_mode_its_owner_and_its_link(mode):
    target = Path("shared.toml")
    target.write_text(OWN)
    target.chmod(mode)
    if os.geteuid() == 0:  # As in a container that updates a user's checkout.
        os.chown(target, 1234, 1234)
    FILE.symlink_to(target)
    before = target.stat()
    update(result("t.py::f", peak=GIB))
    after = target.stat()
    assert FILE.is_symlink()
    assert "t.py::f" in target.read_text()
    assert (after.st_mode, after.st_uid, after.st_gid) == (
        before.st_mode,
        before.st_uid,
        before.st_gid,
    )


def test_a_file_is_not_grown_past_what_pytest_reads(monkeypatch, capsys):
    monkeypatch.setattr("pytest_gpulimits.rulefile.editing.MAX_MIB", 1 / 1024)
    FILE.write_text(OWN)
    write_record(Path("run.json"), run(H100, result("t.py::" + "f" * 1024, peak=GIB)))
    assert main(["rules", "run.json", f"--update={FILE}"]) == 2
    assert "the limit for a rule file" in capsys.readouterr().err
    assert FILE.read_text() == OWN


def test_a_test_with_a_marker_gets_a_note_and_no_rule(capsys):
    update(result("t.py::f", peak=2 * GIB, need=GIB, need_from="marker"))
    assert claim("t.py::f") is None
    assert "no rule beats a marker:\n  t.py::f" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "arguments", "cause"),
    [
        ("version = [", "run.json --update=gpulimits.toml", "is not valid TOML"),
        ("[project]", "run.json --update=gpulimits.toml", "has a key 'project'"),
        (
            OWN.replace("40 GiB", "lots"),
            "run.json --update=gpulimits.toml",
            "rule 2: 'lots' is not",
        ),
        (OWN, "run.json --update=run.json", "is not valid TOML"),
        (OWN, "run.json gpulimits.toml", "say --update gpulimits.toml"),
        (OWN, "cpu.json --update=gpulimits.toml", "no test in the records has a measured peak"),
        (OWN, "run.json --min=5", "--min: '5' has no unit"),
    ],
)
def test_bad_input_is_named_and_changes_no_file(tmp_path, capsys, text, arguments, cause):
    FILE.write_text(text)
    write_record(Path("run.json"), run(H100, result("t.py::f", peak=GIB)))
    write_record(Path("cpu.json"), run(NO_GPU, result("t.py::f", peak=0)))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["rules", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_raised_rule_keeps_its_oom(pytester):
    rule = '[[rule]]\ntests = "*::test_{}"\nvram = "1 MiB"\n'
    FILE.write_text(f'version = 2\n{rule.format("skips")}oom = "skip"\n{rule.format("fails")}')
    source = 'def test_{}(): raise MemoryError("Out of memory allocating 1,024 bytes")\n'
    pytester.makepyfile(test_it=source.format("skips") + source.format("fails"))
    update(*(result(f"test_it.py::test_{name}", peak=100 * MIB) for name in ("skips", "fails")))
    assert claim("test_it.py::test_skips") == 128 * MIB
    outcome = pytester.runpytest_subprocess("--gpu-emulate=sm_90", "-rf")
    outcome.assert_outcomes(skipped=1, failed=1)
    outcome.stdout.fnmatch_lines(["FAILED*test_fails*"])


@pytest.mark.slow
def test_adoption_takes_three_commands(pytester):
    pytester.makeini("[pytest]")
    pytester.makepyfile(
        test_it="""
        import pytest
        from pytest_gpulimits import get_device

        @pytest.mark.parametrize("name", ["*", 'a"b'])
        @pytest.mark.parametrize("mib", [1, 300, 1100])
        def test_it(mib, name): get_device().raw_alloc(mib << 20)
        """
    )
    options = "--gpu-emulate=sm_90", "--gpu-report=run.json"
    first = pytester.runpytest_subprocess("--gpu-all-tests", *options)
    command = first.stdout.str().partition("run: gpulimits ")[2].splitlines()[0]
    assert command == "rules run.json --update gpulimits.toml"
    assert main(shlex.split(command)) == 0
    last = pytester.runpytest_subprocess("-n2", "--gpu-memory=512MiB", *options)
    last.assert_outcomes(passed=4, skipped=2, warnings=0)
    last.stdout.no_fnmatch_line("*gpulimits rules*")
