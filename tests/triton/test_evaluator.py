"""Each kind of overflow is named at its line, and its fixed twin and sound wraps are not."""

import inspect
import re

import pytest

from .watches import ROWS, WIDTH, assert_sound, named_line

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = triton.language

from pytest_gpulimits.sources import short_path  # noqa: E402
from pytest_gpulimits.triton.capture.tensors import is_known  # noqa: E402

pytestmark = pytest.mark.triton


@pytest.fixture
def launch(dry_run):
    """Launch a kernel on a new tensor of `rows` rows, and return what the evaluator saw."""

    def run(kernel, grid, *args, rows=ROWS, **kwargs):
        with dry_run.watching() as watch:
            kernel[grid](torch.empty(rows, WIDTH, dtype=torch.float16), *args, **kwargs)
        return watch

    return run


# Each kernel is wrong when T is tl.int32, at the line that says so, and sound when it is tl.int64.


@triton.jit
def product(x, width, rows, T: tl.constexpr):
    x += tl.program_id(0).to(T) * width  # here
    tl.store(x + tl.arange(0, 4096), 1.0)


@triton.jit
def late_cast(x, width, rows, T: tl.constexpr):
    start = (tl.program_id(0).to(T) * width).to(tl.int64)  # here
    tl.store(x + start, 1.0)


@triton.jit
def shift(x, width, rows, T: tl.constexpr):
    start = tl.program_id(0).to(T) << 12  # here
    tl.store(x + start, 1.0)


@triton.jit
def narrowing_cast(x, width, rows, T: tl.constexpr):
    start = tl.program_id(0).to(tl.int64) * width
    start = start.to(T)  # here
    tl.store(x + start, 1.0)


@triton.jit
def quotient(x, width, rows, T: tl.constexpr):
    flat = tl.program_id(0).to(T) * width  # here
    tl.store(x + tl.maximum(flat // 3, 0), 1.0)


@triton.jit
def remainder(x, width, rows, T: tl.constexpr):
    flat = tl.program_id(0).to(T) * width  # here
    tl.store(x + 1000 + flat % 1000, 1.0)


@triton.jit
def mask_only(x, width, rows, T: tl.constexpr):
    row = tl.program_id(0)
    inside = row.to(T) * width + tl.arange(0, 4) >= 2  # here
    tl.store(x + row.to(tl.int64) * width + tl.arange(0, 4), 1.0, mask=inside)


@triton.jit
def branch(x, width, rows, T: tl.constexpr):
    if tl.program_id(0).to(T) * width < 0:  # here
        return
    tl.store(x, 1.0)


@triton.jit
def loop_variable(x, width, rows, T: tl.constexpr):
    for row in range(rows):
        tl.store(x + row.to(T) * width, 1.0)  # here


@triton.jit
def loop_bound(x, width, rows, T: tl.constexpr):
    end = rows.to(T) * width  # here
    for at in range(0, end, width):
        tl.store(x + at, 1.0)


@triton.jit
def last_step(x, width, rows, T: tl.constexpr):
    for at in range(0, (rows * 0 + (2**31 - 1)).to(T), width):  # here
        tl.store(x + at, 1.0)


@triton.jit
def carried_offset(x, width, rows, T: tl.constexpr):
    offsets = tl.arange(0, 8).to(T)
    for _ in range(rows + 100):
        tl.store(x + offsets, 1.0, mask=_ < rows)
        offsets += width  # here


@triton.jit
def start_of(row, width):
    if row == 1:
        return row * 0
    return row * width  # here


@triton.jit
def in_a_helper(x, width, rows, T: tl.constexpr):
    for _ in range(2):
        tl.atomic_add(x + start_of(tl.program_id(0).to(T), width), 1.0)


@triton.jit
def triangular(x, width, rows, T: tl.constexpr):
    if tl.program_id(1) == 2:
        tl.store(x + tl.program_id(0).to(T) * width, 1.0)  # here


@triton.jit
def summed(x, width, rows, T: tl.constexpr):
    halves = tl.zeros((2,), T) + tl.program_id(0) * (width // 2)
    tl.store(x + tl.sum(halves), 1.0)  # here


@triton.jit
def persistent(x, width, rows, T: tl.constexpr):
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        tl.store(x + row.to(T) * width, 1.0)  # here


@pytest.mark.parametrize("programs", [60, 132, 1000])
def test_the_last_rows_of_a_grid_stride_loop_lie_in_no_corner(launch, programs):
    assert "# here" in named_line(launch(persistent, (programs,), WIDTH, ROWS, tl.int32))
    assert_sound(launch(persistent, (programs,), WIDTH, ROWS, tl.int64))


WRONG = [product, late_cast, shift, narrowing_cast, quotient, remainder, mask_only, branch]
WRONG += [loop_variable, loop_bound, last_step, carried_offset, in_a_helper, triangular, summed]


@pytest.mark.parametrize("kernel", WRONG, ids=lambda kernel: kernel.__name__)
def test_a_wrong_kernel_and_its_fixed_twin(launch, kernel):
    watch = launch(kernel, (ROWS, 4), WIDTH, ROWS, tl.int32)
    assert named_line(watch).endswith("# here\n"), watch.fault
    assert " wraps to " in watch.fault
    assert_sound(launch(kernel, (ROWS, 4), WIDTH, ROWS, tl.int64))


@pytest.mark.parametrize("arch", ["sm_90", "gfx942"])
def test_the_message(launch):
    line = inspect.getsourcelines(product.fn)[1] + 2
    assert launch(product, (ROWS,), WIDTH, ROWS, tl.int32).fault.splitlines() == [
        f"{short_path(__file__)}:{line}, in product: "
        "524290 * 4096 = 2147491840 wraps to -2147475456 in int32",
        "    x += tl.program_id(0).to(T) * width  # here",
        f"  which the store at line {line + 1} uses, in program (524290, 0, 0). "
        "Cast an operand with .to(tl.int64).",
    ]


def test_an_unsigned_offset_is_sound_up_to_2_32(launch):
    assert_sound(launch(product, (2**20,), WIDTH, 0, tl.uint32, rows=2**20))
    watch = launch(product, (2**20 + 2,), WIDTH, 0, tl.uint32, rows=2**20 + 2)
    assert "1048577 * 4096 = 4294971392 wraps to 4096" in watch.fault


@triton.jit
def gather(x, ids, width, count, T: tl.constexpr):
    first = (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)) * count
    for n in range(count):
        row = tl.load(ids + (first + n) * 4 + tl.arange(0, 4)).to(T)
        tl.store(x + row * width, 1.0)  # here


@pytest.mark.parametrize(
    ("grid", "count"), [((6000,), 1), ((60, 100), 1), ((1,), 6000), ((20, 3), 100)]
)
def test_the_largest_loaded_index_is_found_wherever_it_lies(launch, grid, count):
    ids = torch.arange(24000, dtype=torch.int32)
    ids[13579] = ROWS - 1
    assert "524290 * 4096" in launch(gather, grid, ids, WIDTH, count, tl.int32).fault
    assert_sound(launch(gather, grid, ids, WIDTH, count, tl.int64))


@triton.jit
def tunable(x, width, WRONG: tl.constexpr, KIND: tl.constexpr):
    tl.static_assert(KIND != 3)
    row = tl.program_id(0)
    tl.store(x + (row if KIND == WRONG else row.to(tl.int64)) * width, 1.0)


def test_every_autotune_configuration_that_can_run(launch):
    configs = [triton.Config({"KIND": kind}, warps) for kind in range(4) for warps in (2, 64)]
    tuned = triton.autotune(configs, [])(tunable)
    assert "in program (524290, 0, 0) with KIND=2." in launch(tuned, (ROWS,), WIDTH, 2).fault
    assert_sound(launch(tuned, (ROWS,), WIDTH, 3))


@pytest.mark.skipif(not hasattr(tl, "make_tensor_descriptor"), reason="needs Triton 3.4")
def test_tma_descriptors(launch, dry_run):
    from triton.tools.tensor_descriptor import TensorDescriptor

    @triton.jit
    def on_device(x, width, rows, T: tl.constexpr):
        x += tl.program_id(0).to(T) * width  # here
        descriptor = tl.make_tensor_descriptor(x, [rows, width], [width, 1], [8, 64])
        descriptor.store([0, 0], descriptor.load([0, 64]))

    assert named_line(launch(on_device, (ROWS,), WIDTH, 1, tl.int32)).endswith("# here\n")
    assert_sound(launch(on_device, (ROWS,), WIDTH, 1, tl.int64))
    assert "load reaches element" in launch(on_device, (ROWS,), WIDTH, 2, tl.int64).fault

    @triton.jit
    def from_host(descriptor, scale):
        descriptor.store([tl.program_id(0) * scale // scale, 0], tl.zeros((8, 64), tl.float16))

    for scale in (2, WIDTH):
        with dry_run.watching() as watch:
            x = torch.empty(ROWS, WIDTH, dtype=torch.float16)
            from_host[(ROWS,)](TensorDescriptor.from_tensor(x, [8, 64]), scale)
        assert (bool(watch.accesses), bool(watch.fault)) == (scale == 2, scale == WIDTH)


@triton.jit
def random_numbers(x, width, rows):
    offsets = tl.program_id(0) * width + tl.arange(0, 8)
    tl.store(x + tl.randint(7, offsets).to(tl.uint32) % 1000, tl.rand(7, offsets))


@triton.jit
def hashes(x, width, rows):
    key = tl.program_id(0) * 1103515245 + 12345
    tl.store(x + tl.abs(key % 1009), 1.0)
    tl.store(x + (key & 1023), 1.0)
    tl.store(x + 1009 + (key ^ (key >> 16)) * 73244475 % 1009, 1.0)


@triton.jit
def masked_lanes(x, width, rows):
    row = tl.program_id(0) + tl.arange(0, 8)
    tl.store(x + row * width, 1.0, mask=row < 2**19)


@triton.jit
def wraps_that_cancel(x, width, rows):
    row = tl.program_id(0)
    tl.store(x + ((row + 1) * width - row * width), 1.0)


@triton.jit
def ring_buffer(x, width, rows):
    slot = 0
    for _ in range(rows):
        tl.store(x + (_ % 8) * width, slot.to(tl.float16))
        slot = (slot + 1) % 8


@triton.jit
def carried_pointer(x, width, rows):
    for _ in range(rows):
        tl.store(x + tl.arange(0, 4096), 1.0)
        x += width


@triton.jit
def masked_by_data(x, width, rows):
    row = tl.program_id(0).to(tl.int64) + tl.arange(0, 8)
    value = tl.load(x + row * width, mask=row < rows)
    tl.store(x + row * width, 0.0, mask=(row < rows) & (value > 0))
    if tl.sum(value) > 0:
        tl.store(x, 0.0)


@triton.jit
def bisection(x, width, rows):
    low, high = 0, rows
    while high - low > 1:
        middle = (low + high) // 2
        if middle <= tl.program_id(0):
            low = middle
        else:
            high = middle
    tl.store(x + low.to(tl.int64) * width, 1.0)


SOUND = [random_numbers, hashes, masked_lanes, wraps_that_cancel, ring_buffer, carried_pointer]
SOUND += [masked_by_data, bisection]


@pytest.mark.parametrize("kernel", SOUND, ids=lambda kernel: kernel.__name__)
def test_a_sound_kernel(launch, kernel):
    assert_sound(launch(kernel, (ROWS,), WIDTH, ROWS))


def test_a_64_bit_argument_widens_the_product(launch):
    assert_sound(launch(product, (2,), 2**31, 0, tl.int32))


def test_how_far_the_accesses_went(launch):
    watch = launch(product, (10,), WIDTH, 0, tl.int64)
    assert (watch.farthest_elements, watch.farthest_bytes) == (10 * WIDTH - 1, 20 * WIDTH - 2)
    assert len(watch.variants) == 1


def test_an_access_past_the_end(launch):
    watch = launch(carried_pointer, (1,), WIDTH, 1001, rows=1000)
    assert "store reaches element 4,096,000 of x, whose storage has elements 0 to 4,095,999" in (
        watch.fault
    )


@triton.jit
def from_a_float(x, width, rows):
    tl.store(x + tl.load(x).to(tl.int32) * width, 1.0)


@triton.jit
def guarded_by_data(x, width, rows):
    if tl.load(x) > 0:
        tl.store(x + (tl.program_id(0) + 1).to(tl.int64) * width, 1.0)


@triton.jit
def long_while(x, width, rows):
    at = 0
    while at < rows:
        tl.store(x + at * width, 1.0)
        at += 1


@triton.jit
def from_assembly(x, width, rows):
    row = tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [rows], tl.int32, True, 1)
    tl.store(x + row * width, 1.0)


@pytest.mark.parametrize("kernel", [from_a_float, guarded_by_data, long_while, from_assembly])
def test_what_is_unknown_is_neither_a_finding_nor_sound(launch, kernel):
    watch = launch(kernel, (ROWS,), WIDTH, ROWS)
    assert watch.fault is None
    assert re.match(rf"the store at .*, in {kernel.__name__}, depends on", watch.gaps[0].reason)


def test_no_access_reached_is_not_sound(launch):
    (gap,) = launch(triangular, (ROWS, 2), WIDTH, ROWS, tl.int32).gaps
    assert gap.reason == "the sampled programs of triangular reach none of its accesses"


@triton.jit
def fill(pair):
    if tl.program_id(0) == 500:
        tl.store(pair[0] + 2, tl.load(pair[1]).to(tl.int32))


@pytest.mark.parametrize("dtype", [torch.int64, torch.float32])
def test_an_index_that_a_kernel_wrote_is_known_unless_it_was_a_float(dry_run, dtype):
    ids, index = torch.zeros(4, dtype=torch.int32), torch.tensor(ROWS - 1, dtype=dtype)
    with dry_run.watching() as watch:
        fill[(1000,)]((ids, index))
        gather[(1,)](torch.empty(ROWS, WIDTH), ids + 0, WIDTH, 1, tl.int32)
    if dtype.is_floating_point:
        assert watch.fault is None
        assert "in gather, depends on" in watch.gaps[-1].reason
    else:
        assert "524290 * 4096" in watch.fault


@pytest.mark.parametrize(
    ("arch", "grid", "limit"),
    [
        ("sm_90", (1, 65536), "grid.y is past the limit of 65,535"),
        ("sm_90", (2**24,), None),
        ("gfx942", (2**24,), "4,294,967,296 threads are past ROCm's limit"),
    ],
)
def test_launch_limits(launch, grid, limit):
    refusal = launch(product, grid, 0, 0, tl.int64).illegal_launch
    assert limit in refusal if limit else refusal is None


@pytest.mark.parametrize(
    ("grid", "options", "reason"),
    [
        ((2**16 - 1, 2**15), {}, None),
        ((2**16, 2**15), {}, "2,147,483,648 programs in a C int, gets -2,147,483,648"),
        ((2**17, 2**15), {}, "gets 0, and launches nothing"),
        ((2**17 + 1, 2**15), {}, None),
        ((2**30,), {"num_ctas": 2}, "num_ctas=2 multiplies grid.x, and grid.x is past the limit"),
        ((2, 1, 1, 1), {}, None),
    ],
)
def test_the_grids_that_tritons_launcher_drops(launch, grid, options, reason):
    watch = launch(product, grid, 0, 0, tl.int64, **options)
    if reason:
        assert reason in watch.illegal_launch
    else:
        assert_sound(watch)


@pytest.mark.parametrize(
    ("grid", "keywords", "error"),
    [
        ((1,), {"waves_per_eu": 2}, KeyError),
        ((1,), {"stream": 0}, AssertionError),
        ((1,), {"num_warps": 3}, AssertionError),
        ((1,), {"width": 1}, TypeError),
        ((1.0,), {}, TypeError),
        (1, {}, TypeError),
    ],
)
def test_a_mistake_that_triton_would_refuse(dry_run, grid, keywords, error):
    with dry_run.watching() as watch, pytest.raises(error) as raised:
        product[grid](torch.empty(WIDTH), WIDTH, 1, tl.int64, **keywords)
    assert watch.compile_error is raised.value


@pytest.mark.parametrize("arch", ["gfx942"])
def test_an_option_of_the_devices_own_backend(launch):
    assert_sound(launch(product, (1,), WIDTH, 1, tl.int64, waves_per_eu=2))


@triton.jit
def all_rows_but_the_first(x, width, rows, BY_PROGRAM: tl.constexpr):
    for row in range(1, rows + (tl.program_id(0) == 1000) if BY_PROGRAM else rows):
        tl.store(x + row * width, 1.0)


@pytest.mark.parametrize("rows", [3, ROWS])
def test_a_loop_that_is_empty_in_every_program_leaves_nothing_unchecked(launch, rows):
    assert launch(all_rows_but_the_first, (2000,), WIDTH, 0, False, rows=rows).gaps == []


def test_a_loop_that_is_empty_in_the_sampled_programs_alone_does(launch):
    assert launch(all_rows_but_the_first, (2000,), WIDTH, 1, True).gaps


@triton.jit
def strays_once(x, width, program, trip):
    for n in range(tl.program_id(0) % 7 + 100):
        is_chosen = (n == trip) & (tl.program_id(0) == program)
        tl.store(x + tl.where(is_chosen, -1, n), 1.0)


def test_a_small_launch_is_evaluated_in_every_program_and_trip(launch):
    fault = launch(strays_once, (500,), WIDTH, 250, 50, rows=3).fault
    assert "reaches element -1 of x" in fault
    assert "in program (250, 0, 0)" in fault
    assert launch(strays_once, (500,), WIDTH, 251, 105, rows=3).fault  # Its last trip.
    assert_sound(launch(strays_once, (500,), WIDTH, 250, 105, rows=3))


def test_a_small_launch_that_is_too_long_is_sampled(launch):
    assert_sound(launch(carried_pointer, (1,), 0, 2**30, rows=3))


@triton.jit
def through_a_table(table, lengths, extra):
    n = tl.program_id(0)
    pointer = tl.load(table + n).to(tl.pointer_type(tl.int32))
    tl.store(pointer + tl.arange(0, 64), 1, mask=tl.arange(0, 64) < tl.load(lengths + n) + extra)


@pytest.mark.parametrize("extra", [0, 1])
def test_a_table_of_pointers(dry_run, extra):
    with dry_run.watching() as watch:
        arrays = [torch.zeros(n, dtype=torch.int32) for n in (64, 30)]
        table = torch.tensor([each.data_ptr() for each in arrays])
        through_a_table[(2,)](table, torch.tensor([64, 30]), extra)
    if extra:
        assert "element 30 of the tensor at table[1], whose storage has elements 0 to 29" in (
            watch.fault
        )
    else:
        assert_sound(watch)
        assert not any(map(is_known, arrays))


def test_a_pointer_to_no_known_tensor_is_not_sound(dry_run):
    with dry_run.watching() as watch:
        known = torch.zeros(64, dtype=torch.int32)
        through_a_table[(2,)](torch.tensor([known.data_ptr(), 4096]), torch.tensor([64, 30]), 0)
    assert watch.fault is None
    assert "the store at" in watch.gaps[0].reason
