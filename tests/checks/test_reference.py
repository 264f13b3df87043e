"""`reference=`, and the probe `values`."""

import numpy as np
import pytest

from pytest_gpulimits.exceptions import InputError

from .small import MARKS, by_verdict, failure, limits, normal

pytestmark = [*MARKS, pytest.mark.usefixtures("no_forks")]

EXAMPLE = "example: the call as given, against the reference"


def softmax(x):
    weights = np.exp(x - x.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def rms_norm(x):
    return x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6)


def variance(x):
    return x.var(1)


@pytest.mark.parametrize(
    ("dtype", "error"), [("float32", 1e-3), ("float16", 0.05), ("float64", 1e-7)]
)
def test_the_tolerance_follows_the_dtype(dtype, error):
    x = normal(4, 32, dtype=dtype)
    assert EXAMPLE in failure(
        lambda x: softmax(x) * (1 + error), x, reference=softmax, only="bounds"
    )
    assert EXAMPLE in by_verdict(limits(softmax, x, reference=softmax, only="bounds"), "passed")


def test_the_tolerance_widens_where_the_reference_itself_loses_digits():
    def naive(x):
        return (x * x).mean(1) - x.mean(1) ** 2

    def reversed_naive(x):
        return naive(x[:, ::-1].copy())

    x = 100 + normal(64, 32)
    assert EXAMPLE in by_verdict(
        limits(reversed_naive, x, reference=naive, only="bounds"), "passed"
    )


def test_the_users_tolerance_is_kept():
    options = {"reference": softmax, "only": "bounds"}
    limits(lambda x: softmax(x) * 1.01, normal(4, 32), rtol=0.02, **options)
    assert EXAMPLE in failure(lambda x: softmax(x) * 1.00001, normal(4, 32), rtol=1e-6, **options)


@pytest.mark.parametrize(
    ("op", "reference", "what"),
    [
        (lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True), softmax, "x times 64"),
        (lambda x: x / (np.sqrt((x * x).mean(1, keepdims=True)) + 1e-6), rms_norm, "x times 1e-03"),
        (lambda x: (x * x).mean(1) - x.mean(1) ** 2, variance, "x plus 256"),
        (lambda x: x * (x > 0), lambda x: np.maximum(x, 0), "x with -inf in most of one row"),
    ],
)
def test_extreme_values_fail_a_careless_op_and_pass_its_twin(op, reference, what):
    x = normal(4, 32)
    assert f"values: {what}" in failure(op, x, reference=reference, only="values")
    twin = limits(reference, x, reference=reference, only="values")
    assert any(each.startswith(f"values: {what}") for each in by_verdict(twin, "passed"))


def test_values_is_off_without_a_reference():
    assert not [
        each for each in limits(softmax, normal(4, 8), skip="axes").trials if each.probe == "values"
    ]
    with pytest.raises(InputError, match="the probe values needs a reference"):
        limits(softmax, normal(4, 8), only="values")


def test_it_judges_other_lengths():
    def op(x):
        return (
            np.fft.fft(x, 1 << (x.shape[1] - 1).bit_length()).real[:, : x.shape[1]].astype(x.dtype)
        )

    message = failure(op, normal(2, 16), reference=lambda x: np.fft.fft(x).real, only="shapes")
    assert "shapes: axis 1 of x at length 17" in message
    assert "the expected values are the reference's" in message


def test_it_judges_the_rows_that_a_large_run_repeats():
    def op(x):
        return x * (2 if len(x) < 10 else 3)

    assert "axes: axis 0 of x at length 15" in failure(
        op, normal(3, 2), reference=lambda x: 2 * x, only="axes"
    )


def test_it_gets_its_own_dtype_if_it_takes_no_wider_one():
    def reference(x):
        assert x.dtype == np.float32
        return softmax(x)

    assert EXAMPLE in by_verdict(
        limits(softmax, normal(4, 8), reference=reference, only="bounds"), "passed"
    )


def test_it_may_return_what_the_op_writes_in_place():
    def op(x, out, scale):
        out[...] = scale * x

    options = {"reference": lambda x, out, scale: 2 * x, "only": "bounds"}
    assert "out[0, 0] is" in failure(op, normal(4, 8), normal(4, 8), 3.0, **options)
    limits(op, normal(4, 8), normal(4, 8), 2.0, **options)


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (lambda x, y: x, "the reference cannot be called on the example: TypeError"),
        (lambda x: None, "the reference returns no array"),
        (3, "reference is a int; give a function"),
    ],
)
def test_a_bad_reference_is_explained(reference, words):
    with pytest.raises((InputError, TypeError), match=words):
        limits(softmax, normal(4, 8), reference=reference)


def test_it_judges_gradients_of_the_results_that_it_gives():
    torch = pytest.importorskip("torch")

    def op(x, leak):
        return x.tanh() + leak * (x - x.detach()), x.exp()

    x, options = torch.randn(4, 8, requires_grad=True), {"only": "shapes"}
    options["reference"] = lambda x, leak: x.tanh()
    assert "x.grad[" in failure(op, x, 0.01, **options)
    result = limits(op, x, 0.0, **options)
    assert by_verdict(result, "not checked") == [
        "example: the values of result[1], against the reference"
    ]


def test_jax_takes_a_reference():
    jnp = pytest.importorskip("jax.numpy")
    x = jnp.asarray(normal(2, 4))
    options = {"reference": lambda x: x.sum(1), "axes": ["_ d"], "only": ["shapes", "modes"]}
    assert "at length 5" in failure(lambda x: x[:, :4].sum(1), x, **options)
    assert len(by_verdict(limits(lambda x: x.sum(1), x, **options), "passed")) > 5


def test_minus_infinity_goes_only_where_the_reference_takes_it_for_a_mask():
    def attend(q, k):
        return softmax(q @ k.T)

    result = limits(attend, normal(4, 8), normal(6, 8), reference=attend, only="values")
    assert not [each for each in result.trials if "-inf" in each.what]


def test_a_reference_that_takes_an_odd_length_only_by_broadcasting_is_not_trusted():
    def gated(x):
        half = x.shape[1] // 2
        return x[:, :half] * x[:, half : 2 * half]

    def reference(x):
        return np.multiply(*np.array_split(x, 2, 1))

    assert by_verdict(limits(gated, normal(2, 16), reference=reference, only="shapes"), "passed")
