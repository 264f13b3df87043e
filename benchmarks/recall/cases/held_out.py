"""Bugs that were chosen without a look at the probes, and before any probe was run on them."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ..case import Call, Example, case
from . import ops, references
from .direct import differs, followed_by, raises
from .ops import FLA, LIGER
from .tensors import (
    halves,
    labels,
    log_decays,
    offsets,
    placed,
    rates,
    rotary_tables,
    singles,
    unit_rows,
)

# Sizes


@case(
    LIGER,
    buggy="0.3.0",
    fixed="0.4.2",
    commit="1dc65557",
    probe="shapes",
    trigger="A width that is no power of two: the padding adds 0 * log(0), so the loss is NaN.",
    confirm=lambda example: differs(example(width=500)),
)
def liger_kl_div(width: int = 512) -> Call:
    def op(log_q: Tensor, p: Tensor) -> object:
        return ops.liger("kl_div", "LigerKLDivLossFunction", log_q, p, reduction="batchmean")

    def reference(log_q: Tensor, p: Tensor) -> Tensor:
        return functional.kl_div(log_q, p, reduction="batchmean")

    log_q, p = torch.randn(8, width).log_softmax(1), torch.randn(8, width).softmax(1)
    return Call(op, (placed(log_q), placed(p, grad=False)), reference)


def _squares_past_the_end(example: Example) -> bool:
    """The op overruns a temporary, so call the step that does, on an array that can be watched."""
    from fla.ops.rwkv7.channel_mixing import rwkv_relu_and_square_fwd

    hidden, beyond = followed_by(singles(2, 15, 256), 3)
    rwkv_relu_and_square_fwd(hidden)
    return bool((beyond != 3).any())


@case(
    FLA,
    buggy="0.5.2",
    fixed="0.6.0",
    commit="ebd4dd27",
    probe="shapes",
    trigger="A hidden layer that is no multiple of 4,096 elements: it is written past its end.",
    confirm=_squares_past_the_end,
)
def channel_mixing() -> Call:
    from fla.ops.rwkv7.channel_mixing import channel_mixing_rwkv7

    def op(x: Tensor, previous: Tensor, mix: Tensor, up: Tensor, down: Tensor) -> object:
        return channel_mixing_rwkv7(x, previous, mix, up, down)[0]

    # No gradients, as the backward pass goes through torch.compile.
    x, previous = singles(2, 16, 64, grad=False), singles(2, 64, grad=False)
    mix = rates(64, dtype=torch.float32, grad=False)
    up, down = singles(64, 256, scale=0.1, grad=False), singles(256, 64, scale=0.1, grad=False)
    return Call(op, (x, previous, mix, up, down))


# Views


def _conv1d(*, with_state: bool) -> Call:
    def op(x: Tensor, weight: Tensor, state: Tensor | None = None) -> object:
        # x is made dense, as a stride of x past 2^31 elements overflows in the fixed releases too.
        return ops.causal_conv1d(x.contiguous(), weight, initial_state=state)[0]

    def reference(x: Tensor, weight: Tensor, state: Tensor | None = None) -> Tensor:
        return references.causal_conv1d(x, weight, state)[0]

    args = singles(2, 64, 128), singles(128, 4)
    return Call(op, (*args, singles(2, 128, 4)) if with_state else args, reference)


@case(
    FLA,
    buggy="0.5.0",
    fixed="0.5.2",
    commit="71ebc498",
    probe="strides",
    trigger="An upstream gradient that is a view: its strides are ignored.",
    confirm=lambda example: differs(example(), strided_gradient=True),
)
def conv1d_strided_gradient() -> Call:
    return _conv1d(with_state=False)


@case(
    FLA,
    buggy="0.5.2",
    fixed="0.6.0",
    commit="6d80721f",
    probe="strides",
    trigger="An upstream gradient with a step in its last axis: the state's gradient is wrong.",
    confirm=lambda example: differs(example(), strided_gradient=True),
)
def conv1d_state_strided_gradient() -> Call:
    return _conv1d(with_state=True)


# Offsets


@case(
    FLA,
    buggy="0.4.0",
    fixed="0.4.2",
    commit="7cbe461b",
    probe="offsets",
    needs_reference=True,
    trigger="A segment of one or two tokens: the weight's gradient takes in the next segment's.",
    confirm=lambda example: differs(example(lengths=(1, 127))),
)
def conv1d_short_segment(lengths: Sequence[int] = (64, 64)) -> Call:
    def op(x: Tensor, weight: Tensor, states: Tensor, cu_seqlens: Tensor) -> object:
        # Without the final state, the buggy release has the bug of conv1d_state_weight too.
        options = {"initial_state": states, "cu_seqlens": cu_seqlens, "output_final_state": True}
        return ops.causal_conv1d(x, weight, **options)[0]

    def reference(x: Tensor, weight: Tensor, states: Tensor, cu_seqlens: Tensor) -> Tensor:
        parts = zip(references.segments(cu_seqlens), states, strict=True)
        ys = [references.causal_conv1d(x[:, each], weight, state[None])[0] for each, state in parts]
        return torch.cat(ys, 1)

    x, states = singles(1, sum(lengths), 256), singles(len(lengths), 256, 4, grad=False)
    return Call(op, (x, singles(256, 4), states, offsets(*lengths)), reference)


def _linear_attention(batch: int, *cu_seqlens: Tensor, grad: bool) -> Call:
    """Queries and keys are positive, as after a feature map, so that no sum of scores is near 0."""
    q, k = (rates(batch, 64, 4, 32, dtype=torch.float32, grad=grad) for _ in range(2))
    args = q, k, singles(batch, 64, 4, 32, grad=grad), *cu_seqlens
    return Call(ops.normalized_linear_attention, args, references.normalized_linear_attention)


@case(
    FLA,
    buggy="0.4.2",
    fixed="0.5.0",
    commit="0b7fb85c",
    probe="offsets",
    needs_reference=True,
    trigger="More than one segment: the normaliser sums the keys of the earlier ones too.",
    confirm=lambda example: differs(example(lengths=(32, 32))),
)
def linear_attn_segments(lengths: Sequence[int] = (64,)) -> Call:
    return _linear_attention(1, offsets(*lengths), grad=False)


# Modes


@case(
    LIGER,
    buggy="0.7.0",
    fixed="0.8.2",
    commit="d8d6630e",
    probe="modes",
    trigger="A bias, and an input that requires no gradient: AttributeError.",
    confirm=lambda example: raises(AttributeError, example(grad=False)),
)
def liger_linear_ce_bias(grad: bool = True) -> Call:
    # The layer is frozen, as when adapters are trained.
    weight, bias = halves(512, 128, scale=0.1, grad=False), halves(512, grad=False)
    args = halves(32, 128, grad=grad), weight, labels(32, 512), bias
    return Call(ops.linear_cross_entropy, args, references.linear_cross_entropy)


@case(
    LIGER,
    buggy="0.3.0",
    fixed="0.4.2",
    commit="6cdc93de",
    probe="modes",
    trigger="Autocast: the logits' gradient is cast and the input is not, so addmm raises.",
    confirm=lambda example: raises(RuntimeError, example(), autocast=True),
)
def liger_linear_ce_amp() -> Call:
    args = singles(16, 64), singles(256, 64, scale=0.1), labels(16, 256)
    return Call(ops.linear_cross_entropy, args, references.linear_cross_entropy)


# Gradients


@case(
    LIGER,
    buggy="0.5.2",
    fixed="0.6.3",
    commit="05b43a14",
    probe="gradient",
    trigger="A loss for each row, and an uneven upstream gradient: its first value scales all.",
    confirm=lambda example: differs(example()),
)
def liger_ce_reduction() -> Call:
    def op(logits: Tensor, target: Tensor) -> object:
        path = "cross_entropy", "LigerCrossEntropyFunction"
        return ops.liger(*path, logits, target, weight=None, reduction="none")[0]

    def reference(logits: Tensor, target: Tensor) -> Tensor:
        return functional.cross_entropy(logits, target, reduction="none")

    return Call(op, (singles(16, 512), labels(16, 512)), reference)


@case(
    FLA,
    buggy="0.4.0",
    fixed="0.4.2",
    commit="fdeba1bb",
    probe="gradient",
    trigger="An initial state and no final one: the backward pass leaves the state out.",
    confirm=lambda example: differs(example()),
)
def conv1d_state_weight() -> Call:
    return _conv1d(with_state=True)


@case(
    FLA,
    buggy="0.5.2",
    fixed="0.6.0",
    commit="674f0852",
    probe="gradient",
    trigger="Any backward pass: the linear layer's gradient is computed without the gate.",
    confirm=lambda example: differs(example()),
)
def norm_gate_linear() -> Call:
    places = {"0": "fla.modules.fused_norm_gate", "0.6.0": "fla.modules.norm.fused_norm_gate"}
    function = ops.fla("rms_norm_swish_gate_linear", places)

    def op(x: Tensor, gate: Tensor, gain: Tensor, weight: Tensor) -> object:
        return function(x, gate, gain, None, weight, None)

    def reference(x: Tensor, gate: Tensor, gain: Tensor, weight: Tensor) -> Tensor:
        return (functional.rms_norm(x, gain.shape, gain, 1e-6) * functional.silu(gate)) @ weight.T

    args = singles(16, 256), singles(16, 256), singles(256), singles(64, 256, scale=0.1)
    return Call(op, args, reference)


@case(
    FLA,
    buggy="0.5.0",
    fixed="0.5.2",
    commit="4b02d15d",
    probe="gradient",
    trigger="Any backward pass: the keys' gradient leaves out the normaliser.",
    confirm=lambda example: differs(example()),
)
def linear_attn_key_gradient() -> Call:
    return _linear_attention(2, grad=True)


# Values


@case(
    FLA,
    buggy="0.5.2",
    fixed="0.6.0",
    commit="3e432dec",
    probe="values",
    needs_reference=True,
    trigger="Large values before small ones: a suffix is the total less a prefix, and is lost.",
    confirm=lambda example: differs(example(early_scale=1e8), last=16),
)
def reverse_cumsum(early_scale: float = 1) -> Call:
    from fla.ops.utils import chunk_global_cumsum

    def op(x: Tensor) -> object:
        return chunk_global_cumsum(x, reverse=True)

    x = log_decays(2, 64, 4)
    x[:, :48] *= early_scale
    return Call(op, (x,), lambda x: x.flip(1).cumsum(1).flip(1))


# Wrong on the example itself


@case(
    LIGER,
    buggy="0.5.0",
    fixed="0.5.2",
    commit="78e8a854",
    probe="values",
    needs_reference=True,
    trigger="A batch of more than one: the tables are indexed as if it were one.",
    confirm=lambda example: differs(example()),
)
def liger_mrope() -> Call:
    sections = [8, 12, 12]

    def op(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> object:
        return ops.liger("qwen2vl_mrope", "LigerQwen2VLMRopeFunction", q, k, cos, sin, sections)

    def merged(tables: Tensor) -> Tensor:
        """Take each section from its own table. The op reads only their first halves."""
        parts = tables[..., : sum(sections)].split(sections, -1)
        return torch.cat([part[n] for n, part in enumerate(parts)], -1).tile(2)

    def reference(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> object:
        return references.rope(q, k, merged(cos), merged(sin))

    cos, sin = rotary_tables(3, 2, 16, 64, dtype=torch.float32)
    return Call(op, (singles(2, 8, 16, 64), singles(2, 4, 16, 64), cos, sin), reference)


@case(
    FLA,
    buggy="0.3.2",
    fixed="0.4.0",
    commit="1d48579a",
    probe="values",
    needs_reference=True,
    trigger="Any call: the normaliser sums the keys over the heads, and not over time.",
    confirm=lambda example: differs(example()),
)
def linear_attn_normalizer() -> Call:
    return _linear_attention(2, grad=False)


@case(
    FLA,
    buggy="0.4.0",
    fixed="0.4.2",
    commit="3ddba2a0",
    probe="values",
    needs_reference=True,
    trigger="A decay for each value: the delta rule corrects the key, and not the value.",
    confirm=lambda example: differs(example()),
)
def delta_rule_value_decay() -> Call:
    from fla.ops.gated_delta_rule import fused_recurrent_gated_delta_rule

    def op(q: Tensor, k: Tensor, v: Tensor, gv: Tensor, beta: Tensor) -> object:
        return fused_recurrent_gated_delta_rule(q, k, v, gv=gv, beta=beta, output_final_state=True)

    def reference(q: Tensor, k: Tensor, v: Tensor, gv: Tensor, beta: Tensor) -> object:
        return references.delta_rule(q, k, v, beta, gv[:, :, :, None])

    steps = 2, 16, 4
    q, k = (unit_rows(*steps, 32, dtype=torch.float32, grad=False) for _ in range(2))
    v, beta = singles(*steps, 32, grad=False), rates(*steps, dtype=torch.float32, grad=False)
    return Call(op, (q, k, v, log_decays(*steps, 32), beta), reference)


@case(
    FLA,
    buggy="0.5.0",
    fixed="0.5.2",
    commit="b9bdbcf2",
    probe="values",
    needs_reference=True,
    trigger="An upstream gradient other than 1: the penalty's gradient is not scaled by it.",
    confirm=lambda example: differs(example()),
)
def l2_warp() -> Call:
    from fla.modules.l2warp import l2_warp as op

    def reference(loss: Tensor, logits: Tensor, factor: float) -> Tensor:
        """The penalty adds to the gradient, and by design not to the loss."""
        penalty = factor / 2 * logits.max(-1).values.square().mean()
        return loss + (penalty - penalty.detach())

    return Call(op, (placed(torch.tensor(2.5)), singles(2, 16, 256), 1e-4), reference)
