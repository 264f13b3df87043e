"""The historical bugs: each a substitution in the shipped kernels, and the case that catches it."""

from typing import NamedTuple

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
        f"blend({out}[i], alpha * {value}, beta);",
        f"{out}[i] = alpha * {value} + beta * float({out}[i]);",
        f"test_softmax.py::test_beta_zero_never_reads_the_output[straight-CHANNEL-LOG-{direction}]",
        POISON,
    )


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
    "wave-of-32": Mutant(
        "ballot_groups.cu",
        "warpSize",
        "32",
        "test_ballot_groups.py::test_matches_reference[straight-even-odd]",
        "lane 32 is not in its own mask 0xffffffff, on a wave of 64",
        gpu_cannot_show="it needs a wave of 64",
    ),
}
