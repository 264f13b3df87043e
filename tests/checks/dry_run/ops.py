"""A user's tests, which test_dry_run.py runs with --gpu-dry-run."""

import pytest
import torch
import triton
import triton.language as tl

WIDTH = 1000
DEVICE = triton.runtime.driver.active.get_active_torch_device()
WEIGHT = torch.ones(3, WIDTH, device=DEVICE)


@triton.jit
def copy_rows(x, y, stride, width, T: tl.constexpr, SLACK: tl.constexpr = 0):
    row, columns = tl.program_id(0) + tl.program_id(1), tl.arange(0, 1024)
    source = x + row.to(T) * stride  # the row's start
    values = tl.load(source + columns, mask=columns < width + SLACK)  # the load
    tl.store(y + row.to(tl.int64) * width + columns, values, mask=columns < width)


def copy(x, kind=tl.int64, slack=0, grid=lambda rows: (rows,)):
    assert x.is_cuda
    assert x.device.type == "cuda"
    if x.stride(1) != 1 or x.shape[1] > 1024:
        raise ValueError("rows must be short and contiguous")
    y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    copy_rows[grid(len(x))](x, y, x.stride(0), x.shape[1], kind, slack)
    return y


class Copy(torch.autograd.Function):
    @staticmethod
    def forward(context, x, kind):
        context.kind = kind
        return copy(x)

    @staticmethod
    def backward(context, gradient):
        return copy(gradient, context.kind), None


@triton.jit
def look_up(table, ids, y, width, T: tl.constexpr):
    n, columns = tl.program_id(0).to(tl.int64), tl.arange(0, 1024)
    table += tl.load(ids + n).to(T) * width  # the table's row
    tl.store(y + n * width + columns, tl.load(table + columns, columns < width), columns < width)


def embed(table, ids, kind):
    table, ids, y = table.contiguous(), ids.contiguous(), table.new_empty(len(ids), table.shape[1])
    look_up[(len(ids),)](table, ids, y, table.shape[1], kind)
    return y


@torch.library.custom_op("ops::narrow_copy", mutates_args=())
def narrow_copy(x: torch.Tensor) -> torch.Tensor:
    return copy(x, tl.int32)


@pytest.fixture
def x(gpu_device):
    return torch.randn(3, WIDTH, device=gpu_device.torch_device)


@pytest.fixture
def ids(gpu_device):
    return torch.tensor([2, 0, 1, 2, 1], dtype=torch.int32, device=gpu_device.torch_device)


def test_sound(gpu_check, x):
    trials = gpu_check.limits(Copy.apply, x.requires_grad_(), tl.int64).trials
    passed = {t.probe for t in trials if t.verdict == "passed"}
    assert passed == {"races", "shapes", "modes", "axes", "strides", "bounds"}
    assert {t.verdict for t in trials} == {"passed", "refused"}
    assert any("past 2^32 elements" in t.what and t.verdict == "passed" for t in trials)


def test_axes(gpu_check, x):
    gpu_check.limits(copy, x, tl.int32, only="axes")


def test_backward(gpu_check, x):
    gpu_check.limits(Copy.apply, x.requires_grad_(), tl.int32, only="axes")


def test_custom_op(gpu_check, x):
    gpu_check.limits(narrow_copy, x, only="axes")


def test_temporary(gpu_check, x):
    gpu_check.limits(lambda x: copy(x.repeat(64, 1).exp(), tl.int32)[:1], x, axes=["n _"])


@triton.jit
def scaled_sum(x, y):
    row = tl.program_id(0)
    tl.atomic_add(y, tl.load(x + (row * 2**20 >> 20)))  # far below any limit


def test_below_any_limit(gpu_check, x):
    def op(x):
        scaled_sum[(len(x),)](x, total := x.new_zeros(1))
        return total

    gpu_check.limits(op, x[:, 0], only="axes")


def test_strides(gpu_check, x):
    gpu_check.limits(copy, x, tl.int32, only="strides")


def test_tables(gpu_check, x, ids):
    gpu_check.limits(embed, x, ids, tl.int32, only="tables")


@triton.jit
def route(ids, count):
    tl.store(ids + tl.atomic_add(count, 1), tl.program_id(0))


def test_routed(gpu_check, x):
    def op(x):
        ids, count = x.new_empty(len(x), dtype=torch.int32), x.new_zeros(1, dtype=torch.int32)
        route[(len(x),)](ids, count)
        return embed(x, ids[: count.item()], tl.int32)

    gpu_check.limits(op, x, only="axes", axes=["n _"])


def test_sound_tables(gpu_check, x, ids):
    trials = gpu_check.limits(embed, x, ids, tl.int64, only="tables").trials
    assert [t.verdict for t in trials] == ["passed", "passed"]


def test_bounds(gpu_check, x):
    gpu_check.limits(copy, x, tl.int64, 1)


def test_all_but_bounds(gpu_check, x):
    gpu_check.limits(copy, x, tl.int64, 1, skip="bounds")


def test_grid(gpu_check, x):
    gpu_check.limits(copy, x, tl.int64, 0, lambda rows: (1, rows), only="axes")


def test_short_rows(gpu_check, x):
    gpu_check.limits(copy, x[:, :100], axes=["n _"], only="axes")


def test_an_axis_that_is_tied_to_a_closure(gpu_check, x):
    y = torch.empty(5000, WIDTH)

    def op(x):
        assert x.shape[1] == WIDTH
        copy_rows[(len(x),)](x, y, x.stride(0), WIDTH, tl.int64)
        return x

    gpu_check.limits(op, x, only="axes")


@triton.jit
def unrolled(x, ROWS: tl.constexpr):
    for row in tl.static_range(ROWS):
        tl.store(x + row, tl.load(x + row) + 1)


def test_an_unrolled_kernel(gpu_check, x):
    gpu_check.limits(lambda x: unrolled[(1,)](x, len(x)), x, only="axes", axes=["n _"])


@triton.jit
def odd_block(x):
    tl.store(x + tl.arange(0, 7), 1.0)


def test_no_compile(gpu_check, x):
    gpu_check.limits(lambda x: odd_block[(1,)](x), x)


def test_an_amd_option(gpu_check, x):
    gpu_check.limits(lambda x: copy_rows[(3,)](x, x, WIDTH, WIDTH, tl.int64, waves_per_eu=2), x)


def test_examples_on_cuda(gpu_check):
    def op(x, weight):
        assert x.device == weight.device == DEVICE
        return copy(x), copy(weight)

    gpu_check.limits(op, torch.randn(3, WIDTH, device="cuda"), WEIGHT, only="bounds")


def test_no_kernel(gpu_check, x):
    gpu_check.limits(torch.relu, x)


def test_item(gpu_check, x):
    gpu_check.limits(lambda x: copy(x).sum().item(), x)


def test_own_error(gpu_check, x):
    gpu_check.limits(copy, x.t())


def test_a_probe_that_needs_a_gpu(gpu_check, x):
    gpu_check.limits(copy, x, only="stream")


def test_a_launch_outside_a_check(x):
    assert torch.equal(copy_rows[(3,)](x, x, WIDTH, WIDTH, tl.int64), x)


def test_a_cuda_tensor(gpu_device):
    torch.zeros(3, device="cuda")


def test_an_unreadable_triton(gpu_check, x, monkeypatch):
    monkeypatch.delattr("triton.compiler.ASTSource")
    gpu_check.limits(copy, x.half())


@triton.jit
def add_rows(x, y):
    columns = tl.arange(0, 16)
    tl.store(y + columns, tl.load(y + columns) + tl.load(x + tl.program_id(0) * 16 + columns))


def test_race(gpu_check):
    def column_sums(x):
        add_rows[(len(x),)](x, y := x.new_zeros(16))
        return y

    gpu_check.limits(column_sums, torch.ones(3, 16), only="races")
