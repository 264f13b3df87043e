"""Markers from gpulimits.toml."""

import json
import re
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_gpulimits.hooks.rulefile.parse import read_rules
from pytest_gpulimits.rulefile.match import Matcher, Pattern

SAMPLE = (Path(__file__).parent / "samples/rules-v1.toml").read_text(encoding="utf-8")
SOURCE = """
    def test_long_one(): assert False

    class TestLarge:
        def test_a(self): assert False

        @mark.vram("1 MiB")
        def test_marked(self): pass

    @mark.parametrize("n", "ab")
    def test_known(n): assert n == "b"

    def test_two(): assert False
"""


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_the_sample_as_people_save_it(run, pytester, encoding, newline):
    (pytester.path / "gpulimits.toml").write_bytes(SAMPLE.replace("\n", newline).encode(encoding))
    result = run(SOURCE, "--gpu-emulate=gfx1151")
    result.assert_outcomes(passed=2, skipped=3, xfailed=1, warnings=0)
    result.stdout.fnmatch_lines(
        [
            "SKIPPED*: skip_hardware(gfx1151) matches *für Große (rule 1 of gpulimits.toml)",
            "SKIPPED*: needs 40 TiB of VRAM, * (rule 2 of gpulimits.toml)",
            "SKIPPED*: needs 2 real GPUs: * (rule 4 of gpulimits.toml)",
            "XFAIL*test_known?a? - xfail_hardware(rdna, memory>=1GiB) * (rule 3 of gpulimits.toml)",
        ]
    )
    run(SOURCE, "--gpu-emulate=sm_90", "-m", "nightly").assert_outcomes(
        passed=1, skipped=1, deselected=4
    )


def rules(pytester, *tables, name="gpulimits.toml"):
    (pytester.path / name).write_text("version = 1\n" + "".join(f"[[rule]]\n{t}\n" for t in tables))


def test_a_later_rule_beats_an_earlier_one_and_another_file_may_be_named(run, pytester):
    rules(
        pytester,
        'tests = "*"\nvram = "9 TiB"',
        'tests = "*::test_a"\nvram = true\ngib = 0.5',
        name="ci.toml",
    )
    source = "def test_a(): pass\ndef test_b(): pass"
    run(source, "--gpu-emulate=sm_90", "--gpu-rules=ci.toml").assert_outcomes(passed=1, skipped=1)


@pytest.mark.parametrize(
    ("args", "warnings"),
    [
        ([], 1),
        (["."], 1),
        (["-k", "nothing"], 1),
        (["-Werror"], 1),
        (["test_it.py"], 0),
        (["--lf"], 0),
    ],
)
def test_a_rule_that_matches_nothing_is_warned_of_in_a_whole_run(run, pytester, args, warnings):
    rules(
        pytester, 'tests = ["test_it.py", "test_gone.py::*", "test_skips.py::test_b"]\nquick = true'
    )
    pytester.makepyfile(test_skips="import pytest; pytest.importorskip('absent')")
    output = run("def test_a(): pass", *args).stdout.str()
    assert (
        output.count("matches no test") == output.count("'test_gone.py::*' matches no") == warnings
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("version = 4\nother = 1", "is version 4, newer than 3; upgrade*"),
        ("[[rule]]", "must start with the line `version = 3`"),
        ("version = 1\n[[rules]]", "has a key 'rules' (did you mean 'rule'?)*"),
        ("version = 1\n[rule]", ": start each rule with a line ??rule??, in double brackets"),
        ("version = 1\nx = 16 GiB", 'is not valid TOML: *line 2*quotes, as in vram = "16 GiB"'),
        ('tests = "*"\nvrma = "1G"', ": there is no key 'vrma' (did you mean 'vram'?)*"),
        ('vram = "1G"', ": it must name its tests*"),
        ('tests = "*"', ": it applies no marker*"),
        ('tests = "*"\nvram = 16', ': vram = 16: a bare number is * write vram = "16 GiB"'),
        ('tests = "*"\nvram = true', ': vram = true: * one size; write vram = "16 GiB"'),
        ('tests = "*"\nvram = true\ngib = "4"', ', gib = "4": * write vram = "16 GiB"'),
        ('tests = "*"\nvram = "1G"\noom = 1', ': write oom = "skip" or oom = "fail"'),
        ('tests = "*"\nneeds_real_gpu = 0', ": write needs_real_gpu = true, or *gpu = 2 with*"),
        ('tests = "*"\nclear_last_error = 1', "; write clear_last_error = true"),
        ('tests = "*"\nxfail_hardware = "amd"\nrun = 1', ": write run = true or run = false"),
        ('tests = "*"\nskip_hardware = true\ndriver = 7', ' such as driver = "<12.5"'),
        ('tests = "*"\nskip_hardware = true\npackages = 1', ' packages = {torch = "==2.11.?"}'),
        (
            'tests = "*"\nvram = "1G"\ndriver = "<7"',
            ": driver goes with *, which this rule does not set",
        ),
        ('tests = "*"\nskip_hardware = "hoper"', ": *did you mean 'hopper'*"),
        ('tests = "*"\nnightly = "yes"', ": write nightly = true"),
        ("tests = 1\nquick = true", ": tests must be an id or a list of ids*"),
        ('tests = "*"\nids = [""]', ": ids must be an id or a list of ids*"),
        pytest.param("x = " + "[" * 2000, "nests lists or tables too deeply*", id="brackets"),
        pytest.param(f"vram{'.a' * 2000} = 1", "nests lists or tables too deeply*", id="dots"),
        pytest.param("vram = " + "9" * 5000, "has a number of over 64 bits*", id="decimal"),
        pytest.param("version = 0x" + "f" * 5000, "has a number of over 64 bits*", id="hex"),
        ("# caf\xe9", "is not Unicode text; save it as UTF-8"),
    ],
)
def test_a_wrong_file_is_a_clear_error(run, pytester, text, said):
    whole = f"version = 1\n[[rule]]\n{text}" if text.startswith(("tests", "vram")) else text
    (pytester.path / "gpulimits.toml").write_bytes(whole.encode("latin-1"))
    result = run("def test_a(): pass")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"ERROR: *gpulimits.toml*{said}"])


def test_an_empty_flag_switches_the_file_off(run, pytester):
    rules(pytester, 'tests = "*"\nneeds_real_gpu = true')
    run("def test_a(): pass").assert_outcomes(skipped=1)
    run("def test_a(): pass", "--gpu-rules=").assert_outcomes(passed=1)
    run("def test_a(): pass", "-ogpu_rules=gpulimits.toml", "--gpu-rules=").assert_outcomes(
        passed=1
    )


def test_a_file_that_was_named_must_exist(run):
    run("", "--gpu-rules=no.toml").stderr.fnmatch_lines(["*no.toml cannot be read (No such file*"])


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        *((p, True) for p in ("a", "a/", "./a/b.py", "a\\b.py::C", "a/b.py::C::t", "*::t", ".")),
        *((p, True) for p in ("a/*", "a/b.py::C::t[x-1]", "*t[x-?]")),
        *((p, False) for p in ("a/b", "b.py", "a/b.py::t", "a/b.py::C::t[x]", "a/b.py::c")),
    ],
)
def test_patterns(pattern, matches):
    assert bool(Matcher([Pattern(pattern)]).find("a/b.py::C::t[x-1]")) == matches


@given(st.text())
def test_any_id_matches_itself(parameter):
    nodeid = f"a.py::t[{parameter}]"
    assert Matcher([Pattern(nodeid)]).find(nodeid)


@pytest.mark.parametrize("version", [1, 2])
def test_ids_match_only_themselves(run, pytester, version):
    ids = ["test_it.py::test_a[*]", 'test_it.py::test_a[?\\\\"]', "test_it.py::test_a[x]"]
    text = f"version = {version}\n[[rule]]\nids = {json.dumps(ids)}\nvram = '9 TiB'"
    (pytester.path / "gpulimits.toml").write_text(text)
    source = r"""
        @mark.parametrize("n", ["*", '?\\"', "x", 'a\\"', "x][y"])
        def test_a(n): assert n in ('a\\"', "x][y")
    """
    run(source, "--gpu-emulate=sm_90").assert_outcomes(skipped=3, passed=2, warnings=0)


@given(st.text("a/:[]*?\\ .", max_size=6), st.text("a/:[]*?\\ .", max_size=2))
def test_an_exact_pattern_matches_no_other_id(nodeid, suffix):
    matcher = Matcher([Pattern(nodeid, exact=True)])
    assert matcher.find(nodeid + suffix) == ([] if suffix else [0])


@pytest.mark.parametrize("name", ["huge.toml", "/dev/zero"])
def test_a_file_past_the_limit_is_refused(run, pytester, name):
    with (pytester.path / "huge.toml").open("wb") as file:
        file.truncate(2**31)
    result = run("", f"--gpu-rules={name}")
    result.stderr.fnmatch_lines([f"ERROR: {name} is larger than 32 MiB, the limit *"])


def test_a_tier_alone_makes_a_gpu_test(run, pytester):
    rules(pytester, 'tests = "*"\nnightly = true')
    run("def test_a(): pass", "--gpu-report=run.json")
    assert "test_it.py::test_a" in (pytester.path / "run.json").read_text()


@given(
    st.lists(st.text("ab1/:[]- *?", min_size=1, max_size=9), max_size=12),
    st.lists(st.text("ab1/:[]- *", max_size=12), max_size=6),
    st.data(),
)
def test_the_index_finds_just_what_matches(globs, nodeids, data):
    for nodeid in nodeids:  # Few random patterns match, so make some that do.
        start, stop = sorted(data.draw(st.integers(0, len(nodeid))) for _ in range(2))
        globs += [f"*{nodeid[start:stop]}*", f"{nodeid[:start]}*{nodeid[stop:]}", nodeid[:stop]]
        globs += [f"{nodeid[:start]}?{nodeid[start + 1 :]}"]
    patterns = list(map(Pattern, globs))
    matcher = Matcher(patterns)
    wild = [re.escape(p.glob).replace(r"\*", ".*").replace(r"\?", ".") for p in patterns]
    for nodeid in nodeids:
        found = tuple(n for n, w in enumerate(wild) if re.match(rf"{w}($|/|::|\[)", nodeid))
        assert matcher.find(nodeid) == list(found)


def test_memory_grows_in_step_with_the_number_of_rules(tmp_path):
    def held(count):
        rule = '[[rule]]\ntests = "tests/test_a.py::test_b[{}]"\nvram = "2 GiB"\n'
        (tmp_path / "rules").write_text("version = 1\n" + "".join(map(rule.format, range(count))))
        tracemalloc.start()
        try:
            parsed = read_rules(tmp_path / "rules", "")
            matcher = Matcher([pattern for each in parsed for pattern in each.patterns])
            assert matcher.find("tests/test_a.py::test_b[7]") == [7]
            return tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()

    # A dict doubles as it grows, so four times the rules can take a little over four times as much.
    assert held(4000) < min(5 * held(1000), 4000 * 1500)


def test_many_stars_do_not_backtrack_for_ever():
    assert Matcher([Pattern("*a" * 40 + "b")]).find("a" * 200) == []


@pytest.mark.parametrize(("directory", "args"), [("project/tests", []), (".", ["project"])])
def test_a_file_that_the_root_directory_has_moved_from_is_named(
    pytester, install, monkeypatch, directory, args
):
    pytester.makefile(
        ".toml", **{"project/gpulimits": "version = 1\n[[rule]]\ntests = '*'\nvram = '1 TiB'"}
    )
    pytester.makepyfile(**{"project/tests/test_a": "def test_it(): pass"})
    monkeypatch.chdir(pytester.path / directory)
    result = pytester.runpytest_inprocess(*args)
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*gpulimits.toml:1: *not applied*put an empty pytest.ini beside*"])
    (pytester.path / "project/pytest.ini").touch()
    result = pytester.runpytest_inprocess(*args)
    result.assert_outcomes(skipped=1)
    result.stdout.no_fnmatch_line("*not applied*")
