"""The CuPy backend, on a GPU."""

import inspect
import re

import numpy as np
import pytest

from pytest_gpulimits import KernelError, LaunchLimitError

pytestmark = [pytest.mark.needs_real_gpu, pytest.mark.vram("64 MiB")]

FILL = "template <class T> __global__ void fill(T value, T* y) { y[threadIdx.x] = value; }"

BROKEN_AT = inspect.currentframe().f_lineno + 3
BROKEN = """
__global__ void broken(float* y) {
  y[0] = misspelt;
}
"""


def test_a_compile_error_is_shown_at_the_user_s_line(gpu_device):
    with pytest.raises(KernelError, match=rf"{re.escape(__file__)}:{BROKEN_AT}\b.*misspelt"):
        gpu_device.kernel(BROKEN, "broken")


def test_a_name_that_is_no_kernel(gpu_device):
    with pytest.raises(KernelError, match="absent does not compile"):
        gpu_device.kernel(FILL, "absent")


def test_a_torch_tensor_is_a_kernel_argument(gpu_device, gpu_arrays):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this torch has no GPU support")
    y = gpu_arrays.poisoned(4, torch.float32)
    fill = gpu_device.kernel(FILL, "fill<float>")
    fill(1, 2, (np.float32(7), y[1:]))
    np.testing.assert_array_equal(y.tolist(), [np.nan, 7, 7, np.nan])
    with pytest.raises(TypeError, match="a tensor on cpu"):
        fill(1, 2, (np.float32(7), y.cpu()))


def test_a_grid_that_cupy_would_truncate_is_refused(gpu_device, gpu_arrays):
    y = gpu_arrays.poisoned(1, np.float32)
    with pytest.raises(LaunchLimitError, match=r"grid\.x is past the limit"):
        gpu_device.kernel(FILL, "fill<float>")(2**32 + 1, 1, (np.float32(7), y))
    assert np.isnan(y.item())


@pytest.mark.clear_last_error
def test_a_failed_allocation_leaves_the_last_error_set(gpu_device):
    with pytest.raises(MemoryError, match="refused"):
        gpu_device.raw_alloc(2**46)
    assert [gpu_device.peek_last_error(), gpu_device.peek_last_error()] == [2, 2]
