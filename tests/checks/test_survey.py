"""gpu_check.rows on torch's and CuPy's own ops: a sound op must raise no alarm."""

import functools

import pytest

from pytest_gpulimits import SizeRefusedError
from pytest_gpulimits.exceptions import UnsupportedError
from pytest_gpulimits.hardware.memory import hollow_memory
from pytest_gpulimits.hardware.native import nvml
from pytest_gpulimits.launch.device import machine_of

pytestmark = [pytest.mark.needs_real_gpu, pytest.mark.only_hardware("nvidia")]

torch = pytest.importorskip("torch")
cupy = pytest.importorskip("cupy")
F = torch.nn.functional

HALF, FLOAT = torch.float16, torch.float32
ROW, IMAGE = (1024,), (8, 64, 64)


@functools.cache
def weight(*shape):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    return (values / values[0].numel() ** 0.5).to("cuda", HALF)


def grad(op):
    def gradient(x, *others):
        y = op(x.requires_grad_(), *others)
        return torch.autograd.grad(y, x, y.detach().sin())

    return gradient


def rms_norm(x):
    return x * torch.rsqrt(x.float().pow(2).mean(1, keepdim=True)).to(x.dtype)


# The op, its row shape and dtype, and any values.
OPS = {
    "softmax": (lambda x: x.softmax(-1), ROW, HALF),
    "cumsum": (lambda x: x.cumsum(1), ROW, FLOAT),
    "sum": (lambda x: x.sum(1), ROW, FLOAT),
    "linear": (lambda x: F.linear(x, weight(1024, 1024)), ROW, HALF),
    "max_pool2d": (lambda x: F.max_pool2d(x, 3), IMAGE, HALF),
    "max_pool2d by 2": (lambda x: F.max_pool2d(x, 2), IMAGE, HALF),
    "sort": (lambda x: torch.sort(x, dim=1, stable=True), ROW, HALF),
    "conv2d": (lambda x: F.conv2d(x, weight(8, 8, 3, 3), padding=1), IMAGE, HALF),
    "cupy.sort": (lambda x: cupy.sort(x, 1), ROW, "float32"),
    "gelu": (F.gelu, (1023,), HALF),
    "add": (lambda x, y: x + y, [ROW, (1,)], [HALF, FLOAT]),
    "relu_": (lambda x: x.sub_(1).relu_(), ROW, HALF),
    "where": (lambda x, c: torch.where(c, x, -x), [ROW, ROW], [HALF, torch.bool]),
    "log_softmax": (lambda x: x.log_softmax(1), (1023,), HALF),
    "softmax over channels": (lambda x: x.softmax(1), IMAGE, HALF),
    "logsumexp": (lambda x: x.logsumexp(1), ROW, HALF),
    "var": (lambda x: x.var(1), ROW, FLOAT),
    "argmax": (lambda x: x.argmax(1), ROW, FLOAT),
    "topk": (lambda x: x.topk(8, 1).values, ROW, HALF),
    "cumprod": (lambda x: x.cumprod(1), (16,), FLOAT),
    "logcumsumexp": (lambda x: x.logcumsumexp(1), ROW, FLOAT),
    "flip": (lambda x: x.flip(1), ROW, HALF),
    "roll": (lambda x: x.roll(3, 1), ROW, HALF),
    "tril": (torch.tril, (32, 32), HALF),
    "cat": (lambda x: torch.cat([x, x], 1), ROW, HALF),
    "transpose": (lambda x: x.mT.contiguous(), (32, 32), HALF),
    "gather": (lambda x, i: x.gather(1, i), [ROW, (64,)], [HALF, torch.int64], [None, range(1024)]),
    "embedding": (lambda i: F.embedding(i, weight(100, 256)), (4,), torch.int64, range(100)),
    "cross_entropy": (
        lambda x, labels: F.cross_entropy(x, labels, reduction="none"),
        [ROW, ()],
        [HALF, torch.int64],
        [None, range(1024)],
    ),
    "bmm": (lambda x: x @ x, (64, 64), HALF),
    "rms_norm": (lambda x: F.rms_norm(x, ROW), ROW, HALF),
    "group_norm": (lambda x: F.group_norm(x, 2), IMAGE, HALF),
    "normalize": (F.normalize, ROW, HALF),
    "avg_pool2d": (lambda x: F.avg_pool2d(x, 2), IMAGE, HALF),
    "interpolate": (lambda x: F.interpolate(x, scale_factor=2), IMAGE, HALF),
    "constant pad": (lambda x: F.pad(x, (1, 1), value=3), IMAGE, HALF),
    "pixel_shuffle": (lambda x: F.pixel_shuffle(x, 2), IMAGE, HALF),
    "glu": (F.glu, ROW, HALF),
    "compiled rms_norm": (lambda x: torch.compile(rms_norm, dynamic=True)(x), ROW, HALF),
    "gradient of gelu": (grad(F.gelu), ROW, HALF),
    "gradient of softmax": (grad(lambda x: x.softmax(1) * 512), ROW, HALF),
    "gradient of log_softmax": (grad(lambda x: x.log_softmax(1)), ROW, HALF),
    "gradient of linear": (grad(lambda x: F.linear(x, weight(1024, 1024))), ROW, HALF),
    "gradient of amax": (grad(lambda x: x.amax(1)), ROW, HALF),
    "gradient of cumsum": (grad(lambda x: x.cumsum(1) / 1024), ROW, FLOAT),
    "gradient of max_pool2d": (grad(lambda x: F.max_pool2d(x, 2)), IMAGE, HALF),
    "gradient of glu": (grad(F.glu), ROW, HALF),
    "cupy.exp": (cupy.exp, (1023,), "float32"),
    "cupy.sum": (lambda x: x.sum(1), ROW, "float32"),
    "cupy.argmax": (lambda x: x.argmax(1), ROW, "float32"),
    "cupy.cumsum": (lambda x: x.cumsum(1), ROW, "float32"),
    "cupy.concatenate": (lambda x: cupy.concatenate([x, x], 1), ROW, "float16"),
    "cupy.take": (lambda x: x.take(cupy.arange(0, 1024, 2), 1), ROW, "float16"),
    "cupy.roll": (lambda x: cupy.roll(x, 3, 1), ROW, "float16"),
    "cupy.matmul": (lambda x: x @ x, (32, 32), "float32"),
}

# What is not a pass, in torch 2.11 and CuPy 14.2.
WRONG = {"rms_norm", "cupy.cumsum"}
HANGS = {"max_pool2d by 2"}
REFUSED = {"avg_pool2d"}
UNJUDGED = {"conv2d", "cupy.sort", "gradient of amax"}


def cases(names, *, real):
    for name in names:
        marks = [] if real else [pytest.mark.vram("1 GiB")]
        if name in WRONG | REFUSED:
            raises = SizeRefusedError if name in REFUSED else AssertionError
            strict = torch.__version__.startswith("2.11.") and cupy.__version__.startswith("14.2.")
            marks.append(pytest.mark.xfail(raises=raises, strict=strict))
        if name in HANGS:
            marks.append(pytest.mark.xfail(run=False, reason="it hangs past 2^32 outputs"))
        yield pytest.param(name, marks=marks)


def check(gpu_check, name):
    op, row_shape, dtype, *values = OPS[name]
    gpu_check.rows(op, row_shape, dtype, values=values[0] if values else None)


@pytest.mark.parametrize("name", list(cases(OPS, real=False)))
def test_on_hollow_memory(gpu_check, name):
    try:
        check(gpu_check, name)
    except UnsupportedError as error:  # It would only skip this test.
        if name not in UNJUDGED:
            pytest.fail(str(error))
        raise


@pytest.mark.parametrize("name", list(cases(sorted(WRONG | REFUSED | UNJUDGED), real=True)))
def test_on_real_memory(gpu_check, name):
    check(gpu_check, name)


@pytest.mark.vram("all")  # It measures the whole card, which other tests must leave alone.
def test_fifty_checks_leak_no_memory_or_addresses(gpu_device, gpu_check, monkeypatch):
    def free():
        torch.cuda.empty_cache()
        cupy.get_default_memory_pool().free_all_blocks()
        return nvml.free_memory(machine_of(gpu_device).device.uuid)

    def both():
        gpu_check.rows(lambda x: x[:, :512] + 1, (4096,), torch.int8)
        gpu_check.rows(lambda x: x[:, :512] + 1, (4096,), "int8")

    both()
    before = free()
    for _ in range(25):
        both()
    assert free() == before
    assert not hollow_memory._alive


def test_without_torchs_private_call_it_takes_real_memory(gpu_check, monkeypatch):
    monkeypatch.delattr(torch.cuda, "MemPool")
    gpu_check.rows(torch.neg, ROW, torch.int8)


@pytest.mark.vram("1 GiB")
def test_and_is_skipped_if_that_does_not_fit(gpu_check, monkeypatch):
    monkeypatch.delattr(torch.cuda, "MemPool")
    with pytest.raises(UnsupportedError, match=r"cannot be swapped.*5 GiB of real memory would"):
        gpu_check.rows(torch.neg, ROW, torch.int8)


def test_a_workspace_that_turns_hollow_raises_no_alarm(gpu_check):
    table = torch.rand(1000, 256, device="cuda") / 100
    gpu_check.rows(
        lambda ids: F.embedding(ids, table, max_norm=2.0), (), torch.int64, values=range(1000)
    )


def test_a_row_may_be_a_whole_sequence(gpu_check):
    gpu_check.rows(lambda x: (F.silu(x), None), (4096, 4096), torch.bfloat16)


def test_an_op_that_mixes_rows_is_a_usage_error(gpu_check):
    with pytest.raises(ValueError, match="not row-wise"):
        gpu_check.rows(lambda x: x - x.mean(0), ROW, HALF)
