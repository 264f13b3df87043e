"""Checks that test_resources.py runs under --gpu-dry-run, on several cards at once."""

import os
from functools import partial

import pytest
import torch
from triton._C.libtriton import llvm

from kernels import NEEDS_HOPPER, copied, copy, matrices, multiply, tuned


@pytest.fixture
def check(gpu_check):
    return partial(gpu_check.limits, only="resources")


def test_many_stages(check):
    check(partial(multiply, BK=128, num_stages=5), *matrices("cpu"))


def test_one_configuration_fits(check):
    check(partial(multiply, kernel=tuned(9, 2)), *matrices("cpu"))


@pytest.mark.only_hardware("sm_90")  # For AMD, Triton 3.9 is very slow with so many stages.
def test_no_configuration_fits(check):
    check(partial(multiply, kernel=tuned(9, 8)), *matrices("cpu"))


@pytest.mark.only_hardware("sm_89")
def test_two_kernels(check):
    def op(a, b, x):
        return multiply(a, b, BK=128, num_stages=5), copied(x, ASSEMBLY=NEEDS_HOPPER)

    check(op, *matrices("cpu"), torch.ones(4, dtype=torch.int32))


def test_many_warps(check):
    check(partial(copied, num_warps=64), torch.ones(4))


@pytest.mark.only_hardware("nvidia")
def test_new_instruction(check):
    check(partial(copied, ASSEMBLY=NEEDS_HOPPER), torch.ones(4, dtype=torch.int32))


def test_compiler_crash(check, monkeypatch):
    monkeypatch.setattr(llvm, "to_module", lambda *_: os.abort())
    check(partial(copied, num_warps=2), torch.ones(4))


def test_cached(check, monkeypatch):
    check(copied, torch.ones(4))
    monkeypatch.setattr(llvm, "to_module", lambda *_: os.abort())
    check(copied, torch.ones(4))


def test_many_programs(check):
    def op(x):
        large = x.new_empty(2**25)
        copy[(len(large),)](large, large)
        return x

    check(op, torch.ones(4))


def test_no_check():
    pass
