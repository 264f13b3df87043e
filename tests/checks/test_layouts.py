"""The layouts hold the values that they stand for."""

from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_gpulimits import Device
from pytest_gpulimits.checks.call.argument import Argument
from pytest_gpulimits.checks.run import layouts
from pytest_gpulimits.checks.run.memory.allocators import RunAllocator
from pytest_gpulimits.frameworks import named
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.machine.machine import Machine

MEMORY = RunAllocator(Device(Machine(profile("sm_90"))))


@settings(max_examples=25)
@given(st.lists(st.integers(1, 5), min_size=1, max_size=3), st.sampled_from([1, 2**26]), st.data())
def test_tiled_repeats_along_any_axis_in_any_order(shape, doubling, data):
    order = data.draw(st.permutations(range(len(shape))))
    block = np.arange(np.prod(shape), dtype="int8").reshape(shape).transpose(order)
    axis = data.draw(st.integers(0, block.ndim - 1))
    length = 2**20 * block.shape[axis] // block.size + data.draw(st.integers(1, 9))
    wanted = block.take(np.arange(length) % block.shape[axis], axis)
    layout = layouts.Tiled(Argument.of("x", named("numpy"), block), wanted.shape)
    with mock.patch.multiple(layouts, _DOUBLING_ELEMENTS=doubling, _COPY_ELEMENTS=2**16):
        assert np.array_equal(layout.build(MEMORY), wanted)


@given(st.lists(st.sampled_from([1, 2, -1, -3, 0]), min_size=1, max_size=3), st.data())
def test_as_given_has_the_views_values_strides_and_alignment(steps, data):
    whole = np.arange(7 ** len(steps), dtype="float32").reshape([7] * len(steps))
    starts = [data.draw(st.integers(2, 4)) for _ in steps]
    index = [
        slice(a, None, b) if b else slice(a, a + 1) for a, b in zip(starts, steps, strict=True)
    ]
    view = whole[tuple(index)]
    view = np.broadcast_to(view, [n if b else 3 for n, b in zip(view.shape, steps, strict=True)])
    built = layouts.AsGiven(Argument.of("x", named("numpy"), view)).build(MEMORY)
    assert np.array_equal(built, view)
    assert built.strides == view.strides
    assert built.ctypes.data % 16 == view.ctypes.data % 16
