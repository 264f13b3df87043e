"""`limits` on the emulator, for tests that give it too little memory to reach 2^31 elements."""

import ast
from unittest import mock

import numpy as np
import pytest

from pytest_gpulimits import Checks, Device
from pytest_gpulimits.checks.probes.axes import ladder
from pytest_gpulimits.checks.trials import LimitsResult
from pytest_gpulimits.exceptions import UnsupportedError
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.machine.machine import Machine

# NumPy's own operations cannot use hollow memory, so this keeps their runs small and quick.
MARKS = [pytest.mark.emulate_without_gpu, pytest.mark.vram("128 MiB")]

checks = Checks(Device(Machine(profile("sm_90"))))


def limits(*args, **options):
    """Return the trials of a check that finds no bug, even if it would skip its test."""
    with mock.patch.object(ladder, "_HOST_MEASURE_BYTES", 2**20):
        try:
            return checks.limits(*args, **options)
        except UnsupportedError as error:
            return LimitsResult(error.trials)


def failure(*args, **options):
    with pytest.raises(AssertionError) as caught:
        limits(*args, **options)
    return str(caught.value)


def skip_reason(*args, **options):
    with pytest.raises(UnsupportedError) as caught:
        checks.limits(*args, **options)
    return str(caught.value)


def first_reproducer(error):
    return next(each.reproducer for each in error.trials if each.reproducer)


def reproducer_of(*args, **options):
    with pytest.raises(AssertionError) as caught:
        limits(*args, **options)
    return first_reproducer(caught.value)


def run_with(script, **supplied):
    """Run a reproducer with other objects in the places of its own, such as a fixed `op`."""
    tree = ast.parse(script)
    tree.body = [
        each
        for each in tree.body
        if not (isinstance(each, ast.Assign) and ast.unparse(each.targets[0]) in supplied)
    ]
    exec(compile(tree, "the reproducer", "exec"), supplied)


def by_verdict(result, verdict):
    return [f"{each.probe}: {each.what}" for each in result.trials if each.verdict == verdict]


def normal(*shape, dtype="float32"):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


def as_if_dense(x):
    """Return a copy of what a kernel that ignores strides would read."""
    strides = np.empty(x.shape, x.dtype).strides
    return np.lib.stride_tricks.as_strided(x, strides=strides).copy()
