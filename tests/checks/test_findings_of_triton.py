"""A Triton kernel's findings are named by their lines, in the same way with and without a GPU."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from pytest_gpulimits.report.files import read_record

pytestmark = [
    pytest.mark.triton,
    pytest.mark.slow,
    pytest.mark.skipif(not (find_spec("torch") and find_spec("triton")), reason="needs Triton"),
]

SAMPLE = Path(__file__).with_name("dry_run") / "findings.py"
OVERFLOW, WRITE, READ = "double@5616ef/overflow", "double@8a5506", "double@b8d03b"


def findings(pytester, *options, lines_above=0):
    pytester.makepyfile(test_ops="pass\n" * lines_above + SAMPLE.read_text(encoding="utf-8"))
    pytester.runpytest_subprocess("--gpu-report=run.json", *options)
    tests = read_record(pytester.path / "run.json").tests
    return {test.id.partition("[")[2][:-1]: test for test in tests}


def assert_strays_are_located(name2test):
    for name, finding_id, access in [("write", WRITE, "store"), ("read", READ, "load")]:
        test = name2test[name]
        (finding,) = test.findings
        assert finding.id == finding_id
        assert " at test_ops.py:" in finding.reason
        assert f"in double: the {access} reaches element 300 of " in finding.message
        assert "skip=" not in test.message


def test_in_a_dry_run(pytester):
    name2test = findings(pytester, "--gpu-dry-run", "--gpu-emulate=sm_89", lines_above=7)
    assert_strays_are_located(name2test)
    assert [each.id for each in name2test["as if run"].findings] == [WRITE]
    for name in ("one", "other"):
        (finding,) = name2test[name].findings
        assert finding.id == OVERFLOW
        assert finding.message.count("also reached by axes") == 2
        assert "it needs a GPU" in finding.message
        assert "to reproduce:" not in name2test[name].message
    layout, overflow = name2test["two causes"].findings
    assert layout.id == overflow.id.replace("/overflow", "/layout") != overflow.id
    assert "other strides may give wrong values too" in layout.message


@pytest.mark.needs_real_gpu
def test_on_a_gpu(pytester):
    name2test = findings(pytester, "--gpu-memory=4GiB", "-k", "test_stray or one")
    assert_strays_are_located(name2test)
    assert [each.id for each in name2test["one"].findings] == [OVERFLOW]
