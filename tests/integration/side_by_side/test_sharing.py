"""Tests that fit together run together, and the rest take turns."""

import pytest

from .conftest import on_a_real_card_too

HOLD = """
    @needs({percent})
    @pytest.mark.parametrize("n", range({count}))
    def test_holds(n):
        x = take({percent})
        time.sleep(0.3)
"""


@on_a_real_card_too
@pytest.mark.parametrize(("workers", "count", "percent"), [(2, 2, 60), (4, 8, 40)])
def test_large_tests_take_turns(card, workers, count, percent):
    source = HOLD.format(count=count, percent=percent)
    card.run(source, f"-n{workers}").assert_outcomes(passed=count)


def test_without_the_ledger_they_collide(card):
    source = """
        @needs(60)
        @pytest.mark.parametrize("n", range(2))
        def test_holds(n):
            try:
                x = take(60)
            finally:
                meet(f"tried{n}", f"tried{1 - n}")
    """
    result = card.run(source, "-n2", "-p", "no:gpulimits-lifecycle")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["E * MemoryError: Out of memory allocating *"])


@pytest.mark.parametrize("variable", ["FAKE_CONTAINER", "FAKE_NO_NVML"])
def test_with_less_help_from_the_driver(card, monkeypatch, variable):
    monkeypatch.setenv(variable, "1")
    card.run(HOLD.format(count=4, percent=60), "-n2").assert_outcomes(passed=4)


def test_those_that_fit_run_together(card):
    source = """
        @needs(45)
        @pytest.mark.parametrize("n", range(2))
        def test_meets(n): meet(str(n), str(1 - n))
    """
    card.run(source, "-n2").assert_outcomes(passed=2)


def test_each_workers_context_counts(card):
    source = """
        @pytest.mark.vram("69.75 GiB")
        @pytest.mark.parametrize("n", range(2))
        def test_half(n, gpu_device):
            held = gpu_device.raw_alloc(int(69.75 * 2**30))
            time.sleep(0.5)
    """
    card.run(source, "-n2").assert_outcomes(passed=2)


def test_a_test_that_the_contexts_leave_no_room_for_says_so_at_once(card):
    source = """
        @pytest.mark.needs_real_gpu
        @pytest.mark.xdist_group("a")
        def test_stays(): wait_for("measured"); work(); meet("stays", "ended")

        @pytest.mark.xdist_group("b")
        class TestOther:
            @pytest.mark.needs_real_gpu
            def test_first(self): meet("measured", "stays")
            @pytest.mark.vram("139.5 GiB")
            def test_large(self): pass
            def test_last(self): Path("ended").touch()
    """
    result = card.run(source, "-n2", "--dist=loadgroup")
    result.assert_outcomes(passed=3, skipped=1)
    result.stdout.fnmatch_lines(["*the workers' contexts leave 139 GiB on *fewer workers"])


ALONE = """
    @pytest.mark.parametrize("n", [pytest.param(0, marks={first}), pytest.param(1, marks={second})])
    def test_alone(n, worker_id):
        os.mkdir("inside")
        time.sleep(0.5)
        os.rmdir("inside")
"""


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        ("vram('all')", "needs_real_gpu", ""),
        ("host_memory('all')", "host_memory('1 MiB')", ""),
        ("vram('600M')", "vram('600M')", "--gpu-memory=1G"),
        ("vram('600M')", "vram('600M')", "--gpu-memory=1G --gpu-emulate=gfx942"),
    ],
)
def test_claims_that_exclude_each_other(card, first, second, options):
    source = ALONE.format(first=f"pytest.mark.{first}", second=f"pytest.mark.{second}")
    card.run(source, "-n2", *options.split()).assert_outcomes(passed=2)


def test_on_an_apu_device_and_host_claims_share_one_memory(card):
    card.write(
        """
        from pytest_gpulimits.machine import machine
        from pytest_gpulimits.ledger import shares

        machine.free_host_memory = shares.total_host_memory = lambda: 2**30
        """,
        "conftest",
    )
    source = ALONE.format(
        first="pytest.mark.vram('600M')", second="pytest.mark.host_memory('600M')"
    )
    card.run(source, "-n2", "--gpu-emulate=gfx1151").assert_outcomes(passed=2)


@on_a_real_card_too
def test_an_unrelated_run_waits_its_turn_outside_the_clocks(card):
    card.write(
        """
        @needs(60)
        def test_first():
            x = take(60)
            meet("holding", "collected")
            time.sleep(6)
        """,
        "first",
    )
    first = card.start_run("first.py")
    card.wait_for("holding")
    source = """
        Path("collected").touch()

        @needs(60)
        def test_second(): take(60)
    """
    clocks = "-p", "timeout", "--timeout=4", "--gpu-timeout=4", "--gpu-wait=0"
    result = card.run(source, *clocks)
    result.assert_outcomes(passed=1)
    assert first.wait() == 0


def test_a_long_wait_says_for_whom(card):
    card.write("@needs(60)\ndef test_first(): meet('holding', 'go')", "first")
    first = card.start_run("first.py")
    card.wait_for("holding")
    card.write(
        "import pytest_gpulimits.hooks.runtest.reserve_memory as c; c._QUIET_SECONDS = 0",
        "conftest",
    )
    card.write("@needs(60)\ndef test_second(): pass")
    second = card.start_run()
    line = next(line for line in second.stdout if "waits" in line)
    assert f"test_second waits for memory claimed by first.py::test_first (pid {first.pid})" in line
    (card.path / "go").touch()
    assert first.wait() == second.wait() == 0


def test_a_test_that_will_not_run_claims_nothing(card):
    card.write("@pytest.mark.vram('all')\ndef test_first(): meet('holding', 'go')", "first")
    first = card.start_run("first.py")
    card.wait_for("holding")
    source = """
        pytestmark = needs(60)

        @pytest.mark.skipif("True")
        def test_a(): pass
        @pytest.mark.xfail(run=False)
        def test_b(): pass
        @pytest.mark.skip_hardware("nvidia")
        def test_c(): pass
    """
    card.run(source).assert_outcomes(skipped=2, xfailed=1)
    assert first.poll() is None


def test_a_run_inside_a_test_works_within_its_claim(card):
    card.write("@needs(60)\ndef test_inner(): take(60)", "inner")
    source = """
        import subprocess

        @pytest.mark.vram("all")
        def test_outer():
            subprocess.check_call([sys.executable, *"-m pytest -p gpulimits inner.py".split()])
    """
    card.run(source).assert_outcomes(passed=1)
    card.run(source, "--gpu-isolate").assert_outcomes(passed=1)


def test_it_does_so_with_a_clean_environment_too(card):
    card.write("@needs(60)\ndef test_inner(): take(60)", "inner")
    source = """
        import subprocess

        @pytest.mark.vram("all")
        def test_outer():
            env = {name: value for name, value in os.environ.items() if "CLAIM" not in name}
            command = [sys.executable, *"-m pytest -p gpulimits inner.py".split()]
            subprocess.run(command, env=env, check=True, timeout=30)
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTEST_GPULIMITS_CLAIM")
        card.run(source).assert_outcomes(passed=1)


@on_a_real_card_too
def test_a_server_that_a_test_left_running_is_named_with_its_test(card):
    source = """
        import subprocess

        @needs(62)
        def test_serves():
            script = "import card; x = card.take(60, 'raw'); card.meet('holding', 'stop')"
            subprocess.Popen([sys.executable, "-c", script])
            wait_for("holding")

        @needs(60)
        def test_next(): take(60)
    """
    result = card.run(source, "--gpu-wait=0")
    (card.path / "stop").touch()
    result.assert_outcomes(passed=1, skipped=1)
    result.stdout.fnmatch_lines(["*busy*test_it.py::test_serves started process *, which still *"])


def test_a_test_may_reserve_more_as_it_runs(card):
    source = """
        from pytest_gpulimits.launch.current import claimed_vram, reservable, reserving

        @pytest.mark.needs_real_gpu
        @pytest.mark.parametrize("n", range(2))
        def test_in_turn(n):
            meet(f"began{n}", f"began{1 - n}")
            with reserving(TOTAL * 6 // 10) as granted:
                assert granted and claimed_vram() == TOTAL * 6 // 10
                x = take(60)
                time.sleep(0.3)
                del x
            assert claimed_vram() == 0
            meet(f"ended{n}", f"ended{1 - n}")  # So the first has given it back.

        @needs(10)
        def test_its_marker_is_the_ceiling():
            with reserving(TOTAL // 10) as within, reserving(TOTAL // 5) as beyond:
                assert (within, beyond, reservable()) == (True, False, TOTAL // 10)
    """
    card.run(source, "-n2", "--dist=worksteal", "-k", "turn").assert_outcomes(passed=2)
    card.run(source, "-k", "ceiling").assert_outcomes(passed=1)


def test_what_a_test_may_reserve_fits_beside_the_other_workers(card):
    source = """
        from pytest_gpulimits.launch.current import reservable, reserving

        @pytest.mark.needs_real_gpu
        @pytest.mark.parametrize("n", range(2))
        def test_all(gpu_device, n):
            meet(f"began{n}", f"began{1 - n}")
            with reserving(reservable()) as granted:
                assert granted and reservable() > TOTAL * 9 // 10
            meet(f"ended{n}", f"ended{1 - n}")
    """
    card.run(source, "-n2", "--dist=worksteal").assert_outcomes(passed=2)


def test_a_lone_rank_uses_the_ledger(card, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "1")
    card.run(HOLD.format(count=2, percent=60), "-n2").assert_outcomes(passed=2)


HOG = "import card, time; x = card.take(80, 'raw'); card.meet('holding', '{}'); time.sleep(2)"


@on_a_real_card_too
def test_another_programs_memory_is_waited_for(card):
    card.start("-c", HOG.format("collected"))
    card.wait_for("holding")
    source = "Path('collected').touch()\n@needs(50)\ndef test_it(): take(50)"
    card.run(source).assert_outcomes(passed=1)


@on_a_real_card_too
def test_the_wait_is_spent_once_and_then_the_skip_says_busy(card):
    card.start("-c", HOG.format("never"))
    card.wait_for("holding")
    source = """
        @needs(50)
        @pytest.mark.parametrize("n", range(70))  # A wait for each would outlast the program.
        def test_large(n): pass

        @needs(10)
        def test_small(): take(10)
    """
    result = card.run(source, "--gpu-wait=1")
    result.assert_outcomes(passed=1, skipped=70)
    result.stdout.fnmatch_lines(["SKIPPED*: busy: needs * of VRAM, and other * --gpu-wait=1*"])


def test_a_ledger_that_cannot_be_written_still_guards_the_run(card):
    source = HOLD.format(count=2, percent=60)
    result = card.run(source, "-n2", "--gpu-ledger=card.py/ledger", "-Werror::UserWarning")
    result.assert_outcomes(passed=2, warnings=2)
    result.stdout.fnmatch_lines(["*GpuLimitsWarning: the ledger * reserved for this run alone*"])


def test_under_torchrun_no_rank_waits_or_hands_over(card, monkeypatch):
    card.write("@pytest.mark.vram('all')\ndef test_first(): meet('holding', 'go')", "first")
    card.start_run("first.py")
    card.wait_for("holding")
    monkeypatch.setenv("WORLD_SIZE", "2")
    source = """
        pytestmark = needs(60)

        def test_faults(): fault()
        def test_after(): pass
    """
    result = card.run(source, "--gpu-timeout=9")
    result.assert_outcomes(failed=1, errors=1, warnings=1)
    result.stdout.fnmatch_lines(
        [
            "not run: test_it.py::test_faults left the GPU unusable*",
            "*are off: *ranks (WORLD_SIZE)*",
        ]
    )
