"""Run `gpu_check.limits` on a small call of each of 61 ops of liger-kernel and fla-core.

    pytest examples/survey_libraries.py -n 8 --gpu-timeout=120 --gpu-report=survey.json

To run some probes alone, name them in the environment: SURVEY_PROBES=shapes,offsets. An op whose
name ends in "+packed" is called with `cu_seqlens`.

It was written for liger-kernel 0.8.7 and fla-core 0.6.2. In a reproducer, `op` is `load(NAME)`.
"""

import os
from collections.abc import Callable
from importlib import import_module
from itertools import pairwise
from typing import NamedTuple

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("liger_kernel")
pytest.importorskip("fla")
F = torch.nn.functional

pytestmark = pytest.mark.needs_real_gpu

LIGER = "liger_kernel.transformers.functional.liger_"
WIDTH = 512
SEQUENCES = 3, 80  # (batch, time)
PACKED = 1, 192


class Example(NamedTuple):
    """Functions that make the op's arguments and its keywords, and what it should compute."""

    arguments: Callable
    reference: Callable | None = None
    keywords: Callable = dict


# The arguments


def floats(*shape, dtype=torch.bfloat16, grad=True):
    return torch.randn(shape, dtype=dtype, device="cuda").requires_grad_(grad)


def singles(*shape):
    return floats(*shape, dtype=torch.float32)


def rows():
    return floats(6, WIDTH)


def weight():
    return floats(WIDTH)


def labels():
    return torch.randint(WIDTH, (6,), device="cuda")


def shares(*, log, grad):
    """Return rows of probabilities, or their logarithms."""
    values = floats(6, WIDTH, grad=False).softmax(1)
    return (values.log() if log else values).requires_grad_(grad)


def layer(outputs, inputs):
    """Return a linear layer's weight, which keeps the scale of its input."""
    return (floats(outputs, inputs, grad=False) / inputs**0.5).requires_grad_()


def heads(outer=SEQUENCES):
    """Return (batch, time, head, width), with rows of length 1."""
    return F.normalize(floats(*outer, 2, 32, grad=False), dim=3).requires_grad_()


def qkv(outer=SEQUENCES):
    return [heads(outer) for _ in "qkv"]


def packed():
    """Return the keywords for three sequences that lie end to end."""
    return {"cu_seqlens": torch.tensor([0, 64, 128, 192], device="cuda")}


def frozen(arguments):
    """Return the arguments for an op that has no backward pass."""
    return [each.detach() for each in arguments]


def gates(*shape):
    """Return the logarithms of decay factors."""
    return F.logsigmoid(floats(*shape, grad=False)).requires_grad_()


def rates(outer=SEQUENCES):
    return floats(*outer, 2, grad=False).sigmoid().requires_grad_()


def rotary(*outer):
    """Return a query and a key as (batch, head, time, width), and their cosines and sines."""
    halves = [floats(*outer, 10, 32, grad=False) for _ in ("cos", "sin")]
    angles = [torch.cat([each, each], -1) for each in halves]
    return [
        *(floats(5, 10, 4, 64, grad=False).transpose(1, 2).requires_grad_() for _ in "qk"),
        *angles,
    ]


def angles():
    """Return the cosines and sines of 256 positions, for half of a head."""
    values = floats(256, 16, grad=False)
    return [values.cos(), values.sin()]


# The references


def rms_norm(x, gain, eps):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * gain


def layer_norm(x, gain, bias, eps=1e-5):
    normal = rms_norm(x - x.mean(-1, keepdim=True), gain, eps)
    return normal if bias is None else normal + bias


def poly_norm(x, gains, bias):
    return sum(rms_norm(x ** (3 - n), gains[n], 1e-6) for n in range(3)) + bias


def gelu(x):
    return F.gelu(x, approximate="tanh")


def swiglu(gate, x):
    return F.silu(gate) * x


def squared_relu(x):
    return x.relu().square()


def linear_cross_entropy(x, weight, target):
    return F.cross_entropy(F.linear(x, weight), target)


def jsd(log_q, log_p):
    log_mean = ((log_q.exp() + log_p.exp()) / 2).log()
    return sum((each.exp() * (each - log_mean)).sum() for each in (log_q, log_p)) / 2 / len(log_q)


def rotated(x, cos, sin):
    """Rotate the two halves of the last axis. `cos` and `sin` are as wide as one half."""
    low, high = x.chunk(2, -1)
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


def liger_rope(q, k, cos, sin):
    half = q.shape[-1] // 2
    return tuple(rotated(x, cos[:, None, :, :half], sin[:, None, :, :half]) for x in (q, k))


def fla_rope(x, cos, sin):
    return rotated(x, cos[: x.shape[1], None], sin[: x.shape[1], None])


def token_shift(x):
    return F.pad(x, (0, 0, 1, 0))[:, :-1] - x


def causal_conv1d(x, weight):
    taps = weight.shape[1]
    return (F.pad(x, (0, 0, taps, 0)).unfold(1, taps, 1)[:, 1:] * weight).sum(-1), None


def attention(q, k, v):
    q, k, v = (each.transpose(1, 2) for each in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True).transpose(1, 2)


def hgrn(x, log_decay):
    states = [x.new_zeros(len(x), x.shape[2])]
    for t in range(x.shape[1]):
        states.append(states[-1] * log_decay[:, t].exp() + x[:, t])
    return torch.stack(states, 1)[:, 1:], None


def recurrence(q, k, v, log_decay=None, beta=None):
    """Linear attention, with a decay for each head or key. With `beta` it is the delta rule."""
    state = q.new_zeros(len(q), *k.shape[2:], v.shape[3])
    result = torch.zeros_like(v)
    for t in range(q.shape[1]):
        key, value = k[:, t, :, :, None], v[:, t]
        if log_decay is not None:
            state = state * log_decay[:, t].exp().reshape(*state.shape[:2], -1, 1)
        if beta is not None:
            value = (value - (key * state).sum(2)) * beta[:, t, :, None]
        state = state + key * value[:, :, None]
        result[:, t] = (q[:, t, :, :, None] * state).sum(2) * q.shape[3] ** -0.5
    return result, None


def delta_rule(q, k, v, beta):
    return recurrence(q, k, v, beta=beta)


def by_segment(reference, shared=0):
    """Return `reference` for packed sequences. Its last `shared` arguments have no time axis."""

    def on_segments(*args, cu_seqlens):
        split = len(args) - shared
        parts = [
            reference(*(each[:, start:stop] for each in args[:split]), *args[split:])
            for start, stop in pairwise(cu_seqlens.tolist())
        ]
        if isinstance(parts[0], tuple):  # The second result is a final state, which is None.
            return torch.cat([part[0] for part in parts], 1), None
        return torch.cat(parts, 1)

    return on_segments


LIGER_EXAMPLES = {
    "attn_res": Example(lambda: [floats(4, 3, 5, WIDTH), weight(), weight()]),
    "cross_entropy": Example(lambda: [rows(), labels()], F.cross_entropy),
    "dyt": Example(
        lambda: [rows(), floats(1), weight(), weight()],
        lambda x, alpha, gain, bias: torch.tanh(alpha * x) * gain + bias,
    ),
    "fused_add_rms_norm": Example(
        lambda: [rows(), rows(), weight(), 1e-6],
        lambda x, residual, gain, eps: (rms_norm(x + residual, gain, eps), x + residual),
    ),
    "fused_linear_cross_entropy": Example(
        lambda: [floats(6, 64), layer(WIDTH, 64), labels()], linear_cross_entropy
    ),
    "fused_linear_jsd": Example(
        lambda: [floats(6, 64), layer(WIDTH, 64), *frozen([floats(6, 128), layer(WIDTH, 128)])]
    ),
    "fused_neighborhood_attention": Example(lambda: [floats(3, 2, 48, 32) for _ in "qkv"]),
    "geglu": Example(lambda: [rows(), rows()], lambda gate, x: gelu(gate) * x),
    "group_norm": Example(
        lambda: [floats(3, 32, 1024), floats(32), floats(32), 32, 8, 1e-6],
        lambda x, gain, bias, _, groups, eps: F.group_norm(x, groups, gain, bias, eps),
    ),
    "jsd": Example(lambda: [shares(log=True, grad=True), shares(log=True, grad=False)], jsd),
    "kl_div": Example(
        lambda: [shares(log=True, grad=True), shares(log=False, grad=False)],
        lambda log_q, p: (p * (p.clamp(min=1e-10).log() - log_q)).mean(),
    ),
    "layer_norm": Example(lambda: [rows(), weight(), weight(), 1e-6], layer_norm),
    "mhc_post_res": Example(
        lambda: [floats(3, 5, 4, WIDTH), floats(3, 5, WIDTH), singles(3, 5, 4), singles(3, 5, 4, 4)]
    ),
    "mhc_pre": Example(
        lambda: [floats(3, 5, 4, WIDTH), singles(3, 5, 4)],
        lambda x, mix: (x * mix[..., None]).sum(-2),
    ),
    "modulated_rms_norm": Example(
        lambda: [rows(), weight(), rows()],
        lambda x, gain, scale: rms_norm(x, gain, 1e-6) * (1 + scale),
    ),
    "multi_token_attention": Example(lambda: [floats(3, 4, 48, 48), floats(4, 4, 1, 1)]),
    "poly_norm": Example(lambda: [rows(), floats(3), floats()], poly_norm),
    "qwen2vl_mrope": Example(lambda: [*rotary(3, 5), [8, 12, 12]]),
    "relu_squared": Example(lambda: [rows()], squared_relu),
    "rms_norm": Example(lambda: [rows(), weight(), 1e-6], rms_norm),
    "rope": Example(lambda: rotary(1), liger_rope),
    "softmax": Example(lambda: [rows()], lambda x: x.softmax(-1)),
    "sparsemax": Example(lambda: [rows()]),
    "swiglu": Example(lambda: [rows(), rows()], swiglu),
    "tvd": Example(
        lambda: [shares(log=False, grad=True), shares(log=False, grad=False)],
        lambda p, q: (p - q).abs().mean() / 2,
    ),
}

FLA_MODULE_EXAMPLES = {
    "activations.fast_gelu_impl": Example(lambda: [rows()], gelu),
    "activations.logsigmoid": Example(lambda: [rows()], F.logsigmoid),
    "activations.powglu": Example(lambda: [rows(), rows()]),
    "activations.sigmoid": Example(lambda: [rows()], torch.sigmoid),
    "activations.sigmoidglu": Example(lambda: [rows(), rows()], lambda gate, x: gate.sigmoid() * x),
    "activations.sqrelu": Example(lambda: [rows()], squared_relu),
    "activations.swiglu": Example(lambda: [rows(), rows()], swiglu),
    "activations.swiglu_linear": Example(
        lambda: [rows(), rows(), layer(64, WIDTH), None],
        lambda gate, x, weight, bias: F.linear(swiglu(gate, x), weight, bias),
    ),
    "activations.swish": Example(lambda: [rows()], F.silu),
    "causal_conv1d.causal_conv1d": Example(
        lambda: [floats(*SEQUENCES, 128), floats(128, 4)], causal_conv1d
    ),
    "causal_conv1d.causal_conv1d+packed": Example(
        lambda: [floats(*PACKED, 128), floats(128, 4)], by_segment(causal_conv1d, shared=1), packed
    ),
    "fused_cross_entropy.cross_entropy_loss": Example(lambda: [rows(), labels()]),
    "fused_kl_div.fused_kl_div_loss": Example(
        lambda: [
            *(floats(6, 64), floats(6, 64, grad=False)),
            *(layer(WIDTH, 64), layer(WIDTH, 64).detach()),
        ]
    ),
    "fused_linear_cross_entropy.fused_linear_cross_entropy_loss": Example(
        lambda: [floats(6, 64), labels(), layer(WIDTH, 64)],
        lambda x, target, weight: linear_cross_entropy(x, weight, target),
    ),
    "norm.fused_norm_gate.layer_norm_gated": Example(
        lambda: [rows(), rows(), weight(), None],
        lambda x, gate, gain, bias: swiglu(gate, layer_norm(x, gain, bias, 1e-6)),
    ),
    "norm.fused_norm_gate.rms_norm_gated": Example(
        lambda: [rows(), rows(), weight(), None],
        lambda x, gate, gain, _: swiglu(gate, rms_norm(x, gain, 1e-6)),
    ),
    "norm.l2norm.l2norm": Example(
        lambda: [floats(6, 128)], lambda x: x * torch.rsqrt(x.square().sum(-1, keepdim=True) + 1e-6)
    ),
    "norm.layernorm.layer_norm": Example(lambda: [rows(), weight(), weight()], layer_norm),
    "norm.layernorm.rms_norm": Example(
        lambda: [rows(), weight(), None], lambda x, gain, _: rms_norm(x, gain, 1e-5)
    ),
    "norm.layernorm.rms_norm_linear": Example(
        lambda: [rows(), weight(), None, layer(64, WIDTH), None],
        lambda x, gain, _, weight, bias: F.linear(rms_norm(x, gain, 1e-5), weight, bias),
    ),
    "rotary.rotary_embedding": Example(lambda: [heads(), *angles()], fla_rope),
    "rotary.rotary_embedding+packed": Example(
        lambda: [heads(PACKED), *angles()], by_segment(fla_rope, shared=2), packed
    ),
    "token_shift.token_shift": Example(lambda: [floats(3, 10, WIDTH)], token_shift),
    "token_shift.token_shift+packed": Example(
        lambda: [floats(*PACKED, 128)], by_segment(token_shift), packed
    ),
}

FLA_OP_EXAMPLES = {
    "fused_recurrent_delta_rule": Example(lambda: [*qkv(), rates()], delta_rule),
    "fused_recurrent_gated_delta_rule": Example(
        lambda: frozen([*qkv(), gates(*SEQUENCES, 2)]),
        recurrence,
        lambda: {"beta": rates().detach()},
    ),
    "fused_recurrent_gla": Example(lambda: [*qkv(), gates(*SEQUENCES, 2, 32)], recurrence),
    "fused_recurrent_gla+packed": Example(
        lambda: [*qkv(PACKED), gates(*PACKED, 2, 32)], by_segment(recurrence), packed
    ),
    "fused_recurrent_hgrn": Example(
        lambda: [floats(*SEQUENCES, WIDTH), gates(*SEQUENCES, WIDTH)], hgrn
    ),
    "fused_recurrent_hgrn+packed": Example(
        lambda: [floats(*PACKED, 128), gates(*PACKED, 128)], by_segment(hgrn), packed
    ),
    "fused_recurrent_kda": Example(
        lambda: frozen([*qkv(), gates(*SEQUENCES, 2, 32), rates()]), recurrence
    ),
    "fused_recurrent_linear_attn": Example(qkv, recurrence),
    "fused_recurrent_retention": Example(qkv),
    "fused_recurrent_rwkv6": Example(lambda: [*qkv(), gates(*SEQUENCES, 2, 32), floats(2, 32)]),
    "fused_recurrent_simple_gla": Example(lambda: [*qkv(), gates(*SEQUENCES, 2)], recurrence),
    "hgrn.chunk_hgrn": Example(lambda: [floats(1, 192, 2048), gates(1, 192, 2048)]),
    "parallel_attn": Example(qkv, attention),
    "utils.chunk_global_cumsum": Example(
        lambda: [floats(*SEQUENCES, 2, grad=False)], lambda x: x.cumsum(1)
    ),
    "utils.chunk_global_cumsum+packed": Example(
        lambda: [floats(*PACKED, 2, grad=False)], by_segment(lambda x: x.cumsum(1)), packed
    ),
    "utils.chunk_local_cumsum": Example(
        lambda: [floats(*SEQUENCES, 2, grad=False), 16],
        lambda x, size: torch.cat([chunk.cumsum(1) for chunk in x.split(size, 1)], 1),
    ),
    "utils.mean_pooling": Example(
        lambda: [heads(), 16],
        lambda x, size: torch.stack([chunk.mean(1) for chunk in x.split(size, 1)], 1),
    ),
    "utils.mean_pooling+packed": Example(lambda: [heads(PACKED), 16], keywords=packed),
    "utils.softmax_fwd": Example(lambda: frozen([rows()]), lambda x: x.softmax(-1)),
}

NAME2EXAMPLE = {
    **{f"{LIGER}{name}": example for name, example in LIGER_EXAMPLES.items()},
    **{f"fla.modules.{name}": example for name, example in FLA_MODULE_EXAMPLES.items()},
    **{f"fla.ops.{name}": example for name, example in FLA_OP_EXAMPLES.items()},
}


def load(name):
    module, _, attribute = name.removesuffix("+packed").rpartition(".")
    return getattr(import_module(module), attribute)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAME2EXAMPLE, ids=lambda name: name.replace(LIGER, "liger."))
def test_op(gpu_check, name):
    arguments, reference, keywords = NAME2EXAMPLE[name]
    probes = os.environ.get("SURVEY_PROBES", "").replace(",", " ").split() or None
    torch.manual_seed(0)
    gpu_check.limits(load(name), *arguments(), kwargs=keywords(), reference=reference, only=probes)
