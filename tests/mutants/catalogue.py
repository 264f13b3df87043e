"""Bugs to plant in the shipped kernels, each with the case that must catch it.

MUTANTS are substitutions of text, most of them historical bugs. CUTS are the index expressions that
can pass 2^32. A cut that changes no result is not listed, such as of the bound that only chooses
between a whole and a partial batch. Nor is the number of a softmax's tile, which passes 2^32 only
in an array of over 2^40 elements.
"""

from typing import NamedTuple

from gpulimits_suites import (
    test_axpby,
    test_ballot_groups,
    test_batched_unary_embeddings,
    test_jagged_softmax,
    test_permute_1d,
    test_rot,
    test_scatter,
    test_softmax,
    test_spmv_coo,
    test_spmv_coo_aos,
    test_spmv_ell,
)

from . import long_cases

CRASH = "a crash or a hang"


class Mutant(NamedTuple):
    file: str
    old: str
    new: str
    case: str  # A test of the suites.
    reason: str  # CRASH, or what the failure must say.
    arch: str = "gfx942"  # On a GPU, an AMD arch means ROCm's launch limits.
    unseen_by: str | None = None  # A smaller case that the mutant passes.
    gpu_cannot_show: str | None = None


POISON = "NaN or poison in"
WRONG = "first at flat index"
LONG_SUM = "test_a_long_sum_keeps_its_precision[straight-{}]"
REFUSED = "LaunchLimitError: .* threads are past ROCm's limit"

OFFSET = """\
    const Index start = row / inner * length * inner + row % inner;
    const auto offset = [&](Index c) { return start + c * inner; };"""


def softmax_offset(index, case, reason, unseen_by):
    narrow = OFFSET.replace("Index", index).replace("c * inner", f"c * {index}(inner)")
    forward = "test_softmax.py::test_forward_large_numel[twin-{}-ACCURATE-NCHW]"
    return Mutant(
        "softmax_rows.cuh",
        OFFSET,
        narrow,
        forward.format(case),
        reason,
        "sm_90",
        forward.format(unseen_by),
    )


def softmax_reads(out, value, direction):
    return Mutant(
        "softmax.cu",
        f"blend_streamed({out}[i], alpha * {value}, beta);",
        f"{out}[i] = alpha * {value} + beta * float({out}[i]);",
        f"test_softmax.py::test_beta_zero_never_reads_the_output[straight-CHANNEL-LOG-{direction}]",
        POISON,
    )


def jagged_float_sum(term, direction):
    old = f"double partial = 0;\n    each([&](auto i) {{ partial += {term}"
    case = f"test_jagged_softmax.py::{LONG_SUM.format(direction)}"
    return Mutant("jagged_softmax.cu", old, old.replace("double", "float"), case, WRONG)


def scale_reads(operator, case):
    """Every product that adds atomically leaves beta to `scale`."""
    test = f"test_{operator}.py::test_beta_zero_never_reads_the_output[{case}]"
    return Mutant("scale.cu", "beta == 0 ? 0 : beta * y[i]", "beta * y[i]", test, POISON)


def unclamped(operator, case, file=None):
    never = "launcher._replace(policy=type(launcher.policy).NEVER).each("
    test = f"test_{operator}.py::{case}"
    return Mutant(f"{file or operator}.py", "launcher.each(", never, test, REFUSED)


PAST = "test_past_2_32_threads[twin-single]"
PLAIN, TRANSPOSED = (PAST.replace("]", f"-{way}]") for way in ("plain", "transposed"))
NARROW_TILE = "batch.cuh", "const Index tile", "const unsigned tile"
WRONG_TO_THE_END = r"last at flat index 4,294,967,807 .* 511 past 2\^32"
STRIDE_LOOP = "for (Index i = first; i < n; i += step) body(i);"

MUTANTS = {
    "softmax-signed-offset": softmax_offset("int", 3, CRASH, unseen_by=2),
    "softmax-unsigned-offset": softmax_offset(
        "unsigned", 5, r"exactly 2\^32|index 0 ", unseen_by=3
    ),
    "softmax-forward-reads-output": softmax_reads("y", "value", "forward"),
    "softmax-backward-reads-output": softmax_reads("dx", "value[s]", "backward"),
    "softmax-float-sum": Mutant(
        "softmax_rows.cuh",
        "double sum;",
        "float sum;",
        f"test_softmax.py::{LONG_SUM.format('small_terms_last')}",
        WRONG,
    ),
    "softmax-float-rescale": Mutant(
        "softmax_rows.cuh",
        "exp(double(shift) - to)",
        "expf(shift - to)",
        f"test_softmax.py::{LONG_SUM.format('slowly_rising')}",
        WRONG,
    ),
    "block-float-sum": Mutant(
        "reduce.cuh",
        "double",
        "float",
        "test_softmax.py::test_terms_that_cancel_leave_the_rest_of_the_sum[straight]",
        WRONG,
    ),
    "jagged-forward-float-sum": jagged_float_sum("expf", "forward"),
    "jagged-backward-float-sum": jagged_float_sum("dy", "backward"),
    "ell-reads-output": Mutant(
        "spmv_ell.cu",
        "blend(y[row], alpha * sum[s], beta);",
        "y[row] = alpha * sum[s] + beta * y[row];",
        "test_spmv_ell.py::test_beta_zero_never_reads_the_output[straight-plain]",
        POISON,
    ),
    "ell-transposed-reads-output": scale_reads("spmv_ell", "straight-transposed"),
    "coo-reads-output": scale_reads("spmv_coo", "straight-plain"),
    "coo-aos-reads-output": scale_reads("spmv_coo_aos", "straight-plain"),
    "axpby-reads-output": scale_reads("axpby", "straight"),
    "scale-unsigned-product": Mutant(
        *NARROW_TILE, f"test_axpby.py::{PAST}", WRONG_TO_THE_END, "sm_90"
    ),
    # Its launch is legal on ROCm too, so that no clamp hides the product.
    "tuned-unsigned-product": Mutant(
        *NARROW_TILE, f"test_axpby.py::{PAST.replace('single', 'tuned')}", WRONG_TO_THE_END
    ),
    "coo-unsigned-product": Mutant(
        "common.cuh",
        "Index(blockIdx.x) * blockDim.x",
        "blockIdx.x * blockDim.x",
        f"test_spmv_coo.py::{PLAIN}",
        "last at flat index 67,108,871 ",  # The row of the last entry.
        "sm_90",
    ),
    "batch-drops-its-tail": Mutant(
        "batch.cuh",
        "i < end; i += step)",
        "i < end; i = end)",
        "test_scatter.py::test_matches_reference[straight-float32-int32-0]",
        POISON,
    ),
    "rot-signed-counter": Mutant(
        "common.cuh",
        STRIDE_LOOP,
        "for (int i = first; i < int(n); i += int(step)) body(i);",
        "test_rot.py::test_stride_counter_passes_2_31[twin-tuned]",
        CRASH,
    ),
    "scale-unclamped": unclamped("axpby", PAST, file="scale"),
    "axpby-unclamped": unclamped("axpby", PAST),
    "scatter-unclamped": unclamped("scatter", PAST),
    "rot-unclamped": unclamped("rot", PAST),
    "ell-unclamped": unclamped("spmv_ell", PLAIN),
    "coo-unclamped": unclamped("spmv_coo", PLAIN),
    "coo-aos-unclamped": unclamped("spmv_coo_aos", TRANSPOSED),
    "jagged-softmax-unclamped": Mutant(
        "jagged_softmax.py",
        "policy=policy",
        "policy=CapPolicy.NEVER",
        "test_jagged_softmax.py::test_forward_large_grid[twin]",
        REFUSED,
    ),
    "clamped-without-a-loop": Mutant(
        "common.cuh",
        STRIDE_LOOP,
        "if (first < n) body(first);",
        f"test_scatter.py::{PAST}",
        r"first at flat index 4,294,966,784 .* 512 below 2\^32",
    ),
    "cap-ignores-y-and-z": Mutant(
        "_launch.py",
        "device.plan(grid, block, policy, strides)",
        "Launch((device.plan(grid[0], block, policy).grid[0], *grid[1:]), (block, 1, 1))",
        "test_batched_unary_embeddings.py::test_forward_large_grid[twin]",
        "LaunchLimitError: .* 4,831,764,480 threads are past",
    ),
    "always-capped": Mutant(
        "permute_1d.py",
        "CapPolicy.OVERFLOW_ONLY",
        "CapPolicy.ALWAYS",
        "test_permute_1d.py::test_the_default_leaves_a_legal_grid_alone",
        "a legal grid was capped",
    ),
    "walk-ignores-array-sizes": Mutant(
        "_launch.py",
        "max(reach, threads) < 2**32",
        "threads < 2**32",
        "test_jagged_softmax.py::test_far_rows[forward]",
        POISON,
    ),
    "permute-narrow-offsets": Mutant(
        "permute_1d.py",
        'else "int64"',
        'else "int32"',
        "test_permute_1d.py::test_far_values",
        f"{POISON}|(?i:illegal)",  # A GPU also runs the blocks whose offsets turn negative.
    ),
    "wave-of-32": Mutant(
        "ballot_groups.cu",
        "warpSize",
        "32",
        "test_ballot_groups.py::test_matches_reference[straight-even-odd]",
        "lane 32 is not in its own mask 0xffffffff, on a wave of 64",
        gpu_cannot_show="it needs a wave of 64",
    ),
}


class Cut(NamedTuple):
    """An index expression that can pass 2^32, which a mutant cuts to 32 bits."""

    file: str
    text: str  # Text that the file holds once, with backticks around the expression.
    case: str  # The one of FAR_CASES that must then fail.
    long: bool  # With or without the cut, the case loops 2^32 times, which is too slow for CI.


def cuts(case, file, *texts, long=False):
    """Return a cut for each pair of backticks in `texts`."""
    return [
        Cut(file, "`".join(["".join(parts[:at]), parts[at], "".join(parts[at + 1 :])]), case, long)
        for parts in (text.split("`") for text in texts)
        for at in range(1, len(parts), 2)
    ]


# Each case's function, and its arguments after `far`.
FAR_CASES = {
    "axpby": (test_axpby.test_far_entries, []),
    "scatter": (test_scatter.test_far_entries, []),
    "rot": (test_rot.test_far_entries, []),
    "coo": (test_spmv_coo.test_far_entries, []),
    "coo-aos": (test_spmv_coo_aos.test_far_entries, []),
    "ell": (test_spmv_ell.test_far_entries, [False]),
    "ell-transposed": (test_spmv_ell.test_far_entries, [True]),
    "ell-slot": (long_cases.last_slot, [False]),
    "ell-slot-transposed": (long_cases.last_slot, [True]),
    "softmax-pixel-forward": (test_softmax.test_far_pixel, ["forward"]),
    "softmax-pixel-backward": (test_softmax.test_far_pixel, ["backward"]),
    "softmax-end-forward": (test_softmax.test_far_end_of_a_row, ["forward"]),
    "softmax-end-backward": (test_softmax.test_far_end_of_a_row, ["backward"]),
    "softmax-row": (test_softmax.test_far_row, []),
    "softmax-channel": (long_cases.last_channel, []),
    "jagged-rows-forward": (test_jagged_softmax.test_far_rows, ["forward"]),
    "jagged-rows-backward": (test_jagged_softmax.test_far_rows, ["backward"]),
    "jagged-column-forward": (test_jagged_softmax.test_far_column, ["forward"]),
    "jagged-column-backward": (test_jagged_softmax.test_far_column, ["backward"]),
    "jagged-segment-forward": (test_jagged_softmax.test_far_segment, ["forward"]),
    "jagged-segment-backward": (test_jagged_softmax.test_far_segment, ["backward"]),
    "jagged-end": (test_jagged_softmax.test_far_end_of_a_segment, []),
    "bags-forward": (test_batched_unary_embeddings.test_far_bags, ["forward"]),
    "bags-backward": (test_batched_unary_embeddings.test_far_bags, ["backward"]),
    "permute-values": (test_permute_1d.test_far_values, []),
    "permute-lengths": (test_permute_1d.test_far_lengths, []),
    "permute-offsets": (test_permute_1d.test_far_offsets, []),
    "permute-end": (test_permute_1d.test_far_end_of_a_segment, []),
    "ballot": (test_ballot_groups.test_far_lanes, []),
}

# Subscripts that cannot reach 2^32: of registers and shared memory, of `table_offsets` (by
# blockIdx.y), and of softmax's `totals` (one for over 2^15 elements).
SMALL_ARRAYS = {"bag", "mail", "mailboxes", "partial", "table_offsets", "totals"}
SMALL_INDICES = {"s", "s + 1", "kEach", "Share::kEach"}

JAGGED_FORWARD, JAGGED_BACKWARD = (f"float* {out}) {{\n  each_column<Walk>(" for out in ("y", "dx"))

CUTS = [
    *cuts("scatter", "common.cuh", "if (first < `n`) body(`first`);"),
    *cuts(
        "coo",
        "common.cuh",
        "Index i = `first`; i < `n`; i += `step`) body(`i`);",
        "`Index(blockIdx.x) * blockDim.x` + threadIdx.x, `Index(gridDim.x) * blockDim.x`, `n`,",
    ),
    *cuts(
        "axpby",
        "batch.cuh",
        "visit(s, `first + s * step`)",
        "`blockIdx.x * tile` + threadIdx.x, `gridDim.x * tile`, `n`,",
        "end = `n`;",
        "{`first`, step, end}",
        "i < `end`; i += step) body(Batch<1, true, Index>{`i`,",
    ),
    *cuts("axpby", "batch.cuh", "Index i = `first`;", long=True),  # It then scales nearly all of y.
    *cuts("scatter", "batch.cuh", "`first + (kEach - 1) * step` < end"),
    *cuts(
        "coo-aos",
        "batch.cuh",
        "`first + s * step` < `n`",
        "`first + (kEach - 1) * step` < n)",
        "true, Index>{`first`, step, n}",
        "false, Index>{`first`, step, `n`}",
    ),
    *cuts("axpby", "scale.cu", "kEach>(`size`,", "beta * y[`i`];", "{ y[`i`] ="),
    *cuts(
        "axpby",
        "axpby.cu",
        "kEach>(`nnz`,",
        "j[s] = `ind[k] - base`;",
        "= ind[`k`]",
        "y[`j[s]`] + alpha * val[`k`]",
        "y[`j[s]`] = sum",
    ),
    *cuts(
        "scatter",
        "scatter.cu",
        "kEach>(`nnz`,",
        "j[s] = `ind[k] - base`,",
        "ind[`k`] - base, a[s] = val[`k`]",
        "y[`j[s]`]",
    ),
    *cuts(
        "rot",
        "rot.cu",
        "kEach>(`nnz`,",
        "j[s] = `ind[k] - base`,",
        "ind[`k`] - base, a[s] = val[`k`], b[s] = y[`j[s]`]",
        "val[`k`] = cosine",
        "y[`j[s]`] = cosine",
    ),
    *cuts("coo", "spmv_coo.cu", "row[`k`]", "col[`k`]", "kEach>(`nnz`,"),
    *cuts("coo", "spmv_coo.cu", "`streamed(row[k])`", "`streamed(col[k])`"),
    *cuts("coo", "coo.cuh", "`(nnz + kEach - 1) / kEach`", "(`thread` * kEach"),
    *cuts(
        "coo-aos",
        "spmv_coo_aos.cu",
        "ind[`2 * k + transpose`]",
        "ind[`2 * k + 1 - transpose`]",
        "`streamed(ind[2 * k + transpose])`",
        "`streamed(ind[2 * k + 1 - transpose])`",
        "kEach>(`nnz`,",
    ),
    *cuts(
        "coo-aos",
        "coo.cuh",
        "(`thread * kEach`, 1, `nnz`,",
        "row[s] = `row_of(k)`;",
        "val[`k`]) * x[`column_of(k)`]",
        "y + `row[s]`",
    ),
    *cuts(
        "ell",
        "spmv_ell.cu",
        "`p * m` + `row`;",
        "j[s] = `col[slot] - base`,",
        "col[`slot`] - base, a[s] = val[`slot`]",
        "body(s, `j[s]`,",
        "(`m`, [&](auto each) {\n    T sum",
        "= {};\n    each_slot<kEach, Index>(each, `m`,",
        "x[`j`]",
        "y[`row`]",
    ),
    *cuts(
        "ell-transposed",
        "spmv_ell.cu",
        "(`m`, [&](auto each) {\n    T factor",
        "x[`row`]; });\n    each_slot<kEach, Index>(each, `m`,",
        "y + `j`",
    ),
    *cuts("ell-slot", "spmv_ell.cu", "p < `width`", "slot = `p` * m", long=True),
    *cuts(
        "ell-slot-transposed",
        "spmv_ell.cu",
        "x[row]; });\n    each_slot<kEach, Index>(each, m, `width`,",
        long=True,
    ),
    *cuts(
        "softmax-pixel-forward",
        "softmax.cu",
        "in[s] = x[`i`]",
        "streamed(x[`i`])",
        "blend_streamed(y[`i`]",
        "x, y};\n  Team::template run<Walk>(op, `rows`, length, `inner`,",
    ),
    *cuts(
        "softmax-pixel-forward",
        "softmax_rows.cuh",
        "`row / inner * length * inner` + `row % inner`",
        "`start` + `c * inner`",
        "visit(s, `offset(c)`)",
        "(`rows - 1`) / width",
        "row = `tile * width`",
        "stop = `row` < `rows` ?",
        "{`row`, Index(length), `Index(inner)`,",
    ),
    *cuts(
        "softmax-end-backward",
        "softmax.cu",
        "float(dy[`i`]) * (algorithm == kLog ? 1 : float(y[`i`]))",
        "out = streamed(y[`i`]), gradient = streamed(dy[`i`])",
        "blend_streamed(dx[`i`]",
        "dx};\n  Team::template run<Walk>(op, rows, `length`,",
    ),
    *cuts(
        "softmax-end-backward",
        "softmax_rows.cuh",
        "row / inner * `length`",
        "at < `stop`",
        "offset(`c`)",
        "(`length - 1`)",
        "(rows, `length`, pieces, [&](auto piece,",
        "(rows, `length`, pieces, [&](auto,",
        "first = `i64(piece % Index(pieces)) * size`;",
        "stop = `first + size < length ? first + size : length`;",
        "{row, `Index(length)`, 1, start + threadIdx.x, blockDim.x, `Index(stop)`}",
    ),
    # With these cuts a piece starts near the head of the row, and so has 2^32 elements.
    *cuts(
        "softmax-end-backward",
        "softmax_rows.cuh",
        "start = `first < stop ? first : stop`;",
        "Index at = `first`;",
        long=True,
    ),
    *cuts(
        "softmax-end-forward",
        "softmax.cu",
        "x, y};\n  Team::template run<Walk>(op, rows, `length`,",
    ),
    *cuts(
        "softmax-pixel-backward",
        "softmax.cu",
        "dx};\n  Team::template run<Walk>(op, `rows`, length, `inner`,",
    ),
    *cuts(
        "softmax-row",
        "softmax_rows.cuh",
        "`row / inner` * length",
        "gridDim.x, `rows * pieces`,",
        "(`rows`, length, 1,",
        "row = `piece / Index(pieces)`;",
    ),
    *cuts("softmax-channel", "softmax_rows.cuh", "rows ? `length` : 0", long=True),
    *cuts(
        "jagged-rows-forward",
        "jagged_softmax.cu",
        "first = `offsets[b]`, whole = `offsets[b + 1] - first`;",
        "(`Index(first)` + r)",
        "visit(`(Index(first) + r) * Index(columns)` + d)",
        "expf(x[`i`] - shift); }",
        "y[`i`] = expf(x[`i`]",
        "fmaxf(shift, x[`i`])",
    ),
    *cuts(
        "jagged-rows-backward",
        "jagged_softmax.cu",
        "+= dy[`i`] * y[`i`]",
        "dx[`i`] = y[`i`] * (dy[`i`]",
    ),
    *cuts(
        "jagged-column-backward",
        "jagged_softmax.cu",
        "whole < `max_length` ? whole : max_length",
        "gridDim.x, `columns`,",
        "`Index(columns)` + `d`",
    ),
    *cuts(
        "jagged-segment-backward",
        "jagged_softmax.cu",
        "gridDim.y, `segments`,",
        "offsets[`b`]",
        "offsets[`b + 1`]",
    ),
    *cuts(
        "jagged-column-forward",
        "jagged_softmax.cu",
        JAGGED_FORWARD + "segments, `columns`, `max_length`",
    ),
    *cuts(
        "jagged-column-backward",
        "jagged_softmax.cu",
        JAGGED_BACKWARD + "segments, `columns`, `max_length`",
    ),
    *cuts("jagged-segment-forward", "jagged_softmax.cu", JAGGED_FORWARD + "`segments`"),
    *cuts("jagged-segment-backward", "jagged_softmax.cu", JAGGED_BACKWARD + "`segments`"),
    *cuts("jagged-end", "jagged_softmax.cu", "r < `length`", "+ `r`)", long=True),
    *cuts(
        "bags-forward",
        "batched_unary_embeddings.cu",
        "`n * Index(rows)` + `table_offsets[t]`",
        "each_thread<Walk>(`batch`,",
        "offsets + `t * Index(batch)` + `b`;",
        "(`n * Index(batch)` + `b`)",
        "`(n * Index(batch) + b) * tables` + t",
        "k = `bag[0]`; k < `bag[1]`; ++k) visit(`table` + `indices[k]`)",
        "indices[`k`]",
        "weight[`w`]",
        "out[`i`]",
        "out) {\n  each_bag<Walk>(`batch`, `rows`,",
    ),
    *cuts(
        "bags-backward",
        "batched_unary_embeddings.cu",
        "weight + `w`, gradient[`i`]",
        "gradient) {\n  each_bag<Walk>(`batch`, `rows`,",
    ),
    *cuts(
        "permute-lengths",
        "permute_1d.cu",
        "each_thread<Walk>(`segments`,",
        "out[`i`] = `lengths[permute[i]]`",
        "lengths[`permute[i]`]",
        "lengths[permute[`i`]]",
    ),
    *cuts(
        "permute-offsets",
        "permute_1d.cu",
        "`Index(blockIdx.x) * blockDim.y`",
        "`Index(gridDim.x) * blockDim.y`, `segments`,",
        "offsets[`permute[i]`]",
        "offsets[permute[`i`]], to = out_offsets[`i`], length = out_offsets[`i + 1`]",
    ),
    *cuts(
        "permute-values",
        "permute_1d.cu",
        "from = `offsets[permute[i]]`, to = `out_offsets[i]`, length = `out_offsets[i + 1]` - to",
        "out_values[`to + k`] = values[`from + k`]",
        "out_weights[`to + k`] = weights[`from + k`]",
    ),
    *cuts("permute-end", "permute_1d.cu", "k < `length`", "values[from + `k`]", long=True),
    *cuts(
        "ballot",
        "ballot_groups.cu",
        "each_thread<Walk>(`n`,",
        "(wave, branch[`i`])",
        "if (branch[`i`])",
        "Group(taken), values[`i`], votes[`i`], mail, out + `i * results`",
        "~taken), values[`i`], votes[`i`], mail, out + `i * results`",
    ),
]
