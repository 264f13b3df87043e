"""On a GPU, a failed check names its kernel, and in Triton the line that overflows."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

pytest.importorskip("torch")

pytestmark = [pytest.mark.needs_real_gpu, pytest.mark.only_hardware("nvidia"), pytest.mark.slow]

TRITON_OPS = Path(__file__).with_name("dry_run") / "ops.py"

CUDA_OP = '''
import cupy

SOURCE = """
extern "C" __global__ void sound(float* y) { y[0] = 0; }
extern "C" __global__ void copy_rows(const float* x, float* y, int stride) {
    int row = blockIdx.x + blockIdx.y;
    volatile int start = row * stride;
    y[row * 100L + threadIdx.x] = (x + start)[threadIdx.x];
}
"""
sound, kernel = (cupy.RawKernel(SOURCE, name) for name in ("sound", "copy_rows"))

def copy(x, grid):
    if x.strides[1] != 4 or x.shape[1] != 100:
        raise ValueError
    y, spare = cupy.empty(x.shape, x.dtype), cupy.empty(1, x.dtype)
    sound((1,), (1,), (spare,))
    kernel(grid(len(x)), (100,), (x, y, cupy.int32(x.strides[0] // 4)))
    sound((1,), (1,), (spare,))
    return y

X = lambda: cupy.arange(300, dtype="float32").reshape(3, 100)

def test_grid(gpu_check):
    gpu_check.limits(copy, X(), lambda rows: (1, rows), only="axes", axes=["rows _"])

def test_fault(gpu_check):
    gpu_check.limits(copy, X(), lambda rows: (rows,), only="strides")
'''


def needs(module):
    """Skip without importing: pytester unloads a test's imports, and Triton loads only once."""
    return pytest.mark.skipif(not find_spec(module), reason=f"needs {module}")


@needs("cupy")
@pytest.mark.parametrize("options", [[], ["--gpu-audit=rocm"]], ids=["alone", "beside the audit"])
def test_a_cuda_kernel_is_named(pytester, options):
    pytester.makepyfile(test_op=CUDA_OP)
    result = pytester.runpytest_subprocess("--gpu-memory=4GiB", *options)
    result.assert_outcomes(failed=2)
    origin = "E * launched at test_op.py:18: kernel(grid(len(x)), *"
    result.stdout.fnmatch_lines(
        [
            "E * copy_rows was launched with grid (1, 6*, 1) and block (100, 1, 1): grid.y is *",
            origin,
            "E * copy_rows was running with grid (3, 1, 1) and block (100, 1, 1)",
            origin,
        ]
    )
    result.stdout.no_fnmatch_line("*sound was*")


@needs("triton")
def test_a_triton_line_is_named_and_the_gpu_does_not_fault(pytester):
    shutil.copy(TRITON_OPS, pytester.path / "test_ops.py")
    wrong = "axes", "backward", "custom_op", "temporary", "strides", "tables"
    tests = [f"test_ops.py::test_{name}" for name in (*wrong, "sound_tables", "short_rows")]
    result = pytester.runpytest_subprocess("--gpu-memory=4GiB", *tests)
    result.assert_outcomes(failed=len(wrong), passed=2)
    for name in wrong:
        line = "E * test_ops.py:*, in *: * wraps to * in int32"
        result.stdout.fnmatch_lines([f"_* test_{name} _*", line])
    assert result.stdout.str().count("Cast an operand") >= len(wrong)
    result.stdout.no_fnmatch_line("*the op ends in*")
    result.stdout.no_fnmatch_line("*claims nothing and used 16*")


@needs("triton")
def test_an_unrolled_kernel_is_given_up_before_it_takes_long_to_compile(pytester):
    shutil.copy(TRITON_OPS, pytester.path / "test_ops.py")
    result = pytester.runpytest_subprocess("-v", "-k", "unrolled", timeout=120)
    result.stdout.fnmatch_lines(["*not checked (unrolled is unrolled further at each length*"])
