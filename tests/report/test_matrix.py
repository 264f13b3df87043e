from dataclasses import replace

import pytest

from pytest_gpulimits.report.checks import checked_ops
from pytest_gpulimits.report.health import health_of
from pytest_gpulimits.report.matrix import Group
from pytest_gpulimits.report.record import FailureRecord, MissedRecord, ReservationRecord, RunRecord
from pytest_gpulimits.report.timeline import timelines, wait_of

from .fleet import EMULATED, GIB, H100, NO_GPU, NOW, SMALL, merged, result, run, trial

HARDWARE = H100, SMALL, EMULATED, NO_GPU
ON_EMULATOR = "MI300X (emulated, gfx942, 8 GiB) at ci-2"


def cell(word):
    if word == "notrun":
        return result("t", "xfailed", reason="[NOTRUN] hangs")
    return result("t", word.replace("cut", "not run"), ran=word not in ("cut", "skipped"))


def test_a_column_is_a_kind_of_hardware_and_not_a_host():
    twin = replace(H100, host="other", driver="13.0", usable_memory=GIB)
    others = replace(H100, launch_limits="rocm"), replace(H100, emulated=True)
    matrix = merged(*map(run, (NO_GPU, EMULATED, SMALL, *others, twin, H100)))
    assert list(map(str, matrix.columns)) == [
        "H100 (sm_90, 80 GiB)",
        "H100 (sm_90, 80 GiB, rocm limits)",
        "H100 (sm_90, 16 GiB)",
        "H100 (emulated, sm_90, 80 GiB)",
        "MI300X (emulated, gfx942, 8 GiB)",
        "no GPU",
    ]


@pytest.mark.parametrize(
    "pair",
    [
        *("failed passed", "error xfailed", "xfailed passed"),
        *("passed skipped", "passed cut", "passed notrun"),
    ],
)
def test_the_worst_outcome_that_ran_wins_in_either_order(pair):
    winner, loser = map(cell, pair.split())
    for first, second in ((winner, loser), (loser, winner)):
        matrix = merged(run(H100, first), run(H100, second))
        assert list(map(matrix.cells, matrix.rows)) == [[winner]]


@pytest.mark.parametrize(
    ("outcomes", "group", "why"),
    [
        ("skipped skipped skipped skipped", Group.NEVER, "skipped"),
        ("notrun skipped passed -", Group.NEVER, "not run: [NOTRUN] hangs"),
        ("cut - - -", Group.NEVER, "not run on H100 (sm_90, 80 GiB)"),
        ("- - passed skipped", Group.NEVER, "ran only emulated"),
        ("- - skipped passed", Group.NEVER, "ran only with no GPU"),
        ("skipped - failed -", Group.EVERYWHERE, f"failed on {ON_EMULATOR}"),
        ("passed error - -", Group.ONE, "error on H100 (sm_90, 16 GiB) at ci-1"),
        ("passed - failed -", Group.ONE, f"failed on {ON_EMULATOR}"),
        ("failed skipped - -", Group.EVERYWHERE, "failed on H100 (sm_90, 80 GiB) at ci-1"),
        (
            "failed error passed -",
            Group.FAILED,
            "failed on H100 (sm_90, 80 GiB) at ci-1 and 1 more",
        ),
        ("skipped passed - skipped", Group.REST, ""),
        ("xfailed - - -", Group.REST, ""),
    ],
)
def test_where_a_test_stands(outcomes, group, why):
    pairs = zip(HARDWARE, outcomes.split(), strict=True)
    matrix = merged(*(run(kind) if word == "-" else run(kind, cell(word)) for kind, word in pairs))
    (row,) = matrix.group2rows[group]
    assert matrix.why(row) == why


def test_one_run_can_span_machines():
    tests = [result("b", machine=1), result("a", machine=1), result("c")]
    matrix = merged(RunRecord(0, True, [EMULATED, H100], tests))
    assert [(row.id, matrix.cells(row)) for row in matrix.rows] == [
        ("c", [None, tests[2]]),
        ("a", [tests[1], None]),
        ("b", [tests[0], None]),
    ]


def test_workers_on_one_device_share_a_timeline_of_claims_and_waits():
    machines = [H100, replace(H100, usable_memory=GIB), replace(H100, host="other"), NO_GPU]
    tests = [
        result("held", need=5, start=1, stop=2),
        result("beside", need=6, start=1, stop=2, machine=1),
        result("gave up", "skipped", need=7, wait=9, start=10, stop=11),
        result("too large", "skipped", need=8, start=1, stop=2),
        result("no claim", start=1, stop=2),
        result("elsewhere", need=9, start=1, stop=2, machine=2),
    ]
    assert [
        {span.test.id: span.need for span in line.spans if span.holds_memory or span.wait}
        for line in timelines({"run": RunRecord(0, True, machines, tests)})
    ] == [{"held": 5, "beside": 6, "gave up": 7}, {"elsewhere": 9}]


@pytest.mark.parametrize(
    ("first", "second", "start", "charts"),
    [
        (H100, SMALL, 15, 1),
        (H100, H100, 500, 2),
        (replace(H100, uuid="GPU-a"), replace(H100, uuid="GPU-a", host="container"), 15, 1),
        (replace(H100, uuid="GPU-a"), replace(H100, uuid="GPU-b"), 15, 2),
        (replace(H100, uuid="PCI-1"), replace(H100, uuid="PCI-1", host="other"), 15, 2),
    ],
)
def test_runs_share_a_timeline_if_they_used_one_card_at_once(first, second, start, charts):
    early, late = (result("t", need=1, start=time, stop=time + 10) for time in (10, start))
    assert len(timelines({"a": run(first, early), "b": run(second, late)})) == charts


def test_a_wait_in_the_middle_of_a_test_is_not_put_before_its_start():
    test = result("t", wait=3, start=10, stop=20, reservations=(ReservationRecord(7, 3, 15, 18),))
    (line,) = timelines({"run": run(H100, test)})
    assert [(s.need, s.asked, s.start, s.stop) for s in line.spans] == [
        (0, 10, 10, 20),
        (7, 12, 15, 18),
    ]


def test_version_1_counted_making_a_claim_as_a_wait_and_that_is_not_shown():
    tests = result("old", wait=0.004), result("old", wait=3), result("new", wait=0.004, ran=True)
    assert list(map(wait_of, tests)) == [0, 3, 0.004]


def test_a_failure_on_the_emulator_alone_counts_as_failed_and_as_never_run():
    health = health_of(merged(run(H100, cell("skipped")), run(EMULATED, cell("failed"))))
    assert health.problems == ["1 test failed", "1 test never ran on real hardware"]


def test_one_bad_host_is_named_and_is_not_everywhere():
    broken = result("t", "error", ran=False)
    matrix = merged(run(H100, result("t")), run(replace(H100, host="ci-7"), broken))
    (row,) = matrix.group2rows[Group.FAILED]
    assert (matrix.why(row), row.never_ran) == ("error on H100 (sm_90, 80 GiB) at ci-7", False)


def test_a_dry_run_is_not_hardware_and_a_fenced_run_is_marked():
    dry, fenced = replace(H100, dry_run=True), replace(H100, fenced=True)
    matrix = merged(run(dry, result("a"), result("b")), run(fenced, result("b")))
    assert list(map(str, matrix.columns)) == [
        "H100 (sm_90, 80 GiB, fenced)",
        "H100 (dry run, sm_90, 80 GiB)",
    ]
    assert [(row.id, matrix.why(row)) for row in matrix.never_ran] == [
        ("a", "ran only as a dry run")
    ]


@pytest.mark.parametrize(
    ("module", "elsewhere", "never"),
    [
        ("t/test_a.py", "t/test_a.py::test_x", []),
        ("t", "t/test_a.py::test_x", []),
        ("t/test_a.py", "t/test_a.py2::test_x", ["t/test_a.py"]),
    ],
)
def test_a_skipped_module_never_ran_unless_another_run_has_its_tests(module, elsewhere, never):
    skipping = replace(run(SMALL), missed=[MissedRecord(module, "skipped at collection")])
    assert [row.id for row in merged(skipping, run(H100, result(elsewhere))).never_ran] == never


def test_a_record_from_an_earlier_night_is_not_healthy():
    fresh = run(H100, result("t"))
    assert not health_of(merged(fresh, replace(fresh, started=fresh.started - 5 * 3600))).problems
    health = health_of(merged(fresh, replace(fresh, started=fresh.started - 24.5 * 3600)))
    assert health.problems == ["1 old record"]
    assert health.notes == [("1.json", "is 24 hours older than the newest record")]


def test_a_lone_record_of_long_ago_is_not_healthy_but_passes_the_gate():
    health = health_of(merged(replace(run(H100, result("t")), started=NOW - 9.5 * 86400)))
    assert (health.notes, health.everything_ran) == ([("0.json", "is 9 days old")], True)
    assert health.problems == ["1 old record"]


def test_a_failure_outside_the_gpu_tests_is_named_and_counted_once():
    counting = replace(run(H100, result("t")), other_failures=1)
    naming = replace(counting, failed_outside=[FailureRecord("test_plain", "assert 0")])
    for runs in ([naming] * 3, [counting] * 3, [counting, naming]):
        assert health_of(merged(*runs)).problems == ["1 failure outside GPU tests"]
    matrix = merged(naming, naming)
    (row,) = matrix.group2rows[Group.OUTSIDE]
    assert matrix.why(row) == "failed on H100 (sm_90, 80 GiB) at ci-1 and 1 more: assert 0"
    assert [name for name, _ in health_of(merged(naming, counting)).notes] == ["1.json"]
    assert health_of(matrix).everything_ran


@pytest.mark.parametrize("machine", [SMALL, EMULATED, NO_GPU])
def test_a_stopped_run_hides_no_reason_and_is_tied_to_its_card(machine):
    stopped = replace(run(H100, complete=False), missed=[MissedRecord("t", "not reached")])
    matrix = merged(stopped, run(machine, result("t", "skipped", reason="needs\n4 TiB")))
    (row,) = matrix.never_ran
    assert matrix.why(row).startswith(
        "skipped: needs 4 TiB; not run on H100 (sm_90, 80 GiB): not reached"
    )
    assert [test.outcome for test in matrix.cells(row)] == ["not run", "skipped"]


def test_a_record_that_names_tests_and_no_machine_keeps_them():
    matrix = merged(RunRecord(NOW, False, missed=[MissedRecord("t", "not reached")]))
    assert [row.id for row in matrix.never_ran] == ["t"]
    assert [(str(kind), kind.real) for kind in matrix.columns] == [("unknown hardware", False)]


def reaches(*runs):
    return {op.name: op.reach.value for op in checked_ops(merged(*runs))}


FAR = trial("passed", 2**31 + 1)


@pytest.mark.parametrize(
    ("machine", "trials", "reach"),
    [
        (H100, [FAR], "yes"),
        (H100, [replace(FAR, probe="rows")], "yes"),
        (H100, [trial("passed", 2**31)], "no"),
        (H100, [trial("passed", 196_614), replace(FAR, probe="strides")], "no"),
        (H100, [trial("refused", 2**32)], "no"),
        (H100, [trial("not checked", 2**32)], "no"),
        (H100, [trial("failed", 2**32)], "failed"),
        (H100, [FAR, trial("failed", 2**32, what="past 2^32")], "failed"),
        (H100, [replace(FAR, evaluated=True)], "evaluated"),
        (replace(H100, dry_run=True), [FAR], "evaluated"),
        (EMULATED, [FAR], "emulated"),
    ],
)
def test_an_op_is_past_the_limit_only_if_it_passed_there(machine, trials, reach):
    small = run(SMALL, result("t", trials=(trial("not checked"),)))
    assert reaches(small, run(machine, result("t", trials=tuple(trials)))) == {"": reach}


def test_each_op_of_a_test_is_judged_alone_even_beside_a_record_that_names_none():
    new = trial("passed", 8, op="near"), replace(FAR, check=1, op="far")
    old = tuple(replace(each, check=0, op="") for each in new)
    runs = [run(H100, result("t", trials=trials)) for trials in (new, old)]
    assert reaches(runs[0]) == reaches(*runs) == {"near (check 1)": "no", "far (check 2)": "yes"}


def test_a_failure_on_the_emulator_alone_counts_against_a_check():
    emulated = trial("failed", 2**31 + 1, "wraps"), trial("not checked", what="another")
    real = run(H100, result("t", trials=(FAR,)))
    (op,) = checked_ops(merged(real, run(EMULATED, result("t", "failed", trials=emulated))))
    assert (op.reach.value, op.reasons) == ("failed", ["axes failed: axis 0 of x: wraps"])
    assert op.verdict2count == {"passed": 0, "failed": 1, "refused": 0, "not checked": 0}


def test_a_check_that_was_skipped_everywhere_is_listed_and_has_not_run():
    before = result("before", "skipped", reason="no GPU", ran=False, uses_gpu_check=True)
    after = result("after", "skipped", ran=False, trials=(trial("not checked", reason="no room"),))
    matrix = merged(run(H100, before, after))
    assert [(op.row.id, op.reach.value, op.summary, op.reasons) for op in checked_ops(matrix)] == [
        ("before", "not run", "skipped: no GPU", []),
        ("after", "no", "no size has passed", ["axes not checked: no room"]),
    ]
    assert health_of(matrix).never_ran == 2
