"""Allocator interception in NumPy, and in stand-ins for CuPy and torch."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from pytest_gpulimits import Arrays, Device, frameworks
from pytest_gpulimits.arrays.interception import Poisoning, intercepting
from pytest_gpulimits.checks.run.memory.allocators import HollowRows
from pytest_gpulimits.exceptions import UnsupportedError
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.machine.machine import Machine
from pytest_gpulimits.machine.usage import usage

DEVICE = Device(Machine(profile("sm_90")))
SMALL, HUGE = 1000, 2**33


def hollow_rows():
    return HollowRows(DEVICE, 2**20, [range(4)])


def holds(policy, address):
    alive = filter(None, (reference() for reference in policy._made))
    return any(0 <= address - each.address < each.nbytes for each in alive)


def is_poisoned(block, nbytes):
    ends = ctypes.string_at(block.ptr, 8) + ctypes.string_at(block.ptr + nbytes - 8, 8)
    return ends == b"\xff" * 16


def numpy_allocate(nbytes):
    array = np.empty(nbytes, np.uint8)
    return SimpleNamespace(ptr=array.ctypes.data, owner=array)


@pytest.fixture(params=["numpy", "cupy", "torch"])
def name(request):
    return request.param


@pytest.fixture
def allocate(request, name):
    return numpy_allocate if name == "numpy" else request.getfixturevalue(name).allocate


def under(name, policy):
    return intercepting([frameworks.named(name)], policy)


@pytest.mark.parametrize("nbytes", [SMALL, 2**21])
@pytest.mark.parametrize("policy", [lambda: Poisoning(DEVICE), hollow_rows])
def test_every_allocation_starts_as_poison(name, allocate, policy, nbytes):
    with under(name, policy()):
        assert is_poisoned(allocate(nbytes), nbytes)


def test_a_huge_allocation_takes_little_hollow_memory(name, allocate):
    with usage.watching(), under(name, policy := hollow_rows()):
        block = allocate(HUGE)
        assert holds(policy, block.ptr)
        assert is_poisoned(block, HUGE)
        assert usage.peak() < 2**27


def test_poisoning_inside_hollow_leaves_the_memory_hollow(name, allocate):
    with under(name, policy := hollow_rows()), under(name, Poisoning(DEVICE)):
        huge, small = allocate(HUGE), allocate(SMALL)
    assert holds(policy, huge.ptr)
    assert is_poisoned(small, SMALL)


@pytest.mark.parametrize("outer", [lambda: Poisoning(DEVICE), hollow_rows])
def test_an_inner_policy_holds_until_its_block_ends(name, allocate, outer):
    with under(name, outer()):
        with pytest.raises(KeyError), under(name, inner := hollow_rows()):  # noqa: PT012
            during = allocate(2**21)
            raise KeyError
        after = allocate(2**21)
    assert holds(inner, during.ptr)
    assert not holds(inner, after.ptr)
    assert is_poisoned(after, 2**21)


@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_the_usual_allocator_comes_back(name, allocate):
    with under(name, Poisoning(DEVICE)):
        pass
    block = allocate(SMALL)
    assert ctypes.string_at(block.ptr, SMALL) == bytes(SMALL)


def test_nested_poisoning_keeps_numpy_s_arguments():
    arrays, usual = Arrays(DEVICE), np.empty
    with arrays.poisoning(), under("numpy", hollow_rows()), arrays.poisoning():
        made = np.empty((2**10, 2**10), "float32"), np.empty_like(np.ones(3), shape=(2, 2))
    assert [array.shape for array in made] == [(2**10, 2**10), (2, 2)]
    assert all(np.isnan(array).all() for array in made)
    assert np.empty is usual


def test_torch_s_memory_is_freed_on_release(torch):
    with under("torch", policy := hollow_rows()):
        block = torch.allocate(HUGE)
    assert holds(policy, block.ptr)
    frameworks.named("torch").release_intercepted()
    assert not holds(policy, block.ptr)


def test_a_policy_s_error_replaces_torch_s_out_of_memory(torch):
    policy = hollow_rows()
    policy.allocator = lambda ordinal: Mock(side_effect=UnsupportedError("no addresses left"))
    with pytest.raises(UnsupportedError, match="no addresses left"), under("torch", policy):
        torch.allocate(HUGE)


@pytest.mark.parametrize(
    ("what", "value", "cause"),
    [
        ("MemPool", None, r"needs MemPool\(no_split=\), from torch 2\.10"),
        ("MemPool", type("MemPool", (), {"__init__": lambda self, allocator: None}), "2\\.10"),
        ("get_allocator_backend", lambda: "cudaMallocAsync", "under backend:cudaMallocAsync"),
    ],
)
def test_a_torch_with_no_pools_is_poisoned_by_its_deterministic_mode(torch, what, value, cause):
    setattr(torch.cuda, what, value)
    with under("torch", Poisoning(DEVICE)):
        assert torch.deterministic == (True, True)
    assert torch.deterministic == (False, False)
    refused = pytest.raises(UnsupportedError, match=rf"torch 2\.0 cannot be swapped.*{cause}")
    with refused, under("torch", hollow_rows()):
        pass


def test_a_worker_thread_s_allocations_are_poisoned_too(name, allocate):
    with ThreadPoolExecutor(1) as worker:
        worker.submit(allocate, SMALL).result()  # The thread is older than the block.
        with under(name, Poisoning(DEVICE)):
            assert is_poisoned(worker.submit(allocate, SMALL).result(), SMALL)


@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_the_blocks_of_two_threads_may_end_in_any_order(name, allocate):
    first, second = ExitStack(), ExitStack()
    with ThreadPoolExecutor(1) as worker:
        first.enter_context(under(name, Poisoning(DEVICE)))
        worker.submit(second.enter_context, under(name, Poisoning(DEVICE))).result()
        first.close()
        assert is_poisoned(worker.submit(allocate, SMALL).result(), SMALL)
        worker.submit(second.close).result()
    assert not is_poisoned(allocate(SMALL), SMALL)


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.empty((2**10, 2**9), order="F"),
        lambda: np.empty((2**10, 1, 2**9), "float32", "F"),
        lambda: np.empty_like(np.zeros((2**10, 2**9)).T),
        lambda: np.empty_like(np.zeros((2**10, 2**9)).T, "int32", "C"),
        lambda: np.empty_like(np.zeros((2**6, 2**7, 2**8), "int8").transpose(1, 2, 0)),
        lambda: np.empty_like(np.zeros((3, 2), order="F"), shape=(2**10, 2**9)),
    ],
)
def test_hollow_memory_gets_the_layout_that_was_asked_for(make):
    with under("numpy", policy := hollow_rows()):
        hollow = make()
    usual = make()
    assert holds(policy, hollow.ctypes.data)
    assert (hollow.shape, hollow.dtype) == (usual.shape, usual.dtype)
    assert hollow.squeeze().strides == usual.squeeze().strides


@pytest.mark.parametrize("mib", [76, 128])
def test_the_blas_workspaces_of_rocm_get_real_memory(torch, mib):
    torch.version = SimpleNamespace(hip="7.0.1")
    assert hollow_rows().allocator(0)(mib * 2**20).distinct == [range(mib * 2**20)]
