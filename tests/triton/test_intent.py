"""An index's overflow is a bug wherever it goes. A hash's, or one that packs bits, is not."""

import pytest

from .watches import ROWS, WIDTH, assert_sound, named_line

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = triton.language

pytestmark = pytest.mark.triton


@pytest.fixture
def launch(dry_run):
    """Launch a program for each row of x, with words that fill all 32 bits, and an int64 output."""
    words = torch.tensor([9, -7, 2**30 + 5, 0x7ABCDEF1] * 8, dtype=torch.int32)

    def run(kernel, *args, rows=ROWS):
        with dry_run.watching() as watch:
            x, out = torch.empty(rows, WIDTH), torch.empty(rows, 128, dtype=torch.int64)
            kernel[(rows,)](x, out, words, WIDTH, rows, *args)
        return watch

    return run


@triton.jit
def flat_index(width, T: tl.constexpr):
    return tl.program_id(0).to(T) * width + tl.arange(0, 8)  # here


@triton.jit
def stored(x, out, words, width, rows, T: tl.constexpr):
    tl.store(out + tl.arange(0, 8), flat_index(width, T))


@triton.jit
def stored_after_a_shift(x, out, words, width, rows, T: tl.constexpr):
    tl.atomic_max(out, tl.program_id(0).to(T) << 12)  # here


@triton.jit
def stored_quotient(x, out, words, width, rows, T: tl.constexpr):
    tl.store(words + tl.arange(0, 8), flat_index(width, T) // width)


@triton.jit
def chooses_a_float(x, out, words, width, rows, T: tl.constexpr):
    values = tl.load(x + tl.arange(0, 8))
    tl.store(x, tl.sum(tl.exp(tl.where(flat_index(width, T) < 100, 0.0, values))))


@triton.jit
def chosen_by_a_float(x, out, words, width, rows, T: tl.constexpr):
    best = tl.zeros((8,), T)
    for _ in range(rows):
        best = tl.where(tl.load(x + tl.arange(0, 8)) > 0, flat_index(width, T), best)
    tl.store(out, tl.max(best))


@triton.jit
def divisor(x, out, words, width, rows, T: tl.constexpr):
    count = rows.to(T) * width  # here
    tl.store(x, tl.load(x) / count)


@triton.jit
def integer_divisor(x, out, words, width, rows, T: tl.constexpr):
    count = rows.to(T) * width  # here
    tl.store(words, (tl.load(x).to(tl.int32) // count + 1).to(tl.int32))


@triton.jit
def chooses_an_integer(x, out, words, width, rows, T: tl.constexpr):
    lanes = tl.arange(0, 8)
    tl.store(out + lanes, tl.where(flat_index(width, T) < 100, 0, tl.load(words + lanes)))


@triton.jit
def chooses_an_unknown_integer(x, out, words, width, rows, T: tl.constexpr):
    lanes = tl.arange(0, 8)
    tl.store(words + lanes, tl.where(flat_index(width, T) < 100, 0, tl.load(words + lanes)))


@triton.jit
def added_to_an_argmax(x, out, words, width, rows, T: tl.constexpr):
    start = tl.program_id(0).to(T) * width  # here
    tl.store(out, tl.argmax(tl.load(x + tl.arange(0, 8)), 0).to(tl.int64) + start)


@triton.jit
def masked_by_a_float(x, out, words, width, rows, T: tl.constexpr):
    tl.store(x + flat_index(width, T), 0.0, mask=tl.load(x + tl.arange(0, 8)) > 0)


@triton.jit
def guarded_by_a_float(x, out, words, width, rows, T: tl.constexpr):
    if tl.load(x) > 0:
        tl.store(x + flat_index(width, T), 0.0)


@triton.jit
def in_a_mask_with_a_float(x, out, words, width, rows, T: tl.constexpr):
    mask = (flat_index(width, T) > 100) & (tl.load(x + tl.arange(0, 8)) > 0)
    tl.store(x + flat_index(width, tl.int64), 0.0, mask=mask)


@triton.jit
def flipped(x, out, words, width, rows, T: tl.constexpr):
    tl.store(x + tl.flip(flat_index(width, T), 0), 0.0)


@triton.jit
def absolute(x, out, words, width, rows, T: tl.constexpr):
    tl.store(x + tl.abs(flat_index(width, T) - 3), 0.0)


@triton.jit
def aligned(x, out, words, width, rows, T: tl.constexpr):
    tl.store(x + (flat_index(width, T) & ~(width - 1)), 0.0)


@triton.jit
def paired(x, out, words, width, rows, T: tl.constexpr):
    tl.store(x + (flat_index(width, T) ^ 1), 0.0)


@triton.jit
def unsigned_shift(x, out, words, width, rows, T: tl.constexpr):
    byte = tl.program_id(0).to(T) * (4 * width)  # here
    tl.store(x + (byte >> 2), 0.0)


@triton.jit
def short_id(x, out, words, width, rows, T: tl.constexpr):
    row = tl.program_id(0).to(T)  # here
    tl.store(x + row.to(tl.int64) * width, 0.0)


@triton.jit
def pipelined_last_step(x, out, words, width, rows, T: tl.constexpr):
    for at in tl.range(0, (rows * 0 + (2**31 - 1)).to(T), width, num_stages=3):  # here
        tl.store(x + at, 1.0)


@triton.jit
def unrolled_loop(x, out, words, width, rows, T: tl.constexpr):
    for at in tl.range(0, rows.to(T) * width, width, loop_unroll_factor=2):  # here
        tl.store(x + at, 1.0)


WRONG = [stored, stored_after_a_shift, stored_quotient, chooses_a_float, chosen_by_a_float, divisor]
WRONG += [masked_by_a_float, guarded_by_a_float, in_a_mask_with_a_float, flipped, absolute, aligned]
WRONG += [integer_divisor, chooses_an_integer, chooses_an_unknown_integer, added_to_an_argmax]
WRONG += [paired, unsigned_shift, short_id, pipelined_last_step, unrolled_loop]


@pytest.mark.parametrize("kernel", WRONG, ids=lambda kernel: kernel.__name__)
def test_an_index_that_overflows_and_its_fixed_twin(launch, kernel):
    narrow = {unsigned_shift: tl.uint32, short_id: tl.uint16}.get(kernel, tl.int32)
    watch = launch(kernel, narrow)
    assert watch.overflows, watch
    assert named_line(watch).endswith("# here\n"), watch.fault
    assert_sound(launch(kernel, tl.int64))


@triton.jit
def bit_fields(x, out, words, width, rows):
    lanes = tl.arange(0, 32)
    word = tl.load(words + lanes)
    tl.store(x + 8 + ((word << 28) >> 28), 0.0)
    tl.store(x + 8 + ((lanes << 28) >> 28), 0.0)
    tl.store(x + lanes, 0.0, mask=(word << lanes) < 0)
    tl.store(x + lanes, 0.0, mask=(rows << lanes) < 0)
    tl.store(x + lanes, (word << 24).to(tl.float32))
    tl.store(x + lanes, 0.0, mask=(rows & (1 << lanes)) != 0)
    if (rows << 30) < 0:
        tl.store(x, 0.0)


@triton.jit
def packing(x, out, words, width, rows):
    lanes = tl.arange(0, 32)
    tl.store(words, tl.sum((lanes < width).to(tl.int32) << lanes))
    tl.store(words + lanes, (tl.program_id(0) << 16) | lanes)


@triton.jit
def arithmetic_on_data(x, out, words, width, rows):
    word = tl.load(words + tl.arange(0, 8))
    tl.store(out + tl.arange(0, 8), word + word)
    tl.store(x + (word * 3).to(tl.uint32) % 1000, tl.where(word + word > 0, 1.0, 0.0))
    tl.store(x + word.to(tl.uint16).to(tl.int32), 0.0)


@triton.jit
def hashed_indices(x, out, words, width, rows):
    index, lanes = flat_index(width, tl.int32), tl.arange(0, 8)
    tl.store(x + ((index.to(tl.uint32) * 2654435761) >> 22), 0.0)
    tl.store(x + (index * 73856093 % rows + rows) % rows, 0.0)
    tl.store(x + (tl.program_id(0) * rows * 31).to(tl.uint32) % 1009, 0.0)
    tl.store(out + lanes, index * 1664525 + 1013904223)
    tl.store(x + lanes, ((index * 214013 + 2531011) >> 16).to(tl.float32))


@triton.jit
def random_masks(x, out, words, width, rows):
    state, lanes = flat_index(width, tl.int32) + rows, tl.arange(0, 8)
    tl.store(x + lanes, tl.where(tl.rand(rows, state) > 0.5, tl.randn(rows, state), 0.0))
    tl.store(x + lanes, tl.rand(tl.load(x).to(tl.int32), state))
    state ^= state << 13
    state ^= state >> 17
    state ^= state << 5
    tl.store(x + lanes, state.to(tl.float32), mask=state > rows)


@triton.jit
def low_bits_alone(x, out, words, width, rows):
    index, lanes = flat_index(width, tl.int32), tl.arange(0, 8)
    tl.store(words + lanes, index)
    tl.store(words + lanes, tl.where(tl.load(x + lanes) > 0, index, 0))
    tl.store(out + lanes, index.to(tl.uint8))
    tl.store(x + lanes, index.to(tl.uint32).to(tl.float32))
    tl.store(words + (tl.program_id(0) << 11).to(tl.uint16).to(tl.int32) // 2048, 0)


@triton.jit
def wraps_only_where_unused(x, out, words, width, rows):
    index, is_early = flat_index(width, tl.int32), tl.program_id(0) < 100
    tl.store(x + tl.arange(0, 8), index.to(tl.float32) * 2, mask=is_early)
    tl.store(x + tl.arange(0, 8), tl.where(is_early, index.to(tl.float32), 0.0))
    if is_early & (tl.load(x) > 0):
        tl.store(x + index, 0.0)


SOUND = [bit_fields, packing, arithmetic_on_data, hashed_indices, random_masks, low_bits_alone]
SOUND += [wraps_only_where_unused]


@pytest.mark.parametrize("rows", [19, ROWS])
@pytest.mark.parametrize("kernel", SOUND, ids=lambda kernel: kernel.__name__)
def test_an_overflow_that_is_meant(launch, kernel, rows):
    assert_sound(launch(kernel, rows=rows))
