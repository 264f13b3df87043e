import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_gpulimits.cli import main
from pytest_gpulimits.report.files import read_record, write_record
from pytest_gpulimits.report.record import RunRecord

from ..report.fleet import H100, SMALL, result, run
from ..report.test_files import RELEASED, SAMPLE


@pytest.fixture(autouse=True)
def _records(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_record(Path("large.json"), run(H100, result("quick"), result("größe", "failed")))
    write_record(Path("small.json"), run(SMALL, result("quick"), result("größe", "skipped")))


@pytest.mark.parametrize(
    ("arguments", "status", "never"),
    [
        ("small.json", 0, 1),
        ("small.json --fail-never-ran", 1, 1),
        ("small.json large.json --fail-never-ran", 0, 0),
    ],
)
def test_only_a_test_that_never_ran_fails_the_command(capsys, arguments, status, never):
    Path("r.md").write_text("last night's")
    assert main(["report", *arguments.split(), "--html=out/r.html", "--markdown=r.md"]) == status
    assert f"Never ran on real hardware: {never}\n" in capsys.readouterr().out
    assert Path("out/r.html").read_text("utf-8").startswith("<!doctype html>")
    assert f"Never ran on real hardware: **{never}**" in Path("r.md").read_text("utf-8")


def test_the_sample_and_an_empty_run_are_reported(capsys):
    write_record(Path("empty.json"), RunRecord(0, False))
    assert main(["report", str(SAMPLE), "empty.json", "--html=r.html", "--markdown=r.md"]) == 0
    assert "9 tests in 2 runs, on 3 kinds of hardware" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("small.json cut.json --html=old.html", "cut.json is truncated"),
        ("small.json newer.json --html=old.html", "newer.json is a record of version 5"),
        ("small.json old.html --markdown=new.md", "old.html is not a run's record"),
        ("small.json lost.json --html=old.html", "cannot read lost.json"),
        ("small.json --html=old.html --markdown=small.json", "small.json, which is an input"),
        ("small.json --html=link", "link, which is an input"),
        ("--html large.json small.json", "over large.json, a run's record"),
        ("small.json --html=old.html --markdown=newer.json", "over newer.json, a run's record"),
        ("small.json --markdown=cut.json", "over cut.json, a run's record"),
        ("small.json --html=new --markdown=./new", "both name new"),
        ("small.json --html=old.html/r.html", "cannot write old.html/r.html"),
        ("small.json --html=.", "cannot write ."),
    ],
)
def test_bad_input_is_one_line_and_changes_no_file(tmp_path, capsys, arguments, cause):
    Path("cut.json").write_text(SAMPLE.read_text()[:500])
    Path("newer.json").write_text(SAMPLE.read_text().replace('"version": 1', '"version": 5'))
    Path("old.html").write_text("last night's")
    Path("link").symlink_to("small.json")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["report", *arguments.split()]) == 2
    out, err = capsys.readouterr()
    (line,) = err.splitlines()
    assert cause in line
    assert not out
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_it_runs_as_a_module_on_a_console_that_has_only_ascii():
    done = subprocess.run(
        [sys.executable, "-m", "pytest_gpulimits.cli", "report", "small.json", "--fail-never-ran"],
        env={**os.environ, "PYTHONIOENCODING": "ascii"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (1, "")
    assert r"  gr\xf6\xdfe" in done.stdout


@pytest.mark.parametrize(
    ("record", "said"),
    [
        (RunRecord(1.79e9, True), "odd.json is empty"),
        (run(H100, result("quick"), complete=False), "odd.json is incomplete"),
    ],
)
def test_an_empty_or_incomplete_record_fails_the_gate_beside_a_good_one(capsys, record, said):
    write_record(Path("odd.json"), record)
    assert main(["report", "large.json", "odd.json", "--fail-never-ran"]) == 1
    assert said in capsys.readouterr().out


def test_version_1_merges_with_a_new_record(capsys):
    machine = read_record(SAMPLE).machines[0]
    write_record(Path("new.json"), run(machine, result("test_a.py::test_huge", ran=True)))
    assert main(["report", str(SAMPLE), "new.json", "--html=r.html"]) == 0
    out = capsys.readouterr().out
    assert "9 tests in 2 runs, on 3 kinds of hardware" in out
    never = re.findall(r"::(\w+)", out.partition("Never ran on real hardware: 5")[2])
    assert never == ["test_crowded", "test_later", "test_ruled", "test_slow", "test_fixture"]


def test_the_records_of_earlier_releases_merge_with_a_new_one(capsys):
    write_record(Path("new.json"), run(H100, result("test_ops.py::test_huge", ran=True)))
    assert (
        main(["report", *map(str, RELEASED), "new.json", "--html=r.html", "--markdown=r.md"]) == 0
    )
    out = capsys.readouterr().out
    assert "1 test failed, 4 tests never ran on real hardware, 1 failure outside GPU" in out
    assert "5 tests in 3 runs, on 2 kinds of hardware" in out
    assert "no size was tried" in out  # Its strides went past 2^31, which is not a size.


def test_a_bug_in_the_command_is_not_taken_for_the_gate(capsys, monkeypatch):
    monkeypatch.setattr("pytest_gpulimits.cli.report.merge", lambda runs: 1 / 0)
    assert main(["report", "small.json", "--fail-never-ran"]) == 2
    assert "ZeroDivisionError" in capsys.readouterr().err


def shell(arguments):
    command = f"{shlex.quote(sys.executable)} -m pytest_gpulimits.cli report {arguments}"
    return subprocess.run(command, shell=True, capture_output=True, text=True)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_not_taken_for_the_gate():
    done = shell("large.json --fail-never-ran > /dev/full")
    assert (done.returncode, done.stderr) == (2, "gpulimits: [Errno 28] No space left on device\n")


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd")
@pytest.mark.parametrize("target", ["/dev/stdout >>", "/dev/fd/3 3>>"])
def test_markdown_is_appended_to_what_the_shell_opened(target):
    Path("summary.md").write_text("An earlier step\n")
    assert shell(f"small.json --markdown {target} summary.md").returncode == 0
    main(["report", "small.json", "--markdown=alone.md"])
    assert Path("summary.md").read_bytes() == b"An earlier step\n" + Path("alone.md").read_bytes()


def test_the_example_workflow_reads_only_records_and_uses_current_actions():
    workflow = (Path(__file__).parents[2] / "examples/nightly.yml").read_text("utf-8")
    (command,) = re.findall("gpulimits report (.*?) --", workflow)
    runners = re.findall(r"{ runner: (\w+)", workflow)
    assert command.split() == [f"records/{runner}.json" for runner in runners]
    # The first release of each that runs on Node 24.
    action2first = {"checkout": 5, "upload-artifact": 6, "download-artifact": 7}
    used = re.findall(r"actions/([\w-]+)@v(\d+)", workflow)
    assert {action for action, major in used if int(major) < action2first[action]} == set()
