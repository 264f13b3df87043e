"""On a GPU: work on a side stream, which the default stream does not wait for."""

import numpy as np
import pytest

from pytest_gpulimits import Arrays, assert_close, get_device
from pytest_gpulimits.hardware.native.process import delay_stream, synchronize

pytestmark = [pytest.mark.needs_real_gpu, pytest.mark.only_hardware("nvidia")]

SOURCE = """
// Not clock64(), which jumps back when another process faults.
__device__ long long now() {
  long long ns;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
  return ns;
}
__global__ void late(float* y, long long at, float value, long long ns) {
  for (const long long start = now(); now() - start < ns;) {}
  y[at] = value;
}
"""
SLOW = 150_000_000  # Nanoseconds.


def write(y, at, value, ns=SLOW):
    get_device().kernel(SOURCE, "late")(1, 1, (y, at, np.float32(value), ns))


class Library:
    """CuPy or torch. `side()` is a context manager for its one non-blocking side stream."""

    def __init__(self, name):
        self.module = module = pytest.importorskip(name)
        self.float32 = module.float32
        if name == "cupy":
            self.stream = module.cuda.Stream(non_blocking=True)
            self.handle = self.stream.ptr
            self.side, self.zeros = lambda: self.stream, lambda: module.zeros(1, "float32")
        else:
            self.stream = module.cuda.Stream()
            self.handle = self.stream.cuda_stream
            self.side = lambda: module.cuda.stream(self.stream)
            self.zeros = lambda: module.zeros(1, device="cuda")


@pytest.fixture(params=["cupy", "torch"])
def library(request):
    library = Library(request.param)
    y = library.zeros()
    write(y, 0, 0, ns=0)  # Loading a kernel waits for the device, so load them all now.
    assert_close(y, 0)
    assert_close(y, y)
    return library


@pytest.mark.parametrize("place", ["actual", "expected"])
def test_assert_close_sees_a_late_write(library, place):
    y, other = library.zeros(), library.zeros()
    assert_close(y, other)
    with library.side():
        write(y, 0, 1)
    with pytest.raises(AssertionError, match="1 of 1 "):
        assert_close(*((y, other) if place == "actual" else (other, y)))


def test_the_guard_zones_see_a_late_write(library):
    caught = pytest.raises(AssertionError, match="1 value written past its end")
    with caught, Arrays(get_device()) as arrays:
        y = arrays.poisoned(4, library.float32)
        with library.side():
            write(y, 4, 1)


def test_poison_comes_before_a_write_on_a_side_stream(library, gpu_arrays):
    gpu_arrays.poisoned(1, library.float32)
    write(library.zeros(), 0, 0)  # Keeps the default stream busy.
    y = gpu_arrays.poisoned(1, library.float32)
    with library.side():
        write(y, 0, 1, ns=0)
    assert_close(y, 1)


def test_overwrites_waits_for_the_op(library, gpu_check):
    def op(y, *places):
        with library.side():
            for at in places:
                write(y, at, 1, SLOW // 8)

    gpu_check.overwrites(lambda y: op(y, 0), 1, library.float32)
    with pytest.raises(AssertionError, match=r"^the op writes outside its output[^\n]*$"):
        gpu_check.overwrites(lambda y: op(y, 0, 1), 1, library.float32)


@pytest.mark.filterwarnings("error")
def test_a_kernel_runs_on_its_arrays_current_stream(library):
    y = library.zeros()
    assert_close(y, 0)
    with library.side():
        write(y, 0, 1)
    assert y.item() == 0  # The default stream has not had to wait.
    library.stream.synchronize()
    assert y.item() == 1


def test_a_delay_holds_up_its_own_stream_alone(library):
    y = library.zeros()
    assert_close(y, 0)
    delay_stream(library.handle, 0, 2)
    with library.side():
        write(y, 0, 1, ns=0)
    assert y.item() == 0
    library.stream.synchronize()
    assert y.item() == 1


def test_a_kernel_can_be_captured_into_torch_s_graph():
    torch = pytest.importorskip("torch")
    y, graph = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
    write(y, 0, 0, ns=0)
    with torch.cuda.graph(graph):
        write(y, 0, 1, ns=0)
    assert_close(y, 0)
    graph.replay()
    assert_close(y, 1)


@pytest.fixture
def capturing(gpu_device):
    y = gpu_device.xp.zeros(1, "float32")
    write(y, 0, 0, ns=0)
    with gpu_device.xp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        yield y
        stream.end_capture().launch()
    assert_close(y, 1)


def test_a_capture_may_last_from_set_up_to_teardown(capturing):
    write(capturing, 0, 1, ns=0)


def test_waiting_during_a_capture_is_no_fault(gpu_device):
    cuda = gpu_device.xp.cuda
    stream = cuda.Stream(non_blocking=True)
    stream.begin_capture()
    assert synchronize() is None
    with pytest.raises(cuda.runtime.CUDARuntimeError, match="CaptureInvalidated"):
        stream.end_capture()
