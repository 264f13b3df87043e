"""The page in headless Chromium, built from the records of pytest runs on the emulator."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from pytest_gpulimits.report.files import read_record
from pytest_gpulimits.report.health import health_of
from pytest_gpulimits.report.matrix import merge

from .browsing import names, paste
from .test_files import RELEASED

CHECKS = """
import numpy as np
import pytest

X = np.arange(6, dtype="float32").reshape(2, 3)

def ignores_strides(x):
    return 2 * np.lib.stride_tricks.as_strided(x, strides=(4 * x.shape[1], 4))

def test_wrong(gpu_check):
    gpu_check.limits(ignores_strides, X, only="strides")

def test_too_large(gpu_check):
    gpu_check.limits(lambda x: 2 * x, X, axes=["n _"], only="axes")

@pytest.mark.vram("4 TiB")
def test_huge(gpu_check): pass

def test_plain():
    assert 1 == 2
"""

# Each test of the first run keeps its claim until the second run's is queued behind it.
SHARING = """
import time
from contextlib import closing
from pathlib import Path
import pytest
from pytest_gpulimits.ledger.store import Directory

def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)

def is_queued(test):
    with closing(Directory(Path("ledger"))) as ledger, ledger.locked():
        return any(e.test.endswith(test) and e.state == "waiting" for e in ledger.others(None))

def hold(signal, waiter):
    Path(signal).touch()
    wait_until(lambda: is_queued(waiter))
    time.sleep(0.02)  # The page counts in milliseconds.

@pytest.mark.vram("all")
def test_first_takes_all(): hold("all", "test_second_small")

def test_first_pauses(): wait_until(Path("small").exists)

@pytest.mark.vram("48 MiB")
def test_first_takes_most(): hold("most", "test_second_large")

def test_second_pauses(): wait_until(Path("all").exists)

@pytest.mark.vram("1 MiB")
def test_second_small(): Path("small").touch()

def test_second_pauses_again(): wait_until(Path("most").exists)

@pytest.mark.vram("32 MiB")
def test_second_large(): pass
"""

KILLED = """
import os, signal
from pathlib import Path
import pytest

pytestmark = pytest.mark.vram("1 MiB")

def test_dies():
    if Path("ran before").exists():
        os.kill(os.getpid(), signal.SIGKILL)

def test_later(): Path("ran before").touch()
"""


@pytest.fixture(scope="module")
def records(browser, tmp_path_factory):
    """Make the runs, and return their records by name. Without a browser, none is made."""
    directory = tmp_path_factory.mktemp("runs")
    for name, source in {"checks": CHECKS, "sharing": SHARING, "killed": KILLED}.items():
        (directory / f"test_{name}.py").write_text(source)
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("GPULIMITS", "PYTEST"))}
    environment |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment["PYTEST_GPULIMITS_CLAIM"] = "these runs"
    command = [sys.executable, "-m", "pytest", "-p", "gpulimits", "--gpu-emulate=sm_90"]
    command += ["--gpu-memory=64MiB", "--gpu-ledger=ledger"]

    with ExitStack() as stack:

        def start(name, *args):
            arguments = [*command, f"--gpu-report={name}.json", *args]
            process = subprocess.Popen(arguments, cwd=directory, env=environment)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        assert start("checks", "test_checks.py").wait(120) == 1
        sharing = [start(name, "test_sharing.py", "-k", name) for name in ("first", "second")]
        assert [process.wait(120) for process in sharing] == [0, 0]
        assert start("killed", "test_killed.py").wait(120) == 0
        assert start("killed", "test_killed.py").wait(120) == -signal.SIGKILL
    return {path.name: read_record(path) for path in directory.glob("*.json")}


@pytest.fixture
def visit(open_page, records):
    def visit(*wanted, **options):
        return open_page(merge({name: records[name] for name in wanted}), **options)

    return visit


def shows_a_reason(page, test, verdict):
    """Return whether the first row gives the reason of one of those trials, before it is opened."""
    reasons = [" ".join(trial.reason.split()) for trial in test.trials if trial.verdict == verdict]
    return any(reason in page.inner_text("#checks .test") for reason in reasons)


def test_a_failed_check_shows_its_whole_message_and_its_reproducer_to_copy(visit, records):
    (test,) = (test for test in records["checks.json"].tests if test.outcome == "failed")
    trial = next(trial for trial in test.trials if trial.verdict == "failed")
    assert len(trial.message.splitlines()) > 1
    assert len(trial.reproducer.splitlines()) > 1
    compile(trial.reproducer, "the reproducer", "exec")

    page = visit("checks.json", view="checks")
    assert names(page)[0] == "test_checks.py::test_wrong"
    assert shows_a_reason(page, test, "failed")
    page.click("#checks .test")
    page.click("text=Copy reproducer")
    assert page.inner_text(".reproducer button") == "Copied"
    assert paste(page) == trial.reproducer
    page.click(".trials >> text=Copy message")
    assert paste(page) == trial.message
    page.click("text=The test's whole failure")
    page.click("dd > details >> text=Copy message")
    assert paste(page) == test.message
    assert "gpu_check.limits(ignores_strides" in test.message


def test_checks_that_are_too_large_for_the_card_say_so(visit, records):
    (test,) = (test for test in records["checks.json"].tests if test.id.endswith("too_large"))
    reason = next(trial.reason for trial in test.trials if trial.verdict == "not checked")
    page = visit("checks.json", view="checks", q=" ".join(reason.split()), past="no")
    assert names(page) == [test.id]
    assert shows_a_reason(page, test, "not checked")
    page = visit("checks.json", view="checks", past="not run")
    assert names(page) == ["test_checks.py::test_huge"]
    assert "needs 4 TiB" in page.inner_text("#checks .test")


def test_a_failure_outside_the_gpu_tests_is_named_beside_earlier_releases(open_page, records):
    earlier = {path.name: read_record(path) for path in RELEASED}
    page = open_page(merge({"checks.json": records["checks.json"], **earlier}))
    assert "2 tests failed" in page.inner_text("#verdict")
    page.click("[data-group=outside]")
    assert names(page) == ["test_checks.py::test_plain"]
    page.click(".test")
    assert ">       assert 1 == 2" in page.inner_text("pre")


def test_two_runs_on_one_card_share_a_chart_and_name_each_other(visit):
    page = visit("first.json", "second.json", view="memory")
    assert page.locator("figure").count() == 1
    assert "at most 64 MiB at once of 64 MiB" in page.inner_text("figcaption")
    for waiter, holder in {
        "test_second_small": "test_first_takes_all (the whole card)",
        "test_second_large": "test_first_takes_most (48 MiB)",
    }.items():
        row = page.locator(".waits .item", has=page.locator("code", has_text=waiter))
        assert row.locator("small").all_text_contents() == [f"behind {holder} of first.json"]


def test_a_killed_run_shows_none_of_the_earlier_runs_passes(visit, records):
    page = visit("killed.json")
    assert "killed.json is incomplete: its run was killed" in page.inner_text("#verdict")
    assert names(page) == ["test_killed.py::test_dies", "test_killed.py::test_later"]
    assert page.locator("#matrix .badge").all_text_contents() == ["not run"] * 2
    assert page.inner_text("#matrix thead .unreal").startswith("H100")
    assert not health_of(merge({"killed.json": records["killed.json"]})).everything_ran
