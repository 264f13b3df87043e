from dataclasses import replace

import pytest

from pytest_gpulimits.report.matrix import Group
from pytest_gpulimits.report.record import RunRecord
from pytest_gpulimits.report.timeline import claim_of, timelines

from .fleet import EMULATED, GIB, H100, NO_GPU, SMALL, merged, result, run

HARDWARE = H100, SMALL, EMULATED, NO_GPU


def cell(word):
    if word == "notrun":
        return result("t", "xfailed", reason="[NOTRUN] hangs")
    return result("t", word.replace("cut", "not run"))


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
        assert [row.cells for rows in matrix.group2rows.values() for row in rows] == [[winner]]


@pytest.mark.parametrize(
    ("outcomes", "group", "why"),
    [
        ("skipped skipped skipped skipped", Group.NEVER, "skipped"),
        ("notrun skipped passed -", Group.NEVER, "not run: [NOTRUN] hangs"),
        ("cut - - -", Group.NEVER, "not run"),
        ("- - passed skipped", Group.NEVER, "ran only emulated"),
        ("- - skipped passed", Group.NEVER, "ran only with no GPU"),
        ("skipped - failed -", Group.NEVER, "failed on MI300X (emulated, gfx942, 8 GiB)"),
        ("passed error - -", Group.ONE, "error on H100 (sm_90, 16 GiB)"),
        ("passed - failed -", Group.ONE, "failed on MI300X (emulated, gfx942, 8 GiB)"),
        ("failed skipped - -", Group.FAILED, "failed on H100 (sm_90, 80 GiB)"),
        ("failed error passed -", Group.FAILED, "failed on H100 (sm_90, 80 GiB) and 1 more"),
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
    assert [(row.id, row.cells) for rows in matrix.group2rows.values() for row in rows] == [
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
        (line.host, line.usable_memory, {test.id: claim_of(test) for test in line.tests})
        for line in timelines(RunRecord(0, True, machines, tests))
    ] == [
        ("ci-1", 78 * GIB, {"held": 5, "beside": 6, "gave up": 0}),
        ("other", 78 * GIB, {"elsewhere": 9}),
    ]
