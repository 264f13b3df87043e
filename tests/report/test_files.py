import json
import os
import subprocess
import sys
from dataclasses import astuple
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_gpulimits.exceptions import InputError
from pytest_gpulimits.report import files, record
from pytest_gpulimits.report.files import is_record, read_record, write_record
from pytest_gpulimits.report.trimming import MAX_TEXT, MAX_TOTAL, trimmed

from .fleet import GIB, H100, result, run, texts, trial

# Never edit these samples: users keep files like them.
SAMPLE = Path(__file__).parent / "samples" / "run-v1.json"
SAMPLE_2 = SAMPLE.with_name("run-v2.json")
# What those releases wrote for one test file, on the emulator.
RELEASED = [SAMPLE.with_name(f"{commit}.json") for commit in ("9a3da89", "0ce463a")]
SAMPLE_3 = SAMPLE.with_name("aa71c58.json")  # A failed check, and two tests with peaks.

notes, sizes, times = st.none() | texts, st.none() | st.integers(0, 2**70), st.floats(0, 4e9)
machines = st.builds(
    record.MachineRecord, texts, texts, notes, notes, st.booleans(), sizes, sizes, *[notes] * 3
)
verdicts = st.sampled_from(get_args(record.Verdict))
trials = st.builds(
    record.TrialRecord,
    *(texts, texts, verdicts, notes, sizes, st.integers(0, 3), texts, st.booleans(), notes, notes),
)
reservations = st.builds(record.ReservationRecord, st.integers(0, 2**70), times, times, times)
results = st.builds(
    record.TestRecord,
    *(texts, st.integers(0, 1), st.sampled_from(get_args(record.Outcome))),
    st.sampled_from([None, *get_args(record.SkipKind)]),
    *(notes, sizes, sizes, sizes, times, notes, times, times),
    *(st.none() | st.booleans(), st.integers(0, 3), st.sampled_from([None, "marker", "rule"])),
    *(st.lists(trials, max_size=2).map(tuple), notes, st.booleans()),
    *(st.lists(reservations, max_size=2).map(tuple), st.booleans()),
)
misses = st.builds(record.MissedRecord, texts, st.sampled_from(get_args(record.MissKind)), notes)
runs = st.builds(
    record.RunRecord,
    *(times, st.booleans(), st.lists(machines, min_size=2, max_size=2)),
    st.lists(results, max_size=3),
    st.lists(misses, max_size=2),
    failed_outside=st.lists(st.builds(record.FailureRecord, texts, notes, notes), max_size=2),
    superseded=st.none() | times,
)


def refusal(path):
    with pytest.raises(InputError) as caught:
        read_record(path)
    assert str(path) in str(caught.value)
    return str(caught.value)


@settings(max_examples=30)
@given(runs)
def test_a_record_is_read_as_it_was_written(tmp_path_factory, written):
    path = tmp_path_factory.getbasetemp() / "not" / "there" / "run.json"
    write_record(path, written)
    assert read_record(path) == written


def test_the_sample_of_version_1_opens():
    sample = read_record(SAMPLE)
    assert (sample.started, sample.complete) == (1.79e9, False)
    assert astuple(sample.machines[0])[:10] == (
        *("ci-1", "NVIDIA H100", "sm_90", "nvidia", False),
        *(16 * GIB, 15 * GIB, "12.8", "12.6", "rocm"),
    )
    assert astuple(sample.tests[0])[:12] == (
        *("test_a.py::test_faults", 0, "failed", None, "the GPU faulted", 4096, 2048, 512),
        *(1.5, "cudaErrorIllegalAddress", 1790000002.0, 1790000003.25),
    )
    assert len(sample.tests) == 11


def holds(new, old):
    """Return whether the JSON value `new` has all that `old` has, and perhaps more keys."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize(
    "sample", [SAMPLE, SAMPLE_2, *RELEASED, SAMPLE_3], ids=lambda path: path.stem
)
def test_an_earlier_version_loses_nothing_when_it_is_written_again(tmp_path, sample):
    write_record(tmp_path / "run.json", read_record(sample))
    old, new = (json.loads(path.read_text()) for path in (sample, tmp_path / "run.json"))
    assert holds(new, old | {"version": 4})


def test_a_message_is_kept_whole_up_to_the_limit_and_then_loses_its_middle():
    fits, long = "x" * MAX_TEXT, f"start{'x' * MAX_TEXT}end"
    failed = trial("failed", message=long, reproducer=fits)
    (test,) = trimmed(run(H100, result("t", "failed", message=fits, trials=(failed,)))).tests
    assert (test.message, test.trials[0].reproducer) == (fits, fits)
    kept = test.trials[0].message
    assert (kept[:5], kept[-3:]) == ("start", "end")
    assert len(kept) <= MAX_TEXT
    assert "the middle is left out" in kept


def test_many_failures_keep_their_reasons_when_there_is_no_room_for_their_messages():
    failure = result("t", "failed", reason="why", message="x" * MAX_TEXT)
    room = MAX_TOTAL // MAX_TEXT
    *early, late = trimmed(run(H100, *[failure] * (room + 1))).tests
    assert early == [failure] * room
    assert (late.reason, late.message[:10]) == ("why", "[left out:")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unknown_keys_and_an_editors_encoding_change_nothing(tmp_path, encoding):
    document = json.loads(SAMPLE.read_text())
    for part in (document, document["machines"][0], document["tests"][0]):
        part["watts"] = 700
    (tmp_path / "run.json").write_text(json.dumps(document), encoding)
    assert read_record(tmp_path / "run.json") == read_record(SAMPLE)


def test_a_file_cut_anywhere_is_refused(tmp_path):
    data = SAMPLE.read_bytes().strip()
    for length in range(60, len(data), 37):
        (tmp_path / "cut.json").write_bytes(data[:length])
        assert "is truncated" in refusal(tmp_path / "cut.json")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty; copy it again"),
        (b"<testsuites/>", "it is not JSON; name a file that `pytest --gpu-report=FILE` wrote"),
        (b"\x89PNG\xff\xfe", "it is not JSON"),
        pytest.param(b"[" * 200_000, "nested too deeply", id="deep"),
        pytest.param(b'{"version": ' + b"9" * 5000 + b"}", "thousands of digits", id="long"),
        (b"[]", "is not a run's record"),
        (b'{"version": 1, "tests": []}', "is not a run's record"),
        (b'{"format": "pytest-gpulimits run", "version": 5}', "up to 4; run `pip install --upg"),
        (b'{"format": "pytest-gpulimits run", "version": 1}', 'it has no "started"'),
    ],
)
def test_a_foreign_or_newer_file_is_refused(tmp_path, data, cause):
    (tmp_path / "other.json").write_bytes(data)
    assert cause in refusal(tmp_path / "other.json")


def test_a_missing_file_is_refused(tmp_path):
    assert "No such file" in refusal(tmp_path / "missing.json")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": true', "version is True"),
        ('"complete": false', '"complete": 0', "complete is 0, not true or false"),
        ('"tests": [', '"tests": [7, ', "tests[0] is 7, not an object"),
        ('"host": "ci-2", ', "", 'machines[1] has no "host"'),
        ('"machine": 2', '"machine": 3', "tests[2].machine is 3, not an index into the 3"),
        ('"machine": 2', '"machine": -1', "tests[2].machine is -1"),
        ('"passed"', '"fine"', "tests[1].outcome is 'fine', not one of \"passed\""),
        ('"busy"', "[]", "tests[4].skip is []"),
        ('"left": 512', '"left": -1', "tests[0].left is -1, not a number of bytes"),
        ('"left": 512', '"left": true', "tests[0].left is True"),
        pytest.param('"left": 512', '"left": ' + "9" * 400, "tests[0].left is 999", id="huge"),
        ('"left": 512', '"trials": [{"probe": "axes"}]', 'tests[0].trials[0] has no "what"'),
        ('"left": 512', '"reservations": [{"need": 1}]', 'tests[0].reservations[0] has no "wait"'),
        ('"complete": false', '"complete": false, "superseded": "x"', "superseded is 'x'"),
        ('"wait": 1.5', '"wait": NaN', "tests[0].wait is nan, not a number of seconds"),
        ('"started": 1790000000.0', '"started": 1e300', "started is 1e+300"),
    ],
)
def test_a_wrong_value_is_named(tmp_path, old, new, cause):
    (tmp_path / "run.json").write_text(SAMPLE.read_text().replace(old, new))
    assert cause in refusal(tmp_path / "run.json")


@pytest.mark.parametrize(
    ("cause", "raised"),
    [(OSError(28, "No space left"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_write_that_fails_leaves_the_old_file_and_no_other(tmp_path, monkeypatch, cause, raised):
    def fail(descriptor):
        raise cause

    path = tmp_path / "run.json"
    write_record(path, run(H100))
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        write_record(path, run(H100, result("new")))
    assert read_record(path) == run(H100)
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "latest.json").symlink_to("run.json")
    write_record(tmp_path / "latest.json", run(H100))
    assert read_record(tmp_path / "run.json") == run(H100)


def test_only_rendering_loads_the_template_library():
    source = "import sys, pytest_gpulimits.report.files, pytest_gpulimits.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", source], text=True).split()
    assert not {"jinja2", "numpy", "pytest"} & set(modules)


def test_a_file_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "large.json").open("wb") as file:
        file.truncate(2 * GIB)
    assert "is over 512 MiB, the limit for a record" in refusal(tmp_path / "large.json")
    assert not is_record(tmp_path / "large.json")


@pytest.mark.skipif(os.name != "posix", reason="needs /dev")
def test_a_device_or_a_pipe_is_read_no_further_than_the_limit(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    assert "is over 1 MiB" in refusal(Path("/dev/zero"))
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        assert "is over 1 MiB" in refusal(Path(f"/dev/fd/{endless.stdout.fileno()}"))
    with subprocess.Popen(["cat", SAMPLE], stdout=subprocess.PIPE) as pipe:
        assert read_record(Path(f"/dev/fd/{pipe.stdout.fileno()}")) == read_record(SAMPLE)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(SAMPLE.read_text()[:200], True, id="truncated"),
        pytest.param(json.dumps(json.loads(SAMPLE.read_text()), sort_keys=True), True, id="sorted"),
        pytest.param(SAMPLE.read_text() * 2, False, id="several"),
        pytest.param(f'{{"nights": [{SAMPLE.read_text()}]}}', False, id="nested"),
        ('{"accepts": "pytest-gpulimits run"}', False),
        ('{"format": "pytest-gpulimits run", "retention_days": 30}', False),
    ],
)
def test_a_file_that_only_names_the_format_is_no_record(tmp_path, text, expected):
    (tmp_path / "other.json").write_text(text)
    assert is_record(tmp_path / "other.json") == expected
