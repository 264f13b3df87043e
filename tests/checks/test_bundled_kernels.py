"""The bundled kernels pass the probes that stay near the example."""

import numpy as np
import pytest

import gpulimits_kernels as kernels
from pytest_gpulimits import Checks, Device, get_device
from pytest_gpulimits.checks.probes import offsets
from pytest_gpulimits.frameworks.toolkits import Toolkit
from pytest_gpulimits.hardware.specs.profiles import profile
from pytest_gpulimits.machine.machine import Machine


@pytest.fixture(params=["emulated", pytest.param("real", marks=pytest.mark.needs_real_gpu)])
def device(request):
    return get_device() if request.param == "real" else Device(Machine(profile("sm_90")))


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def ints(*values):
    return np.array(values, "int32")


def output(*shape, dtype="float32"):
    return np.full(shape, 7, dtype)


DISTINCT = ints(9, 2, 14, 5, 0, 11, 7, 3)
ROWS, COLUMNS = ints(0, 0, 1, 2, 2, 2, 4, 5), ints(3, 9, 0, 1, 4, 11, 7, 2)
SEGMENTS = ints(0, 4, 8, 16)
BAGS = ints(0, 5, 12), ints(0, 1, 3, 4, 4, 6, 8), ints(4, 0, 2, 1, 6, 3, 0, 5)
SCALES = {"alpha": 2.0, "beta": 0.5}

NAME2CALL = {
    "axpby": ((floats(8), DISTINCT, floats(16)), SCALES),
    "rot": ((floats(8), DISTINCT, floats(16)), {"c": 0.6, "s": 0.8}),
    "scatter": ((floats(8), DISTINCT, floats(16)), {}),
    "softmax_forward": ((floats(2, 32, 1, 4), output(2, 32, 1, 4)), {}),
    "softmax_backward": ((floats(2, 32, 1, 4), -floats(2, 32, 1, 4), output(2, 32, 1, 4)), {}),
    "jagged_softmax_forward": ((floats(16, 5), SEGMENTS, output(16, 5)), {"max_length": 8}),
    "jagged_softmax_backward": (
        (floats(16, 5), -floats(16, 5), SEGMENTS, output(16, 5)),
        {"max_length": 8},
    ),
    "spmv_coo": ((floats(8), ROWS, COLUMNS, floats(12), floats(6)), SCALES),
    "spmv_coo_aos": ((floats(8), np.stack([ROWS, COLUMNS], 1), floats(12), floats(6)), SCALES),
    "spmv_ell": ((floats(2, 4), COLUMNS.reshape(2, 4), floats(12), floats(4)), SCALES),
    "permute_1d": (
        (ints(2, 0, 3, 1), ints(3, 1, 4, 2), floats(10), output(4, dtype="int32"), output(10)),
        {},
    ),
    "batched_unary_embeddings_forward": ((floats(4, 12), *BAGS, output(4, 3, 2)), {}),
    "batched_unary_embeddings_backward": ((floats(4, 3, 2), *BAGS, floats(4, 12)), {}),
    "ballot_groups": (
        (
            np.arange(64) % 3 == 0,
            np.arange(64, dtype="int32") * 7 % 23,
            np.arange(64) % 5 > 0,
            output(64, len(kernels.COLLECTIVES), dtype="int32"),
        ),
        {},
    ),
}


@pytest.mark.parametrize("name", NAME2CALL)
def test_a_bundled_kernel_passes(device, monkeypatch, name):
    monkeypatch.setattr(Toolkit, "survives_fork", False)  # A fork for each run is slow.
    monkeypatch.setattr(offsets, "_past_the_limits", lambda subject: ())  # The suites go there.
    arrays, keywords = NAME2CALL[name]

    def op(*args, **kwargs):
        getattr(kernels, name)(device, *args, **kwargs)

    arguments = map(device.xp.asarray, arrays)
    options = {"only": "shapes offsets modes strides tables"}
    if name == "ballot_groups":  # It takes whole waves alone.
        options.update(axes=["n", "n", "n", "n _"], sizes={"n": range(64, 513, 64)})
    result = Checks(device).limits(op, *arguments, kwargs=keywords, **options)
    assert [each for each in result.trials if each.verdict == "passed"]
