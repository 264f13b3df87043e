"""Races between the programs of a Triton launch."""

import linecache
import re

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402

from pytest_gpulimits.triton.capture.races import finding_races  # noqa: E402

pytestmark = pytest.mark.triton


@triton.jit
def share(x, y, ids, HOW: tl.constexpr):
    program, lanes = tl.program_id(0), tl.arange(0, 16)
    own = program * 16 + lanes
    value = tl.load(x + own)
    if HOW == "adds":
        old = tl.load(y + lanes)  # adds: other
        tl.store(y + lanes, old + value)  # adds: store
    if HOW == "adds atomically":
        tl.atomic_add(y + lanes, value)
    if HOW == "clears first":
        if program == 0:
            tl.store(y + lanes, 0.0)  # clears first: store
        tl.atomic_add(y + lanes, value)  # clears first: other
    if HOW == "shifts":
        after = tl.load(y + own + 1, mask=own < 63)  # shifts: other
        tl.store(y + own, after)  # shifts: store
    if HOW == "reads halves":
        halves = y.to(tl.pointer_type(tl.float16))
        tl.store(x + own, tl.load(halves + 33))  # reads halves: other
        tl.store(y + own, value)  # reads halves: store
    if HOW == "scatters":
        rows = y + tl.load(ids + program) * 16 + lanes
        tl.store(rows, tl.load(rows) + value)  # scatters: store, scatters: other
    if HOW == "in place":
        tl.store(y + own, tl.load(y + own) + value)
    if HOW == "masks its neighbours":
        mine = program * 8 + lanes
        tl.store(y + mine, tl.load(y + mine, mask=lanes < 8), mask=lanes < 8)
    if HOW == "only stores":
        tl.store(y + lanes, value)
    if HOW == "reads its own store":
        tl.store(y + lanes, 1.0)
        tl.debug_barrier()
        tl.store(x + own, tl.load(y + lanes))
    if HOW == "locks":
        while tl.atomic_cas(ids, 0, 1) == 1:
            pass
        tl.store(y + lanes, tl.load(y + lanes) + value)
        tl.atomic_xchg(ids, 0)
    if HOW == "depends on floats":
        tl.store(y + lanes, tl.load(y + lanes) + value, mask=value > 0)


def races_of(dry_run, how, ids=(0, 1, 2, 3), with_stores=False):
    x, y, ids = torch.ones(64), torch.ones(64), torch.tensor(ids, dtype=torch.int32)
    with finding_races(with_stores=with_stores) as found, dry_run.watching() as watch:
        share[(4,)](x, y, ids, how)
    assert not watch.has_ended
    return found


@pytest.mark.parametrize("how", ["adds", "clears first", "shifts", "reads halves", "scatters"])
def test_a_race_has_both_programs_and_both_lines(dry_run, how):
    text = races_of(dry_run, how, ids=(0, 3, 2, 3)).races["share"]
    other, store = re.findall(r"of program \((\d), 0, 0\), at (.*):(\d+)", text)
    assert other[0] != store[0]
    assert f"{how}: other" in linecache.getline(other[1], int(other[2]))
    assert f"{how}: store" in linecache.getline(store[1], int(store[2]))


@pytest.mark.parametrize(
    "how",
    [
        *("adds atomically", "in place", "masks its neighbours", "scatters"),
        *("only stores", "reads its own store"),
    ],
)
def test_a_sound_kernel_has_none(dry_run, how):
    found = races_of(dry_run, how)
    assert (found.races, found.suspects, found.gaps) == ({}, {}, {})


def test_two_stores_are_a_suspect_where_results_vary(dry_run):
    found = races_of(dry_run, "only stores", with_stores=True)
    assert found.suspects["share"].count("the store of program") == 2
    assert not found.races


@pytest.mark.parametrize(
    ("how", "why"), [("locks", "may be ordered by its atomics"), ("depends on floats", "computed")]
)
def test_what_cannot_be_told_is_neither_a_race_nor_a_pass(dry_run, how, why):
    found = races_of(dry_run, how)
    assert not found.races
    assert why in found.gaps["share"]


@pytest.mark.needs_real_gpu
def test_on_a_gpu_results_that_vary_get_the_two_programs(gpu_check):
    def column_sums(x, how):
        y = x.new_zeros(16)
        share[(len(x),)](x, y, y.int(), how)
        return y

    x, options = torch.randn(3, 16, device="cuda"), {"only": "races", "axes": ["rows _"]}
    sound = gpu_check.limits(column_sums, x, "adds atomically", **options)
    assert [trial.verdict for trial in sound.trials] == ["passed"] * 2
    with pytest.raises(AssertionError, match=r"(?s)the load of program .* # adds: store"):
        gpu_check.limits(column_sums, x, "adds", **options)
