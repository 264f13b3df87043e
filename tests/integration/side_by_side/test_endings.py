"""A run that is ended from inside or outside still accounts for each of its tests."""

import json
import os
import signal
import xml.etree.ElementTree as ET

import pytest

from .conftest import on_a_real_card_too

FAULT_AND_NEXT = """
    pytestmark = pytest.mark.needs_real_gpu
    def test_faults(): work(); fault()
    def test_next(): work()
"""


def junit_outcomes(card):
    """Map each test's name to its failure's text, or to None."""
    cases = ET.parse(card.path / "junit.xml").findall(".//testcase")
    assert len(cases) == len({case.get("name") for case in cases})
    return {case.get("name"): case.findtext("failure") for case in cases}


def assert_the_next_test_ran(card, conftest, *options):
    card.write(conftest, "conftest")
    result = card.run(FAULT_AND_NEXT, "--junitxml=junit.xml", *options)
    outcomes = junit_outcomes(card)
    assert "the GPU faulted" in outcomes.pop("test_faults")
    assert (result.ret, outcomes, result.errlines) == (1, {"test_next": None}, [])


@on_a_real_card_too
def test_os_exit_in_sessionfinish_drops_no_test_after_a_fault(card):
    conftest = """
        @pytest.hookimpl(trylast=True)
        def pytest_sessionfinish(exitstatus): os._exit(exitstatus)
    """
    assert_the_next_test_ran(card, conftest)


ENDINGS = {
    "an imported _exit": """
        from os import _exit
        @pytest.hookimpl(trylast=True)
        def pytest_sessionfinish(): _exit(1)
        def pytest_unconfigure(): _exit(1)
    """,
    "sys.exit": "def pytest_unconfigure(): sys.exit(1)",
    "a GPU call": "def pytest_sessionfinish(): work()",
    "a timer": """
        import threading
        def pytest_unconfigure(): threading.Timer(0.05, os._exit, [1]).start()
    """,
    "a fixture": """
        @pytest.fixture(scope="session", autouse=True)
        def ends_if_the_gpu_is_broken():
            yield
            try: work()
            except Exception: os._exit(1)
    """,
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_nor_does_another_way_to_end_the_process(card, ending):
    assert_the_next_test_ran(card, ENDINGS[ending])


def test_nor_does_it_in_a_worker(card):
    conftest = """
        def pytest_sessionfinish():
            try: work()
            except Exception: os._exit(1)
    """
    assert_the_next_test_ran(card, conftest, "-n1")


def test_a_process_that_is_killed_as_it_hands_over_says_what_is_lost(card):
    card.write("def pytest_sessionfinish(): os.kill(os.getpid(), 9)", "conftest")
    card.write(FAULT_AND_NEXT)
    output = card.start_run().communicate(timeout=60)[0]
    assert "test_it.py::test_next and any later tests were not run" in output
    assert "test_it.py::test_faults left the GPU unusable" in output
    assert "--gpu-isolate" in output


@pytest.mark.parametrize("foreground", [False, True], ids=["to the group", "foreground"])
def test_sigterm_names_the_tests_that_hang_in_workers(card, foreground):
    card.write(
        """
        def test_first(): pass
        def test_sleeps(): Path("sleeps").touch(); time.sleep(60)
        def test_second(): pass
        def test_hangs(): wait_for("sleeps"); Path("hangs").touch(); hang()
        """
    )
    conftest = """
        begun = []
        def pytest_runtest_logreport(report):  # In the controller, a report names its worker.
            if hasattr(report, "node") and report.when == "setup": begun.append(report)
            if len(begun) == 4: Path("all begun").touch()
    """
    card.write(conftest, "conftest")
    reports = "--junitxml=junit.xml", "--gpu-report=run.json"
    run = card.start_run("-n2", "--gpu-all-tests", "--gpu-timeout=600", *reports)
    card.wait_for("hangs")
    card.wait_for("all begun")
    os.kill(run.pid, signal.SIGTERM)  # As timeout(1) does.
    if not foreground:
        os.killpg(run.pid, signal.SIGTERM)
    output = run.communicate(timeout=60)[0]  # It returns once every process has ended.

    assert (run.returncode, "2 failed, 2 passed" in output) == (2, True), output
    assert "Traceback" not in output
    outcomes = junit_outcomes(card)
    assert (outcomes.pop("test_first"), outcomes.pop("test_second")) == (None, None)
    assert outcomes.keys() == {"test_sleeps", "test_hangs"}
    for name, failure in outcomes.items():
        assert "the run was stopped by SIGTERM while this test was running" in failure
        assert f"FAILED test_it.py::{name}" in output
        assert f" in {name}\n" in output, "its stack"
    record = json.loads((card.path / "run.json").read_text())
    faults = [test["fault"] for test in record["tests"] if test["outcome"] == "failed"]
    assert (record["complete"], faults) == (False, ["the run was stopped by SIGTERM"] * 2)


RERUNS = """
    from pytest_gpulimits.launch import current
    pytestmark = pytest.mark.needs_real_gpu

    def rerun_once():
        if not current.previous_attempt(): current.rerun_in_new_process("again")

    def is_first_try(name):
        is_first = not Path(name).exists()
        Path(name).touch()
        return is_first

    def test_faults(): work(); fault()

    def test_killed():
        if not current.previous_attempt():
            current.rerun_if_killed("again")
            os.kill(os.getpid(), 9)

    @pytest.mark.flaky(reruns=1)
    def test_flaky(): rerun_once(); assert not is_first_try("flaky")

    def test_asks(): rerun_once()

    @pytest.mark.flaky(reruns=1)
    def test_stopped():
        assert not is_first_try("stopped")
        Path("waiting").touch()
        time.sleep(60)
"""
REPORTS = "--junitxml=junit.xml", "--gpu-report=run.json"


def recorded_outcomes(card):
    record = json.loads((card.path / "run.json").read_text())
    assert (record["failed_outside"], record["missed"]) == ([], [])
    return {test["id"].partition("::")[2]: test["outcome"] for test in record["tests"]}


@pytest.mark.parametrize(("workers", "kill"), [("-n1", os.killpg), ("-n0", os.kill)])
def test_sigterm_does_not_fail_tests_that_were_rerun_and_have_ended(card, workers, kill):
    card.write(RERUNS)
    conftest = """
        starts = []
        def pytest_configure(config):
            global is_worker
            is_worker = hasattr(config, "workerinput")
        def pytest_runtest_logstart(nodeid):
            starts.append(nodeid)
            if starts.count("test_it.py::test_stopped") == 2 and not is_worker:
                Path("heard").touch()
    """
    card.write(conftest, "conftest")
    run = card.start_run(workers, "-p", "rerunfailures", "--gpu-timeout=600", *REPORTS)
    card.wait_for("waiting")
    card.wait_for("heard")
    kill(run.pid, signal.SIGTERM)
    output = run.communicate(timeout=60)[0]

    assert "= 2 failed, 3 passed, 2 rerun in" in output, output
    assert recorded_outcomes(card) == {
        "test_faults": "failed",
        **dict.fromkeys(["test_killed", "test_flaky", "test_asks"], "passed"),
        "test_stopped": "failed",
    }


@pytest.mark.parametrize(
    ("workers", "while_collecting", "number"),
    [
        ("-n1", False, signal.SIGTERM),
        ("-n0", False, signal.SIGTERM),
        ("-n0", True, signal.SIGTERM),
        ("-n0", True, signal.SIGINT),
    ],
    ids=["in a worker", "in its second attempt", "between its attempts", "Ctrl-C between them"],
)
def test_a_test_that_is_stopped_as_it_is_rerun_counts_once(card, workers, while_collecting, number):
    source = f"""
        from pytest_gpulimits.launch import current
        pytestmark = pytest.mark.needs_real_gpu
        def wait(): Path("waiting").touch(); time.sleep(60)
        if {while_collecting} and Path("asked").exists(): wait()

        def test_first(): pass
        def test_stopped():
            if current.previous_attempt(): wait()
            Path("asked").touch(); current.rerun_in_new_process("again")
    """
    card.write(source)
    run = card.start_run(workers, "--gpu-timeout=600", *REPORTS)
    card.wait_for("waiting")
    (os.killpg if number == signal.SIGINT else os.kill)(run.pid, number)
    output = run.communicate(timeout=60)[0]
    is_named = number == signal.SIGTERM
    assert ("= 1 failed, 1 passed in" if is_named else "= 1 passed in") in output, output
    assert ("stopped by SIGTERM" in (card.path / "junit.xml").read_text()) == is_named
    last = "failed" if is_named else "not run"
    assert recorded_outcomes(card) == {"test_first": "passed", "test_stopped": last}


def test_only_the_last_attempt_of_a_test_counts_in_a_worker(card):
    source = """
        from pytest_gpulimits.launch import current
        pytestmark = pytest.mark.needs_real_gpu

        @pytest.fixture
        def reruns_in_teardown():  # As the fence does, for a write that it finds there.
            yield
            if not current.previous_attempt(): current.rerun_in_new_process("again")

        def test_fails_at_last(reruns_in_teardown): assert not current.previous_attempt()
        def test_passes_at_last(reruns_in_teardown): assert current.previous_attempt()
    """
    result = card.run(source, "-n1", *REPORTS)
    result.assert_outcomes(passed=1, failed=1)
    failures = junit_outcomes(card)
    assert [name for name in failures if failures[name]] == ["test_fails_at_last"]
    totals = ET.parse(card.path / "junit.xml").find("testsuite").attrib
    assert (totals["tests"], totals["failures"]) == ("2", "1")
    expected = {"test_fails_at_last": "failed", "test_passes_at_last": "passed"}
    assert recorded_outcomes(card) == expected


@pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="pytest has subtests from version 9")
def test_nor_do_the_subtests_of_an_earlier_attempt(card):
    source = """
        from pytest_gpulimits.launch import current

        @pytest.mark.needs_real_gpu
        def test_it(subtests):
            with subtests.test("first"): assert current.previous_attempt()
            if not current.previous_attempt(): current.rerun_in_new_process("again")
    """
    result = card.run(source, "-n1", "-v", *REPORTS)
    result.stdout.fnmatch_lines(["*= 1 passed, 1 subtests passed in *"])
    assert (result.ret, junit_outcomes(card)) == (0, {"test_it": None})


def test_a_timeout_that_covers_no_test_says_so(card):
    result = card.run("def test_it(): pass", "--gpu-timeout=60")
    result.assert_outcomes(passed=1, warnings=1)
    result.stdout.fnmatch_lines(["*--gpu-timeout timed no test*--gpu-all-tests*"])


def test_a_hang_that_the_timeout_does_not_cover_is_named_while_it_lasts(card):
    card.write(
        """
        def test_gpu(gpu_device): pass
        def test_unmarked(): wait_for("read")
        """
    )
    run = card.start_run("--gpu-timeout=1")
    line = next(line for line in run.stdout if line.startswith("gpulimits: test_it.py"))
    assert "test_it.py::test_unmarked has run for longer than --gpu-timeout=1" in line
    assert "--gpu-all-tests" in line
    (card.path / "read").touch()
    assert "2 passed in" in run.communicate(timeout=60)[0]


def test_a_wait_for_memory_pauses_the_timeout_and_does_not_restart_it(card):
    holder = """
        @needs(60)
        def test_holds(): Path("holding").touch(); wait_for("asking"); time.sleep(1.3)
    """
    source = """
        from pytest_gpulimits.launch import current
        pytestmark = pytest.mark.needs_real_gpu

        def test_waits():
            assert current.timeout() == 1
            Path("asking").touch()
            with current.reserving(TOTAL * 6 // 10) as granted: assert granted

        def test_keeps_reserving():
            for _ in range(50):
                with current.reserving(2**20): time.sleep(0.1)
    """
    card.write(holder, "holder")
    card.start_run("holder.py")
    card.wait_for("holding")
    result = card.run(source, "--gpu-timeout=1", "--gpu-report=run.json")
    result.assert_outcomes(passed=1, failed=1)
    waits, loops = json.loads((card.path / "run.json").read_text())["tests"]
    assert (waits["outcome"], waits["wait"] > 1) == ("passed", True)
    assert loops["fault"] == "--gpu-timeout=1 ran out"
