"""What a data file keeps of an array, and what `SavedArrays` builds from it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from pytest_gpulimits import SavedArrays
from pytest_gpulimits.frameworks import framework_of
from pytest_gpulimits.writing.data import archive, values
from pytest_gpulimits.writing.data.taking import CannotWrite, take


def taken(array):
    return take("x", array, framework_of(array), emulated=False, is_known=lambda _: True)[0]


def rebuilt(array):
    return values.rebuild(taken(array).values, array.shape, seed=0)


def noise(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


@settings(max_examples=30)
@given(arrays(st.sampled_from(["int32", "int64", "uint8", "bool"]), array_shapes(min_dims=0)))
def test_integers_are_exact(array):
    np.testing.assert_array_equal(rebuilt(array), array, strict=True)


def test_many_offsets_are_exact_or_the_call_is_not_written():
    offsets = np.arange(0, 2**19, 3)
    np.testing.assert_array_equal(rebuilt(offsets), offsets)
    with pytest.raises(CannotWrite, match="x has 1,000,000 values that must be kept exactly"):
        taken(np.random.default_rng(0).permutation(10**6))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


@pytest.mark.parametrize("shape", [(40, 64), (2, 1024, 4, 64), (16, 9000)])
@pytest.mark.parametrize(
    ("make", "holds"),
    [
        (lambda x: -np.exp(x), lambda y: (y < 0).all()),
        (lambda x: x, lambda y: 0.9 < y.std() < 1.1 and np.unique(y).size > y.size / 2),
        (lambda x: (x > 0).astype("float32"), lambda y: set(y.flat) == {0, 1}),
        (softmax, lambda y: np.allclose(y.sum(-1), 1, atol=1e-3)),
        (lambda x: np.log(softmax(x)), lambda y: np.allclose(np.exp(y).sum(-1), 1, atol=1e-3)),
        (
            lambda x: x / np.linalg.norm(x, axis=-1, keepdims=True),
            lambda y: np.allclose(np.linalg.norm(y, axis=-1), 1, atol=1e-3),
        ),
    ],
    ids=["decays", "noise", "mask", "probabilities", "log-probabilities", "unit rows"],
)
def test_large_floats_take_little_room_and_keep_their_kind(shape, make, holds):
    array = make(noise(*shape))
    assert len(archive.pack({"x": taken(array)})) < 2048
    assert holds(rebuilt(array))


@pytest.mark.parametrize(
    "array",
    [np.tril(noise(64, 64)), np.cumsum(abs(noise(4000))), np.where(noise(50, 50) > 0, 1, -np.inf)],
    ids=["triangular", "ascending", "infinite"],
)
def test_floats_with_a_pattern_are_exact(array):
    np.testing.assert_array_equal(rebuilt(array), array)


def test_a_trained_parameter_is_not_kept_exactly():
    torch = pytest.importorskip("torch")
    weight = torch.nn.Parameter(torch.from_numpy(np.tril(noise(64, 64))))
    assert taken(weight).values.kind == "between"
    assert taken(weight.requires_grad_(False)).values.kind == "exact"


@pytest.fixture
def saved(tmp_path):
    name2array = {"rows": taken(np.arange(6).reshape(2, 3)), "x": taken(noise(100, 100))}
    (tmp_path / "call.npz").write_bytes(archive.pack(name2array))
    return SavedArrays(tmp_path / "test_it.py", "call.npz")


def test_strides_and_other_shapes(saved):
    rows = saved.array("rows", (2, 3), "int32", strides=(1, 4))
    assert (rows.tolist(), rows.strides) == ([[0, 1, 2], [3, 4, 5]], (4, 16))
    x = saved.array("x", (5, 7), "float16", strides=(0, 1))
    assert (x.shape, x.strides, np.unique(x).size) == ((5, 7), (0, 2), 7)
    with pytest.raises(ValueError, match=r"exact values, in the shape \(2, 3\)"):
        saved.array("rows", (3, 3), "int64")
    with pytest.raises(ValueError, match=r"no array 'row' \(did you mean 'rows'"):
        saved.array("row", (2, 3), "int64")


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (np.frombuffer(b'{"version": 2}', np.uint8), "format version 2, .* upgrade"),
        (np.array([{}]), "cannot read .*allow_pickle=False"),
    ],
)
def test_a_file_that_is_newer_or_pickled_is_refused(tmp_path, index, message):
    np.savez(tmp_path / "call.npz", index=index)
    with pytest.raises(ValueError, match=message):
        SavedArrays(tmp_path / "test_it.py", "call.npz")
