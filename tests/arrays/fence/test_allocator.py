"""The fence's allocator, over the host's memory."""

import ctypes
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_gpulimits.arrays.fence import the_fence
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.machine.machine import Machine

MIB = 2**20


@pytest.fixture(scope="module")
def fence():
    return the_fence()


@pytest.fixture(scope="module")
def machine():
    return Machine(profile("sm_90"))


@pytest.fixture(scope="module")
def allocate(fence, machine):
    return lambda nbytes: fence.allocate(machine, None, nbytes)


def is_mapped(address):
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, access = line.split()[:2]
        start, stop = (int(end, 16) for end in span.split("-"))
        if start <= address < stop:
            return access.startswith("rw")
    return False


def found(fence):
    return sorted((each.size, each.first, each.last) for each in fence.damage())


@pytest.mark.parametrize("nbytes", [1, 15, 16, 17, 4096, 4097, 11 * MIB + 3])
def test_an_allocation_is_aligned_poison_that_ends_at_an_unmapped_page(allocate, nbytes):
    memory = allocate(nbytes)
    end = memory.address + -(-nbytes // 16) * 16
    assert memory.address % 16 == 0
    assert ctypes.string_at(memory.address, nbytes) == b"\xff" * nbytes
    assert (is_mapped(end - 1), is_mapped(end)) == (True, False)


def test_a_freed_block_takes_the_next_tests_alignment_and_poison(fence, machine, allocate):
    ctypes.memset(allocate(100).address - 1, 0, 1)
    with fence.up(machine, [], poison=0xFE, alignment=256):
        memories = [allocate(100)]
        assert found(fence) == [(100, -1, -1)]
        memories.append(allocate(100))
    for each in memories:
        assert (each.address % 256, ctypes.string_at(each.address, 100)) == (0, b"\xfe" * 100)
    del memories, each
    assert found(fence) == []
    memory = allocate(100)
    assert (memory.address % 256, ctypes.string_at(memory.address, 100)) == (144, b"\xff" * 100)


def test_freed_memory_is_poisoned_again(allocate):
    address = (memory := allocate(100)).address
    ctypes.memset(address, 7, 100)
    del memory
    assert ctypes.string_at(address, 100) == b"\xff" * 100


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_pads_read_as_nan_or_nearly_the_least_number(allocate, dtype):
    for memory in map(allocate, [8] * 16):
        around = np.frombuffer(ctypes.string_at(memory.address - 4000, 4016), dtype)
        assert (np.isnan(around) | (dtype == "float64" and around < -1e307)).all()


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("dtype", "update"), [("float32", np.add), ("float32", np.multiply), ("float64", np.multiply)]
)
def test_arithmetic_in_place_on_a_pad_is_a_write(fence, allocate, dtype, update):
    memory = allocate(64)
    pad = np.frombuffer((ctypes.c_char * 8).from_address(memory.address - 8), dtype)[-1:]
    update(pad, 2, out=pad)
    ((size, first, last),) = found(fence)
    assert (size, -pad.nbytes <= first <= last < 0) == (64, True)


def test_a_copy_that_overruns_two_allocations_is_seen(fence, allocate):
    source, target = allocate(21), allocate(21)
    ctypes.memmove(target.address, source.address, 24)
    assert found(fence) == [(21, 22, 22)]


STEPS = st.lists(
    st.one_of(
        st.tuples(st.just("allocate"), st.sampled_from([1, 7, 24, 100, 4001, 5000])),
        st.tuples(st.just("free"), st.integers(0, 99)),
        st.tuples(st.just("write"), st.integers(0, 99), st.integers(-64, 7).filter(bool)),
        st.tuples(st.just("check")),
        st.tuples(st.just("trim")),
    ),
    max_size=30,
)


@settings(max_examples=60)
@given(STEPS)
def test_every_write_to_a_pad_is_reported_once_and_nothing_else(fence, allocate, steps):
    live, sides = [], set()
    for kind, *args in [*steps, ("check",), ("check",)]:
        if kind == "allocate":
            live.append(allocate(args[0]))
            assert set(ctypes.string_at(live[-1].address, args[0])) == {0xFF}
            ctypes.memset(live[-1].address, 0, args[0])
        elif kind == "free" and live:
            live.pop(args[0] % len(live))
        elif kind == "write" and live:
            address, size = vars(live[args[0] % len(live)]).values()
            offset = args[1] if args[1] < 0 else size - 1 + args[1]
            ctypes.memset(address + offset, 0, 1)
            sides.add((size, offset))
        elif kind == "trim":
            fence.trim(keep=0)
        elif kind == "check":
            reports = found(fence)
            assert {(size, end) for size, *ends in reports for end in ends} <= sides
            for size, offset in sides:
                assert any(size == n and first <= offset <= last for n, first, last in reports)
            sides.clear()


def own(gaps):
    """Leave out those for torch and JAX, which other tests may have imported."""
    return [each for each in gaps if "is loaded" not in each]


def test_many_small_arrays_share_pages_and_keep_their_pads(fence, machine):
    fence.trim(keep=0)
    before, gaps = fence.counts().mapped, []
    with fence.up(machine, gaps):
        arrays = [np.empty(1 + n % 50, "uint8") for n in range(40_000)]
    assert fence.counts().mapped - before < 96 * MIB  # A page for each would take 156 MiB.
    assert own(gaps) == ["it has so many small arrays that some got pads but no unmapped page"]
    last = arrays[-1]
    assert (last == 0xFF).all()
    ctypes.memset(last.ctypes.data - 1, 0, 52)
    assert found(fence) == [(50, -1, -1), (50, 50, 50)]
    del arrays, last
    fence.trim(keep=0)
    assert fence.counts().mapped <= before


def test_freed_pages_of_ever_new_sizes_stay_within_the_bound(fence, allocate):
    fence.trim(keep=0)
    before = fence.counts().mapped
    for n in range(60):
        allocate(2 * MIB + 4096 * n)
        assert fence.counts().mapped - before <= (3 + 64) * MIB


def test_numpy_behaves_as_usual(fence, machine):
    with fence.up(machine, gaps := []):
        zeros, grown, empty = np.zeros(9), np.arange(4), np.empty(3)
        grown.resize(5000, refcheck=False)
        untouched = np.zeros(2**31, "uint8")
    assert (zeros.sum(), grown.sum(), untouched[-1]) == (0, 6, 0)
    assert np.isnan(empty).all()
    assert own(gaps) == ["NumPy arrays of over 1 GiB are not fenced"]
    before = fence.counts().allocations
    np.ones(3)
    assert (fence.counts().allocations, found(fence)) == (before, [])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_a_fence_of_its_own(allocate):
    memory = allocate(8)
    if not (child := os.fork()):
        ctypes.memset(memory.address, 0, 8)
        os._exit(ctypes.string_at(allocate(8).address, 8) != b"\xff" * 8)
    assert os.waitpid(child, 0)[1] == 0
    assert ctypes.string_at(memory.address, 8) == b"\xff" * 8
