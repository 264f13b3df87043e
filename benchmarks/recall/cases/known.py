"""Bugs that were known when the probes were designed."""

import torch
from torch import Tensor
from torch.nn import functional

from ..case import Call, Example, case
from . import ops, references
from .direct import differs, followed_by, raises
from .ops import FLA, LIGER
from .tensors import halves, labels, log_decays, offsets, rates, rotary_tables, singles, unit_rows


def _reads_past_decays(example: Example) -> bool:
    op, (q, k, v, g, beta), _ = example(key_width=100)
    return bool(op(q, k, v, followed_by(g, torch.nan)[0], beta)[0].isnan().any())


@case(
    FLA,
    buggy="0.5.2",
    fixed="0.6.0",
    commit="b67113b4",
    probe="shapes",
    trigger="A key width that is no power of two: the decays are read past their end.",
    confirm=_reads_past_decays,
)
def kda_recurrent(key_width: int = 64) -> Call:
    from fla.ops.kda import fused_recurrent_kda

    def op(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor) -> object:
        return fused_recurrent_kda(q, k, v, g, beta, output_final_state=True)

    steps = 2, 16, 4
    q, k = (unit_rows(*steps, key_width, grad=False) for _ in range(2))
    v, beta = halves(*steps, 128, grad=False), rates(*steps, grad=False)
    return Call(op, (q, k, v, log_decays(*steps, key_width), beta))


@case(
    LIGER,
    buggy="0.5.2",
    fixed="0.6.3",
    commit="f4a51fb8",
    probe="shapes",
    trigger="A width that is no power of two, and a mean far from 0: padding enters the variance.",
    confirm=lambda example: differs(example(width=768, mean=3)),
)
def liger_layer_norm(width: int = 1024, mean: float = 0) -> Call:
    def op(x: Tensor, weight: Tensor, bias: Tensor) -> object:
        return ops.liger("layer_norm", "LigerLayerNormFunction", x, weight, bias, 1e-6)

    def reference(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.layer_norm(x, weight.shape, weight, bias, 1e-6)

    x = (singles(8, width, grad=False) + mean).requires_grad_()
    return Call(op, (x, singles(width), singles(width)), reference)


@case(
    FLA,
    buggy="0.5.0",
    fixed="0.5.2",
    commit="ccb0ff94",
    probe="shapes",
    trigger="Values wider than a tile, which is 256 on an H100: each tile is stored in the first.",
    confirm=lambda example: differs(example(value_width=512)),
)
def attn_decode(value_width: int = 64) -> Call:
    from fla.ops.attn.decoding import attn_decoding_one_step

    def op(q: Tensor, k: Tensor, v: Tensor, cu_seqlens: Tensor) -> object:
        return attn_decoding_one_step(q, k, v, cu_seqlens=cu_seqlens)

    def reference(q: Tensor, k: Tensor, v: Tensor, cu_seqlens: Tensor) -> Tensor:
        q, k, v = (each.transpose(1, 2) for each in (q, k, v))
        rows = [
            functional.scaled_dot_product_attention(
                q[:, :, [n]], k[:, :, segment], v[:, :, segment], enable_gqa=True
            )
            for n, segment in enumerate(references.segments(cu_seqlens))
        ]
        return torch.cat(rows, 2).transpose(1, 2)

    shapes = (1, 2, 8, 64), (1, 256, 4, 64), (1, 256, 4, value_width)
    q, k, v = (halves(*shape, grad=False) for shape in shapes)
    return Call(op, (q, k, v, offsets(128, 128, dtype=torch.int32)), reference)


@case(
    FLA,
    buggy="0.5.2",
    fixed="0.6.0",
    commit="a252c17d",
    probe="shapes",
    trigger="One or two tokens: the final state's gradient goes to the wrong ones.",
    confirm=lambda example: differs(example(tokens=2)),
)
def conv1d_with_state(tokens: int = 64) -> Call:
    # Slot 0 of a state is left out. Nothing reads it, and both releases drop its gradient.
    def op(x: Tensor, weight: Tensor, state: Tensor) -> object:
        y, final = ops.causal_conv1d(x, weight, initial_state=state, output_final_state=True)
        return y, final[..., 1:]

    def reference(x: Tensor, weight: Tensor, state: Tensor) -> object:
        y, final = references.causal_conv1d(x, weight, state)
        return y, final[..., 1:]

    return Call(op, (singles(2, tokens, 128), singles(128, 4), singles(2, 128, 4)), reference)


@case(
    LIGER,
    buggy="0.5.2",
    fixed="0.6.3",
    commit="d7c78df1",
    probe="shapes",
    trigger="Tables for each sequence, in place of one that is broadcast: all use the first.",
    confirm=lambda example: differs(example(tables=2)),
)
def liger_rope(tables: int = 1) -> Call:
    def op(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> object:
        return ops.liger("rope", "LigerRopeFunction", q, k, cos, sin)

    cos, sin = rotary_tables(tables, 16, 64, dtype=torch.bfloat16)
    return Call(op, (halves(2, 8, 16, 64), halves(2, 4, 16, 64), cos, sin), references.rope)


@case(
    LIGER,
    buggy="0.5.2",
    fixed="0.8.2",
    commit="174b191c",
    probe="modes",
    trigger="Autocast to bfloat16: addmm raises, as it gets two dtypes.",
    confirm=lambda example: raises(RuntimeError, example(), autocast=True),
)
def liger_linear_ce_autocast() -> Call:
    args = singles(32, 128), singles(512, 128, scale=0.1), labels(32, 512)
    return Call(ops.linear_cross_entropy, args, references.linear_cross_entropy)


@case(
    LIGER,
    buggy="0.6.3",
    fixed="0.7.0",
    commit="4a1677b8",
    probe="modes",
    trigger="No argument requires a gradient: UnboundLocalError.",
    confirm=lambda example: raises(UnboundLocalError, example(grad=False)),
)
def liger_linear_ce_no_grad(grad: bool = True) -> Call:
    args = halves(32, 128, grad=grad), halves(512, 128, scale=0.1, grad=grad), labels(32, 512)
    return Call(ops.linear_cross_entropy, args, references.linear_cross_entropy)


@case(
    LIGER,
    buggy="0.7.0",
    fixed="0.8.2",
    commit="9ac26bb8",
    probe="gradient",
    trigger="A loss for each row, and an uneven upstream gradient: its first value scales all.",
    confirm=lambda example: differs(example()),
)
def liger_linear_ce_reduction() -> Call:
    args = singles(32, 128), singles(512, 128, scale=0.1), labels(32, 512), None, "none"
    return Call(ops.linear_cross_entropy, args, references.linear_cross_entropy)


@case(
    FLA,
    buggy="0.5.0",
    fixed="0.5.2",
    commit="8ff1f117",
    probe="offsets",
    trigger="600 segments: grid.y passes 65,535, as the longest segment alone sizes the tile.",
    confirm=lambda example: raises(RuntimeError, example(segments=600)),
)
def token_shift_packed(segments: int = 2) -> Call:
    from fla.modules.token_shift import token_shift

    return Call(token_shift, (halves(1, segments * 128, 64), offsets(*[128] * segments)))


@case(
    FLA,
    buggy="0.5.0",
    fixed="0.5.2",
    commit="e4c7f880",
    probe="values",
    needs_reference=True,
    options=("--gpu-as=sm_89",),
    slow=True,
    trigger="A card with 100 KiB of shared memory: the values are split, and dq and dk are wrong.",
)
def parallel_attn_small_shared_memory() -> Call:
    from fla.ops.attn import parallel_attn

    def reference(*qkv: Tensor) -> Tensor:
        q, k, v = (each.transpose(1, 2) for each in qkv)
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)

    return Call(parallel_attn, tuple(halves(2, 128, 4, 128) for _ in range(3)), reference)


@case(
    FLA,
    buggy="0.5.0",
    fixed="0.5.2",
    commit="595682b8",
    probe="configs",
    slow=True,
    trigger="4 warps in prepare_wy_repr_bwd_kernel, on an H100: dk and dbeta are wrong. This is "
    "known from its fix alone, and may depend on the release of Triton.",
)
def delta_rule_chunk() -> Call:
    from fla.ops.delta_rule import chunk_delta_rule

    def op(q: Tensor, k: Tensor, v: Tensor, beta: Tensor) -> object:
        return chunk_delta_rule(q, k, v, beta)[0]

    shape = 2, 128, 4, 64
    return Call(op, (unit_rows(*shape), unit_rows(*shape), halves(*shape), rates(*shape[:3])))
