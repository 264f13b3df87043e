"""What survives the death of a process, and that no process outlives its run."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from pytest_gpulimits.ledger.store import Directory

from .conftest import on_a_real_card_too

MARK = "\n        pytestmark = pytest.mark.needs_real_gpu\n"


CRASH = """
        import ctypes, resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        again = Path("crashed").exists()
        def crash(): Path("crashed").touch(); ctypes.string_at(8)
"""


def is_alive(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_the_next_process_imports_a_framework_ahead_of_time(card, workers):
    (card.path / "vendored").mkdir()
    (card.path / "vendored/triton.py").write_text(
        "import os, pathlib\n"
        "seen = os.environ.get('BEFORE'), os.environ.get('AFTER')\n"
        "os.environ['OWN'] = 'kept'\n"
        "pathlib.Path(f'imported{os.getpid()}').touch()\n"
    )
    source = f"""{CRASH}{MARK}
        assert "BEFORE" not in os.environ and "vendored" not in sys.path
        sys.path.insert(0, "vendored")
        os.environ["BEFORE"] = "yes"
        import triton
        os.environ["AFTER"] = "yes"

        def importers(): return {{int(path.name[8:]) for path in Path().glob("imported*")}}

        def wait_for_a_spare(count):
            while len(importers()) < count: time.sleep(0.01)

        @pytest.mark.parametrize("count", [2, 3])
        def test_crashes(count):
            wait_for_a_spare(count)
            crash()

        def test_runs_in_a_spare():
            assert (triton.seen, os.environ["OWN"]) == (("yes", None), "kept")
            wait_for_a_spare(4)
    """
    result = card.run(source, "--gpu-timeout=90", workers)
    result.assert_outcomes(failed=2, passed=1)
    result.stdout.no_fnmatch_line("*ran out*")
    pids = [int(path.name[8:]) for path in card.path.glob("imported*")]
    assert (len(pids), list(filter(is_alive, pids))) == (4, [])


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_collection_that_differs_is_an_error_and_never_a_guess(card, workers):
    source = f"""{CRASH}
        def test_crashes(): crash()

        @pytest.mark.parametrize("n", [os.getpid()])
        def test_other_id(n): pass

        @pytest.mark.parametrize("case", [{{"a": 1}}, {{"a": 2}}][:: -1 if again else 1])
        def test_other_order(case): pass

        @pytest.mark.parametrize("case", [object(), {{"x", "y", "z"}}, lambda: 0, Path("a")])
        def test_same(case): pass
    """
    result = card.run(source, "--gpu-isolate", workers)
    result.assert_outcomes(failed=1, errors=3, passed=4)
    differs = "not run: the run went on in a new process, whose collection differs: it has"
    result.stdout.fnmatch_lines([f"{differs} no test with this id*", f"{differs} other param*"])


@pytest.mark.parametrize(
    ("statement", "cause"),
    [("os._exit(7)", "the process ended with exit status 7"), ("hang()", "the limit of * ran out")],
)
def test_a_child_that_cannot_collect_fails_the_remaining_tests(card, statement, cause):
    card.write(
        "import pytest_gpulimits.hooks.isolation.supervisor as s; s.START_SLACK_SECONDS = 3",
        "hasty",
    )
    source = f"""{CRASH}
        if again: {statement}
        def test_passes(): pass
        def test_crashes(): crash()
        def test_later(): pass
    """
    result = card.run(source, "--gpu-isolate", "-p", "hasty")
    result.assert_outcomes(passed=1, failed=1, errors=1)
    result.stdout.fnmatch_lines([f"not run: {cause} as a new process started"])


def test_if_no_child_can_start_the_failures_are_still_named(card):
    card.write("if Path('crashed').exists(): os._exit(0)", "conftest")
    result = card.run(f"{CRASH}\n        def test_crashes(): crash()", "--gpu-isolate")
    assert result.ret == pytest.ExitCode.INTERNAL_ERROR
    result.stderr.fnmatch_lines(["*the run cannot go on", "FAILED test_it.py::test_crashes"])


def test_a_crash_on_import_ends_the_run_as_it_would_plainly(card):
    result = card.run(f"{CRASH}\n        crash()", "--gpu-isolate")
    assert result.ret == 128 + signal.SIGSEGV
    result.stderr.fnmatch_lines(["*the process ended with SIGSEGV, and the run cannot go on"])


def test_a_test_that_only_calls_get_device_is_isolated_timed_and_measured(card):
    source = f"""{CRASH}
        import unittest
        from pytest_gpulimits import get_device

        class T(unittest.TestCase):
            def test_crashes(self): get_device(); crash()
            def test_hangs(self): get_device(); hang()
            def test_measured(self): get_device().raw_alloc(2**20)
    """
    result = card.run(source, "--gpu-timeout=2", "--gpu-emulate=sm_90", "--gpu-report=run.json")
    result.assert_outcomes(passed=1, failed=2)
    tests = json.loads((card.path / "run.json").read_text())["tests"]
    assert [(test["fault"], test["peak"]) for test in tests] == [
        ("the process ended with SIGSEGV", None),
        ("--gpu-timeout=2 ran out", None),
        (None, 2**20),
    ]


def test_a_fault_found_by_get_device_is_charged_to_the_test_that_caused_it(card):
    source = """
        from pytest_gpulimits import get_device

        def test_unmarked(): fault()
        def test_innocent(): get_device(); work()
        def test_guilty(): work(); fault(); get_device()
        def test_after(): get_device(); work()
    """
    result = card.run(source)
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["FAILED test_it.py::test_guilty*"])


@pytest.mark.parametrize("options", [[], ["--gpu-isolate"], ["-n1"]], ids=str)
def test_a_step_may_have_its_test_run_again_with_a_note(card, options):
    source = f"""{MARK}
        from pytest_gpulimits.launch import current

        @pytest.fixture
        def logged():
            yield
            print("down", file=open("log", "a"))

        def test_before(): pass

        def test_again(logged):
            if not current.previous_attempt():
                fault()
                try:
                    current.rerun_in_new_process({{"pid": os.getpid()}})
                except BaseException:
                    return  # Catching it changes nothing.
            work()
            assert current.previous_attempt().note["pid"] != os.getpid()

        def test_after(): assert current.previous_attempt() is None
    """
    result = card.run(source, *options)
    assert (result.ret, result.parseoutcomes()) == (0, {"passed": 3})
    assert (card.path / "log").read_text().split() == ["down", "down"]


def test_a_step_may_have_its_test_run_again_if_it_dies(card):
    source = f"""{MARK}{CRASH}
        from pytest_gpulimits.launch import current

        def test_survives():
            if current.previous_attempt() is None:
                current.rerun_if_killed("step 1"), crash()
            note, death, timed_out, stack = current.previous_attempt()
            assert (note, death, timed_out) == ("step 1", "the process ended with SIGSEGV", False)
            assert "in test_survives" in stack

        def test_withdraws():
            current.rerun_if_killed("step 1"), current.rerun_if_killed(None), crash()
    """
    card.run(source, "--gpu-isolate").assert_outcomes(passed=1, failed=1)


def test_what_a_dead_test_started_is_ended_with_it(card):
    source = f"""{CRASH}
        import subprocess

        def test_crashes():
            subprocess.run("sleep 100 & echo $! > daemon", shell=True, start_new_session=True)
            Path("child").write_text(str(subprocess.Popen(["sleep", "100"]).pid))
            crash()
    """
    card.write(source)
    run = card.start_run("--gpu-isolate", "-s")
    assert "1 failed" in run.communicate(timeout=60)[0]  # They would hold the pipe open.
    assert not any(is_alive(int((card.path / name).read_text())) for name in ("daemon", "child"))


@pytest.mark.parametrize(
    ("kill", "number", "sigint", "tears_down"),
    [
        (os.killpg, signal.SIGINT, signal.SIG_DFL, True),
        (os.kill, signal.SIGINT, signal.SIG_DFL, True),
        (os.kill, signal.SIGTERM, signal.SIG_DFL, True),
        (os.kill, signal.SIGTERM, signal.SIG_IGN, True),
        (os.killpg, signal.SIGTERM, signal.SIG_DFL, False),  # It would kill a plain run too.
    ],
    ids=["Ctrl-C", "SIGINT", "SIGTERM", "SIGTERM to a background job", "SIGTERM to all"],
)
def test_an_interrupted_run_ends_its_fixtures_and_writes_its_record(
    card, monkeypatch, kill, number, sigint, tears_down
):
    seconds = 3 if kill is os.killpg else 0
    source = f"""{MARK}
        @pytest.fixture
        def slow():
            yield
            time.sleep({seconds}), Path("ended").touch()

        def test_first(): pass
        def test_waits(slow): Path("waiting").touch(); time.sleep(60)
    """
    card.write(source)
    (temporary := card.path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    run = card.start_run("--gpu-isolate", "--gpu-report=run.json", sigint=sigint)
    card.wait_for("waiting")
    kill(run.pid, number)
    output = run.communicate(timeout=60)[0]
    is_named = number == signal.SIGTERM  # Ctrl-C fails no test in a plain run either.
    assert ("= 1 failed, 1 passed" if is_named else "= 1 passed") in output
    assert ("in test_waits\n" in output) == is_named
    assert (run.returncode, (card.path / "ended").exists()) == (2, tears_down)
    record = json.loads((card.path / "run.json").read_text())
    outcomes = [test["outcome"] for test in record["tests"]]
    assert outcomes == ["passed", "failed" if is_named else "not run"]
    assert (record["complete"], list(temporary.iterdir())) == (False, [])


def test_a_script_that_calls_pytest_gets_the_output_and_the_reports(card):
    card.write(f"{CRASH}\n        def test_a(): crash()\n        def test_b(): pass")
    script = """if True:
        import contextlib, io, pytest
        class Listener:
            def pytest_runtest_logreport(self, report):
                if report.when == "call": heard.append(report.outcome)
        heard, output = [], io.StringIO()
        with contextlib.redirect_stdout(output):
            status = pytest.main(["-p", "gpulimits", "--gpu-isolate"], [Listener()])
        print(int(status), heard, "1 failed, 1 passed" in output.getvalue())
    """
    assert card.start("-c", script).communicate(timeout=60)[0] == "1 ['failed', 'passed'] True\n"


def test_a_hand_over_does_not_hide_the_first_sessions_failures(card, install):
    """HIP 6 is isolated from the first GPU test on, so nothing else fails here."""
    install(cuda_devices=0, hip_devices=1, hip_major=6)
    card.write(
        """
        def pytest_sessionfinish(session):
            if hasattr(session.config, "leaked"): session.exitstatus = 7
        """,
        "conftest",
    )
    source = """
        @pytest.fixture(scope="session")
        def server():
            yield
            raise KeyError

        def test_leaks(request): request.config.leaked = True
        def test_serves(server): pass
        def test_gpu(gpu_device): pass
    """
    assert card.run(source, "-k", "not serves").ret == 7
    card.run(source, "-k", "not leaks").assert_outcomes(passed=2, errors=1)


def test_a_breakpoint_has_the_terminal_and_stops_the_clock(card):
    card.write(f"{MARK}\n        def test_it(): x = 6 * 7; breakpoint()\n")
    command = [sys.executable, "-m", "pytest", "-p", "gpulimits", "--gpu-timeout=2"]
    typed = "p x\n!time.sleep(2.2)\ncontinue\n"
    done = subprocess.run(command, input=typed, text=True, capture_output=True, timeout=60)
    assert "(Pdb) 42" in done.stdout
    assert "1 passed" in done.stdout


@on_a_real_card_too
@pytest.mark.parametrize("end", ["Ctrl-C", "kill", "kill the controller", "kill the worker"])
def test_no_child_or_claim_is_left(card, end):
    card.write(
        """
        @needs(60)
        def test_holds():
            x = take(60)
            Path("holding").touch()
            hang()
        """,
        "first",
    )
    workers = ["-n1", "--max-worker-restart=0"] if "the" in end else []
    first = card.start_run("first.py", "--gpu-isolate", *workers)
    card.wait_for("holding")
    family = psutil.Process(first.pid).children(recursive=True)
    # The controller, the worker and its child. With the real CuPy, the last has a spare too.
    assert len(family) == (3 if workers else 1) + ("FAKE_CARDS" not in os.environ)
    if end == "Ctrl-C":
        os.killpg(first.pid, signal.SIGINT)
    else:
        [first, *family][["kill", "kill the controller", "kill the worker"].index(end)].kill()
    first.wait(60)
    card.run("@needs(60)\ndef test_next(): take(60)").assert_outcomes(passed=1)
    assert [each for each in family if each.is_running() and each.status() != "zombie"] == []
    assert Directory(card.path / "ledger").others(None) == []


@pytest.mark.skipif(pytest.version_tuple < (8, 3), reason="a plain run did not report it either")
@pytest.mark.parametrize("option", ["-x", "--sw"])
def test_a_run_that_stops_early_still_reports_a_teardown_error(card, option):
    source = f"""{MARK}
        @pytest.fixture(scope="session")
        def server():
            yield
            raise KeyError

        def test_fails(server): assert False
        def test_never_runs(server): pass
    """
    card.run(source, "--gpu-isolate", option).assert_outcomes(failed=1, errors=1)
