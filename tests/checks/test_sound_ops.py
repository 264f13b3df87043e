"""No probe may fail a sound op, whatever its sizes, dtype and values."""

import itertools

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from .small import MARKS, by_verdict, limits

torch = pytest.importorskip("torch")
F = torch.nn.functional

pytestmark = MARKS

PROBES = "shapes offsets gradient modes strides values"


def attention(q, k, v):
    group = q.shape[0] // k.shape[0]
    scores = q @ k.repeat_interleave(group, 0).mT / q.shape[-1] ** 0.5
    return scores.softmax(-1) @ v.repeat_interleave(group, 0)


def rotary(x, angles):
    first, second = x.chunk(2, -1)
    return torch.cat([first * angles.cos() - second * angles.sin(), first * angles.sin()], -1)


def segment_max(x, offsets):
    pieces = [x[start:end] for start, end in itertools.pairwise(offsets.tolist()[:9])]
    if len(offsets) > 9:
        raise ValueError("too many segments")
    return torch.stack([each.amax(0) if len(each) else x.new_zeros(x.shape[1]) for each in pieces])


def blockwise(x):
    return torch.cat([each - each.mean(1, keepdim=True) for each in x.split(4, 1)], 1)


# Each takes a function that draws floats of a shape, and three sizes.
NAME2CALL = {
    "mlp": lambda r, a, b, c: (lambda x, w: (x @ w).relu().sum(1), r(a, b), r(b, c)),
    "max": lambda r, a, b, c: (lambda x: x.max(1), r(a, b)),
    "maximum": lambda r, a, b, c: (torch.maximum, r(a, b), r(1, b)),
    "sort": lambda r, a, b, c: (lambda x: x.sort(1).values, r(a, b)),
    "median": lambda r, a, b, c: (
        lambda x: x - x.contiguous().median(1, keepdim=True).values,
        r(a, b),
    ),
    "variance": lambda r, a, b, c: (lambda x: x.var(1), r(a, b + 1)),
    "norm": lambda r, a, b, c: (lambda x, w: F.layer_norm(x, w.shape, w), r(a, b + 2), r(b + 2)),
    "attention": lambda r, a, b, c: (attention, r(2 * a, b, c), r(a, b, c), r(a, b, c)),
    "rotary": lambda r, a, b, c: (rotary, r(a, b, 2 * c), r(b, c)),
    "pool": lambda r, a, b, c: (lambda x: F.max_pool1d(x, 2), r(a, 2 * b)),
    "blockwise": lambda r, a, b, c: (blockwise, r(a, b)),
    "scan": lambda r, a, b, c: (
        lambda x: x.contiguous().cummax(1).values + x.abs().cumsum(1),
        r(a, b),
    ),
    "segments": lambda r, a, b, c: (segment_max, r(a + b, c), torch.tensor([0, a, a + b])),
    "loss": lambda r, a, b, c: (F.cross_entropy, r(a, b + 1), torch.arange(a) * 5 % (b + 1)),
    "top": lambda r, a, b, c: (lambda x, k: x.topk(k).values, r(a, b), b),
}
SIZES = st.sampled_from([1, 2, 3, 4, 8, 12, 16])


@pytest.mark.parametrize("name", NAME2CALL)
@settings(
    max_examples=2,
    suppress_health_check=list(HealthCheck),
    deadline=None,
    derandomize=True,
    phases=[Phase.generate],
)
@given(
    sizes=st.tuples(SIZES, SIZES, SIZES).filter(lambda each: max(each) > 2),
    dtype=st.sampled_from([torch.bfloat16, torch.float32, torch.float16, torch.float64]),
    seed=st.integers(0, 1000),
    has_reference=st.booleans(),
)
def test_no_false_alarm(name, sizes, dtype, seed, has_reference):
    generator = torch.Generator().manual_seed(seed)

    def draw(*shape):
        return torch.randn(shape, generator=generator).to(dtype).requires_grad_()

    op, *arguments = NAME2CALL[name](draw, *sizes)
    result = limits(op, *arguments, only=PROBES, reference=op if has_reference else None)
    assert result.trials
    assert not by_verdict(result, "failed")
