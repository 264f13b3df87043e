"""`configs`, a missing mask and a graph's replay: what needs Triton, or a GPU."""

from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.skipif(
    not all(map(find_spec, ["torch", "triton"])), reason="needs torch and Triton"
)

KERNELS = """
import pytest, torch, triton, triton.language as tl

twin = pytest.mark.parametrize("fixed", [False, True], ids=["wrong", "twin"])

@triton.jit
def add_kernel(x, y, n, MASKED: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = i < (n if MASKED else n + BLOCK)
    tl.store(y + i, tl.load(x + i, mask) + tl.load(y + i, mask), mask)
"""

CONFIGS = """
def tuned(**options):
    configs = [triton.Config({"BLOCK": each}) for each in (64, 32)]
    return triton.autotune(configs, ["n"], do_bench=lambda *a, **k: [0] * 3, **options)(add_kernel)

@twin
def test_grid(gpu_check, gpu_device, fixed):
    kernel = tuned(reset_to_zero=["y"])
    def op(x):
        y = torch.zeros_like(x)
        kernel[lambda meta: (128 // (meta["BLOCK"] if fixed else 64),)](x, y, 128, True)
        return y
    gpu_check.limits(op, torch.randn(128, device=gpu_device.torch_device), only="configs")

@twin
def test_update(gpu_check, gpu_device, fixed):
    kernel = tuned(restore_value=["y"] if fixed else None)
    def op(x, y):
        kernel[lambda meta: (128 // meta["BLOCK"],)](x, y, 128, True)
    gpu_check.limits(op, *torch.randn(2, 128, device=gpu_device.torch_device), only="configs")
"""

MASK = """
@twin
def test_mask(gpu_check, gpu_device, fixed):
    def op(x):
        y = torch.zeros_like(x)
        add_kernel[(triton.cdiv(len(x), 64),)](x, y, len(x), fixed, 64)
        return y
    gpu_check.limits(op, torch.randn(256, device=gpu_device.torch_device), only="shapes")

@twin
def test_segments(gpu_check, gpu_device, fixed):
    def op(x, offsets):
        y = torch.zeros_like(x)
        assert len(offsets) < 9
        for start, end in zip(offsets.tolist(), offsets.tolist()[1:]):
            n = end - start
            add_kernel[(triton.cdiv(n, 64),)](x[start:], y[start:], n, fixed, 64)
        return y
    x, offsets = torch.randn(128), torch.tensor([0, 64, 128])
    arguments = (each.to(gpu_device.torch_device) for each in (x, offsets))
    gpu_check.limits(op, *arguments, axes=["t", "_"], sizes={"t": range(1, 999)}, only="offsets")

@twin
def test_frozen(gpu_check, gpu_device, fixed):
    def op(x):
        if x.requires_grad or fixed:
            y = torch.zeros_like(x)
        add_kernel[(4,)](x, y, len(x), True, 64)
        return y
    x = torch.randn(256, device=gpu_device.torch_device, requires_grad=True)
    gpu_check.limits(op, x, only="modes")
"""

GRAPH = """
@twin
def test_graph(gpu_check, fixed):
    total = torch.zeros(64, device="cuda")
    def op(x):
        with torch.cuda.stream(None if fixed or not capturing() else torch.cuda.default_stream()):
            total.zero_()
        return total.add_(x).clone()
    capturing = torch.cuda.is_current_stream_capturing
    result = gpu_check.limits(op, torch.randn(64, device="cuda"), only="modes")
    assert "modes: replayed from a graph: passed" in str(result)

def test_an_op_that_waits_is_refused_and_the_gpu_stays_usable(gpu_check):
    for op in lambda x: x * x.max().item(), lambda x: (torch.cuda.synchronize(), -x)[1]:
        result = gpu_check.limits(op, torch.randn(64, device="cuda"), only=["modes", "stream"])
        assert "modes: replayed from a graph: refused" in str(result)
        assert "on a busy side stream: passed" in str(result)
"""


def check_configs(result):
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(
        [
            "*configs: autotune configuration 2 of 2",
            "*this call has add_kernel with BLOCK: 64*",
            "*the expected values come from add_kernel with BLOCK: 32*",
            "*configs: while the autotuners choose",
            "*restore_value or reset_to_zero",
        ]
    )


def check_masks(result):
    result.assert_outcomes(passed=3, failed=3)
    result.stdout.fnmatch_lines(
        ["*shapes: axis 0 of x at length 257", "*offsets: *segments*", "*UnboundLocalError*"]
    )


@pytest.mark.triton
def test_configs_in_tritons_interpreter(pytester, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    pytester.makepyfile(KERNELS + CONFIGS)
    check_configs(pytester.runpytest_subprocess("--gpu-emulate=sm_90", "-p", "no:randomly"))


@pytest.mark.triton
def test_a_dry_run_names_the_line_of_a_missing_mask(pytester):
    pytester.makepyfile(test_ops=KERNELS + MASK)
    result = pytester.runpytest_subprocess("--gpu-dry-run", "-p", "no:randomly")
    check_masks(result)
    result.stdout.fnmatch_lines(["*test_ops.py:9, in add_kernel: the load reaches element *"])


@pytest.mark.needs_real_gpu
@pytest.mark.vram("1 GiB")
@pytest.mark.parametrize(
    ("source", "check"), [(CONFIGS, check_configs), (MASK, check_masks)], ids=["configs", "masks"]
)
def test_on_a_gpu(pytester, source, check):
    pytester.makepyfile(KERNELS + source)
    check(pytester.runpytest_subprocess("-p", "no:randomly"))


@pytest.mark.needs_real_gpu
@pytest.mark.vram("1 GiB")
def test_a_graphs_replay(pytester):
    pytester.makepyfile(KERNELS + GRAPH)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*modes: replayed from a graph"])
